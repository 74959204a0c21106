#include "ingest/logs/prompts.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

enum class Character : uint8_t { letter, digit, line_end, space, mark, two_bytes, wide, rest };

constexpr std::array<Character, 256> characters = [] {
  std::array<Character, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    Character& kind = table.at(byte);
    kind = Character::mark;
    if ((byte | 0x20U) >= 'a' && (byte | 0x20U) <= 'z') kind = Character::letter;
    if (byte >= '0' && byte <= '9') kind = Character::digit;
    if (byte <= ' ') kind = byte == '\n' ? Character::line_end : Character::space;
    if (byte >= 0x80) kind = Character::rest;
    if (byte >= 0xC0) kind = byte >= 0xE0 ? Character::wide : Character::two_bytes;
  }
  return table;
}();

// Hundredths of a token, by Character: for the first of a run of them, and for each further one.
// They are a least-squares fit to Qwen3's tokenizer on English and Chinese chats with code and tool
// calls, where 9 messages in 10 come out within 12%. That of two-byte letters is a guess.
constexpr std::array<std::array<uint8_t, 2>, 8> character_weights{
    {{55, 2}, {128, 97}, {52, 11}, {42, 2}, {98, 4}, {80, 25}, {185, 56}, {0, 0}}};

Character character_at(std::string_view text, size_t place) {
  return characters[static_cast<unsigned char>(text[place])];
}

bool names_a_medium(std::string_view type) {
  constexpr auto media = std::to_array<std::string_view>(
      {"image", "audio", "video", "file", "document", "blob", "uri"});
  return std::ranges::any_of(media, [&](std::string_view name) { return contains(type, name); });
}

}  // namespace

double estimate_tokens(std::string_view text, size_t from, size_t to) {
  constexpr size_t longest_character = 4;
  Character before = Character::rest;
  for (size_t back = 1; before == Character::rest && back <= std::min(from, longest_character);
       ++back)
    before = character_at(text, from - back);
  uint64_t sum = 0;
  for (size_t place = from; place < to; ++place) {
    const Character kind = character_at(text, place);
    sum += character_weights[static_cast<size_t>(kind)][kind == before ? 1 : 0];
    if (kind != Character::rest) before = kind;
  }
  return static_cast<double>(sum) / 100;
}

double estimate_tokens(std::span<const TextPiece> pieces) {
  double tokens = 0;
  for (const auto& [text, opens_message] : pieces) {
    if (!opens_message) tokens += estimate_tokens(text, 0, text.size());
  }
  return tokens;
}

std::string_view role_of(Json message) {
  const std::string_view role = message["role"].string().value_or(message["from"].text());
  if (role == "human") return "user";
  constexpr auto assistants = std::to_array<std::string_view>(
      {"gpt", "chatgpt", "bing", "bard", "bot", "model", "function_call"});
  return std::ranges::count(assistants, role) > 0 ? "assistant" : role;
}

void PromptText::clear() {
  pieces_.clear();
  dumps_.clear();
  has_media_ = is_redacted_ = false;
}

void PromptText::add_text(std::string_view text) {
  constexpr size_t longest_placeholder = 24;  // As LiteLLM's "redacted-by-litellm".
  is_redacted_ |= text.size() <= longest_placeholder && contains(lower_case(text), "redacted");
  if (!text.empty()) pieces_.push_back({text});
}

void PromptText::add_content(Json content) {
  if (const auto text = content.string()) add_text(*text);
  if (content.number()) add_text(dumps_.emplace_back(content.dump()));
  content.for_each_item([&](Json part) {
    has_media_ |= names_a_medium(part["type"].text());
    add_content(part);
  });
  // A client moves its cache_control marks from turn to turn, and no model sees them.
  content.for_each_field([&](std::string_view name, Json value) {
    if (name != "type" && name != "cache_control" && name != "signature" && name != "id" &&
        !name.ends_with("_id"))
      add_content(value);
  });
}

void PromptText::add_tools(Json tools) {
  if (tools) add_text(dumps_.emplace_back(tools.dump()));
}

