#include "ingest/logs/prompt_text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include <boost/container/small_vector.hpp>
#include <fmt/format.h>

#include "base/hash.hpp"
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

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

bool is_medium(Json part) {
  const std::string_view type = part["type"].text();
  if (type.empty())  // Gemini's parts have no type.
    return part["inline_data"] || part["inlineData"] || part["file_data"] || part["fileData"];
  if (type == "document") return !is_one_of(part["source"]["type"].text(), {"text", "content"});
  return is_one_of(type, {"image", "image_url", "image_file", "image_embeds", "input_image",
                          "audio", "audio_url", "input_audio", "video", "video_url", "input_video",
                          "file", "input_file", "blob", "uri", "computer_screenshot"});
}

/// Whether all of `text` is what a logger writes in place of a prompt, such as "[REDACTED]".
bool is_placeholder(std::string_view text) {
  constexpr size_t longest = 32;
  if (text.size() > longest) return false;
  std::string word = lower_case(text);
  std::erase_if(word, [](char c) { return contains("[]<>(){}*_- ", {&c, 1}); });
  return word == "redacted" || word == "redactedbylitellm";
}

/// Older LiteLLM keeps the first 1,000 characters of a string, and then says how many it left out.
bool has_lost_its_end(std::string_view text) {
  if (!text.ends_with(" chars)")) return false;
  const size_t marker = text.rfind("... (");
  return marker != std::string_view::npos && count_characters(text.substr(0, marker)) == 1000;
}

/// The two ends of a string that LiteLLM has cut. It keeps 35% of its limit in front of its marker
/// and 65% behind, so a marker anywhere else is only quoted.
std::optional<std::pair<TextPiece, TextPiece>> ends_of_cut(std::string_view text) {
  constexpr std::string_view dots = "... ";
  constexpr std::string_view opening = "(litellm_truncated skipped ";
  constexpr std::string_view closing = ") ...";
  constexpr int most_quoted = 16;
  size_t at = dots.size() - 1;
  for (int tried = 0; tried < most_quoted; ++tried) {
    at = text.find(opening, at + 1);
    const size_t end = text.find(closing, at);
    if (end == std::string_view::npos) break;
    const TextPiece head{text.substr(0, at - dots.size())};
    TextPiece tail{text.substr(end + closing.size())};
    std::from_chars(&text[at + opening.size()], &text[end], tail.cut_before);
    const int64_t imbalance =
        (65 * count_characters(head.text)) - (35 * count_characters(tail.text));
    if (tail.cut_before > 0 && std::abs(imbalance) <= 100) return std::pair(head, tail);
  }
  return std::nullopt;
}

/// Without `cache_control`: a client moves those marks from turn to turn, and no model sees them.
auto visible_fields(Json object, bool keeps_order) {
  using Field = std::pair<std::string_view, Json>;
  boost::container::small_vector<Field, 8> fields;
  object.for_each_field([&](std::string_view name, Json value) {
    if (value && name != "cache_control") fields.emplace_back(name, value);
  });
  if (!keeps_order) std::ranges::sort(fields, {}, &Field::first);
  return fields;
}

}  // namespace

uint64_t estimate_centitokens(std::string_view text, size_t from, size_t to) {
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
  return sum;
}

uint64_t estimate_cut_centitokens(const TextPiece& piece) {
  if (piece.cut_before == 0) return 0;
  return piece.cut_before * estimate_centitokens(piece.text, 0, piece.text.size()) /
         static_cast<uint64_t>(std::max<int64_t>(count_characters(piece.text), 1));
}

double estimate_tokens(std::span<const TextPiece> pieces) {
  uint64_t sum = 0;
  for (const TextPiece& piece : pieces) {
    if (piece.opens_message) continue;
    sum += estimate_cut_centitokens(piece) + estimate_centitokens(piece.text, 0, piece.text.size());
  }
  return static_cast<double>(sum) / 100;
}

