#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.hpp"

namespace replay {

/// A stretch of a prompt, as a chat template would lay it out.
struct TextPiece {
  std::string_view text;
  bool opens_message = false;  // `text` is then the role.
  bool is_tool = false;        // It is of the definition of a tool.
  uint32_t cut_before = 0;     // The characters that the logger left out in front of `text`.
};

/// Hundredths of a token in `text` from `from` up to `to`, by the kinds of its characters. The
/// estimates of neighbouring stretches add up to that of the whole.
uint64_t estimate_centitokens(std::string_view text, size_t from, size_t to);
/// The same for the text that was cut in front of `piece`.
uint64_t estimate_cut_centitokens(const TextPiece& piece);
/// The tokens of the text alone, without those of the chat template.
double estimate_tokens(std::span<const TextPiece> pieces);

/// Collects the text of a request or a reply, in the layout of OpenAI, Anthropic, OpenTelemetry or
/// ShareGPT. The order of an object's keys changes nothing. It keeps views of the JSON.
class PromptText {
 public:
  /// In a body that `is_verbatim`, no logger has hidden text or reordered keys, so their order
  /// counts within data, as it does for a chat template.
  explicit PromptText(bool is_verbatim = false) : is_verbatim_(is_verbatim) {}

  void clear();
  void open_message(std::string_view role) { pieces_.push_back({role, true}); }
  void add_message(Json message);
  /// A string, a content part, or a list of them.
  void add_content(Json content);
  void add_text(std::string_view text);
  /// JSON that the model reads as text, such as tools and their arguments. No part of it is media.
  void add_data(Json data);
  /// Marks all but the first `count` pieces as definitions of tools.
  void mark_tools_after(size_t count);
  /// An image, audio or a file, which `identity` tells from others.
  void add_medium(std::string_view identity);

  [[nodiscard]] std::span<const TextPiece> pieces() const { return pieces_; }
  [[nodiscard]] size_t thinking_bytes() const { return thinking_bytes_; }
  [[nodiscard]] bool has_media() const { return has_media_; }
  /// False if there is no text, or if a placeholder stands for some of it or for its end.
  [[nodiscard]] bool has_text() const { return !pieces_.empty() && !is_redacted_; }

 private:
  void add_part(Json part);
  void write_data(Json data, std::string& text);
  void keep(std::string& text);

  bool is_verbatim_;
  std::vector<TextPiece> pieces_;
  std::deque<std::string> kept_;
  size_t thinking_bytes_ = 0;
  bool has_media_ = false;
  bool is_redacted_ = false;
};

/// A message's role, with ShareGPT's names for the speakers turned into OpenAI's.
std::string_view role_of(Json message);

inline bool is_system_role(std::string_view role) {
  return role == "system" || role == "developer";
}

}  // namespace replay