void PromptText::open_message(std::string_view role) { pieces_.push_back({role, true}); }

void PromptText::add_message(Json message) {
  open_message(role_of(message));
  if (!message.is_object()) add_content(message);
  for (const char* name :
       {"content", "value", "parts", "tool_calls", "function_call", "arguments", "output"})
    add_content(message[name]);
}

void SharedPrefixes::begin_prompt() {
  path_ = whole_ = known_ = {};
  new_tokens_.clear();
}

void SharedPrefixes::add_unit(uint64_t key, bool is_whole, const auto& count_tokens) {
  path_ = index_.extend(path_, key);
  if (is_whole) whole_ = path_;
  if (path_.last < unit_ends_.size()) {
    known_ = path_;
  } else {
    new_tokens_.push_back(count_tokens());
  }
}

SharedPrefixes::Prompt SharedPrefixes::end_prompt(std::optional<uint32_t> tokens, bool stretches) {
  const auto whole_tokens = [](double count) {
    return static_cast<uint32_t>(std::min(count + 0.5, limits::tokens + 1.0));
  };
  const uint32_t known = known_.length > 0 ? unit_ends_[known_.last] : 0;
  const double estimate = std::accumulate(new_tokens_.begin(), new_tokens_.end(), 0.0);
  const uint32_t length = tokens.value_or(std::max(whole_tokens(known + estimate), 1U));
  const double scale =
      stretches && estimate > 0 ? (length - std::min(known, length)) / estimate : 1;
  const auto first_new = static_cast<PrefixTree::Node>(unit_ends_.size());
  double end = known;
  for (const double count : new_tokens_) {
    end += count * scale;
    unit_ends_.push_back(whole_tokens(end));
  }

  PrefixTree::Path earlier;
  if (known_.length > 0)
    earlier =
        std::prev(std::ranges::upper_bound(owners_, known_.last, {}, &Owner::first_unit))->blocks;
  Prompt prompt =
      length > limits::tokens ? Prompt{.tokens = length} : add_after(earlier, known, length);
  prompt.units = whole_;
  if (!new_tokens_.empty()) owners_.push_back({first_new, prompt.blocks});
  return prompt;
}

SharedPrefixes::Prompt SharedPrefixes::add_text(std::span<const TextPiece> pieces,
                                                std::optional<uint32_t> tokens) {
  constexpr size_t unit_bytes = 32;
  begin_prompt();
  for (const TextPiece& piece : pieces) {
    const std::string_view text = piece.text;
    if (piece.opens_message) {
      add_unit(~hash_text(text), true, [&] {
        return &piece == pieces.data() ? tokens_between_messages - 2 : tokens_between_messages;
      });
      continue;
    }
    for (size_t from = 0; from < text.size(); from += unit_bytes) {
      const std::string_view unit = text.substr(from, unit_bytes);
      add_unit(hash_text(unit), unit.size() == unit_bytes,
               [&] { return estimate_tokens(text, from, from + unit.size()); });
    }
  }
  return end_prompt(tokens, true);
}

SharedPrefixes::Prompt SharedPrefixes::add_keys(std::span<const uint64_t> keys,
                                                uint32_t unit_tokens, uint32_t tokens) {
  begin_prompt();
  uint32_t left = tokens;
  for (const uint64_t key : keys) {
    const uint32_t size = std::min(left, unit_tokens);
    add_unit(hash_numbers({key, size}), size == unit_tokens, [&] { return size; });
    left -= size;
  }
  return end_prompt(tokens, false);
}

SharedPrefixes::Prompt SharedPrefixes::add_after(PrefixTree::Path earlier, uint32_t shared,
                                                 uint32_t tokens) {
  Prompt prompt{.blocks = blocks_.start_of(earlier, std::min(shared, tokens) / block_size_),
                .tokens = tokens};
  while (prompt.blocks.length < tokens / block_size_)
    prompt.blocks = blocks_.add_below(prompt.blocks);
  return prompt;
}

}  // namespace replay