std::string_view role_of(Json message) {
  const std::string_view role = message["role"].string().value_or(message["from"].text());
  if (is_one_of(role, {"user", "assistant", "system", "tool"})) return role;
  const std::string name = lower_case(trim(role));
  if (name == "system") return "system";
  if (name == "human" || name == "user") return "user";
  const bool is_assistant = is_one_of(
      name, {"assistant", "gpt", "chatgpt", "bing", "bard", "bot", "model", "function_call"});
  return is_assistant ? "assistant" : role;
}

void PromptText::clear() {
  pieces_.clear();
  kept_.clear();
  thinking_bytes_ = 0;
  has_media_ = is_redacted_ = false;
}

void PromptText::add_message(Json message) {
  std::string_view role = role_of(message);
  // In the Responses API, calls, their results and reasoning are items with no role.
  if (const std::string_view type = message["type"].text(); role.empty() && !type.empty())
    role = type.ends_with("_output") ? "tool" : "assistant";
  open_message(role);
  if (!message.is_object()) add_content(message);
  const std::string_view reasoning = message.either("reasoning_content", "reasoning").text();
  thinking_bytes_ += reasoning.size();
  add_text(reasoning);
  for (const char* name :
       {"content", "value", "parts", "tool_calls", "function_call", "arguments", "input", "output"})
    add_content(message[name]);
  add_data(message["action"]);
}

void PromptText::add_content(Json content) {
  if (const auto text = content.string()) add_text(*text);
  if (content.number()) add_data(content);
  if (content.is_object()) add_part(content);
  content.for_each_item([&](Json part) { add_content(part); });
}

void PromptText::add_part(Json part) {
  if (is_medium(part)) return add_medium(part.dump());
  thinking_bytes_ += part["thinking"].text().size();
  if (part["type"].text() == "redacted_thinking") return;  // Its data is encrypted.
  for (const auto& [name, value] : visible_fields(part, false)) {
    if (is_one_of(name, {"type", "signature", "id", "media_type"}) || name.ends_with("_id"))
      continue;
    // Only these hold further parts. A tool's input or result may have any "type".
    if (value.string() || is_one_of(name, {"content", "source", "function"})) {
      add_content(value);
    } else if (value.is_object() || value.front()) {
      add_data(value);
    }
  }
}

void PromptText::mark_tools_after(size_t count) {
  for (TextPiece& piece : std::span(pieces_).subspan(count)) piece.is_tool = true;
}

void PromptText::add_medium(std::string_view identity) {
  constexpr size_t usual_tokens = 1000;  // A digit counts as one.
  has_media_ = true;
  std::string text = fmt::format("{:0<{}}", hash_text(identity), usual_tokens);
  keep(text);
}

void PromptText::add_text(std::string_view text) {
  is_redacted_ |= !is_verbatim_ && (is_placeholder(text) || has_lost_its_end(text));
  if (const auto ends = ends_of_cut(text)) {
    pieces_.insert(pieces_.end(), {ends->first, ends->second});
  } else if (!text.empty()) {
    pieces_.push_back({text});
  }
}

void PromptText::add_data(Json data) {
  std::string text;
  if (data) write_data(data, text);
  keep(text);
}

void PromptText::write_data(Json data, std::string& text) {
  if (data.is_object()) {
    text += '{';
    for (const auto& [name, value] : visible_fields(data, is_verbatim_)) {
      text.append(text.ends_with('{') ? "\"" : ",\"").append(name).append("\":");
      write_data(value, text);
    }
    text += '}';
  } else if (data.is_array()) {
    text += '[';
    data.for_each_item(
        [&](Json item) { write_data(item, text.ends_with('[') ? text : text += ','); });
    text += ']';
  } else if (!data.string()) {
    text += data.dump();
  } else if (ends_of_cut(data.text())) {
    keep(text);
    add_text(data.text());
  } else {
    text.append("\"").append(data.text()).append("\"");
  }
}

void PromptText::keep(std::string& text) {
  if (!text.empty()) pieces_.push_back({kept_.emplace_back(std::exchange(text, {}))});
}

}  // namespace replay
