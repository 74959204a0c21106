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
};

/// The tokens in `text` from `from` up to `to`, by the kinds of its characters. The estimates of
/// neighbouring stretches add up to that of the whole.
double estimate_tokens(std::string_view text, size_t from, size_t to);
/// The same for what a chat template puts between two messages.
inline constexpr double tokens_between_messages = 5;

/// Collects the text of a request or a reply. It keeps views of the JSON that it is given.
class PromptText {
 public:
  void clear();
  /// A string, or any nesting of content parts.
  void add_content(Json content);
  void add_text(std::string_view text);
  void add_tools(Json tools);
  /// In the layout of OpenAI, Anthropic, OpenTelemetry or ShareGPT.
  void add_message(Json message);
  void open_message(std::string_view role);

  [[nodiscard]] std::span<const TextPiece> pieces() const { return pieces_; }
  [[nodiscard]] bool has_media() const { return has_media_; }
  /// A placeholder stands for some of its text.
  [[nodiscard]] bool is_redacted() const { return is_redacted_; }

 private:
  std::vector<TextPiece> pieces_;
  std::deque<std::string> dumps_;
  bool has_media_ = false;
  bool is_redacted_ = false;
};

/// ShareGPT's names for the speakers give way to OpenAI's.
std::string_view role_of(Json message);

/// Without the template.
double estimate_tokens(std::span<const TextPiece> pieces);

}  // namespace replay
