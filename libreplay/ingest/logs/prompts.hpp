#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_reader.hpp"
#include "trace/prefix_index.hpp"

namespace replay {

/// A stretch of a prompt, as a chat template would lay it out.
struct TextPiece {
  std::string_view text;
  bool opens_message = false;  // `text` is then the role.
};

/// The tokens in `text` from `from` up to `to`, by the kinds of its characters. The estimates of
/// neighbouring stretches add up to that of the whole.
double estimate_tokens(std::string_view text, size_t from, size_t to);
/// The tokens that a chat template puts between two messages.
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

/// A message's role, with ShareGPT's names for the speakers turned into OpenAI's.
std::string_view role_of(Json message);

/// The tokens of the text alone, without those of the chat template.
double estimate_tokens(std::span<const TextPiece> pieces);

/// Finds what the prompts of a log share, and gives each its blocks, with no tokenizer.
///
/// A prompt is a sequence of units: 32 bytes of text, a run of token ids, or a block that the log
/// has hashed. A unit gets its place in tokens when it is first seen, and keeps it. So prompts that
/// begin alike have the same blocks, though their lengths come from the log's usage. No text is
/// kept, and memory grows by 8 bytes for each new unit.
class SharedPrefixes {
 public:
  struct Prompt {
    PrefixTree::Path units;   // Without a last, partial unit, which a longer prompt would fill.
    PrefixTree::Path blocks;  // Its whole blocks.
    uint32_t tokens = 0;  // Over the limit on tokens if the prompt is, and then it has no blocks.
  };

  explicit SharedPrefixes(uint32_t block_size) : block_size_(block_size) {}

  /// Without `tokens`, the prompt's length is estimated from its text.
  Prompt add_text(std::span<const TextPiece> pieces, std::optional<uint32_t> tokens);
  /// Each key stands for `unit_tokens` tokens, from the prompt's start on.
  Prompt add_keys(std::span<const uint64_t> keys, uint32_t unit_tokens, uint32_t tokens);
  /// A prompt that is known only to begin with `shared` tokens of an `earlier` one.
  Prompt add_after(PrefixTree::Path earlier, uint32_t shared, uint32_t tokens);

  [[nodiscard]] uint32_t block_size() const { return block_size_; }
  [[nodiscard]] const PrefixTree& units() const { return units_; }
  [[nodiscard]] const PrefixTree& blocks() const { return blocks_; }

 private:
  /// The prompt that was the first to have the units from `first_unit` up to the next owner's.
  struct Owner {
    PrefixTree::Node first_unit = 0;
    PrefixTree::Path blocks;
  };

  void begin_prompt();
  void add_unit(uint64_t key, bool is_whole, const auto& count_tokens);
  /// With `stretches`, the new units take up all the tokens that the known ones leave.
  Prompt end_prompt(std::optional<uint32_t> tokens, bool stretches);

  uint32_t block_size_;
  PrefixTree units_;
  PrefixTree blocks_;
  // Deques, since a growing vector briefly takes three times its size.
  BasicPrefixIndex<std::deque<uint32_t>> index_{units_};
  std::deque<uint32_t> unit_ends_;  // In tokens.
  std::deque<Owner> owners_;

  // Of the prompt that is being added.
  PrefixTree::Path path_, whole_, known_;
  std::vector<double> new_tokens_;
};

}  // namespace replay
