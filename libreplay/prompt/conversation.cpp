#include "prompt/conversation.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"

namespace replay {
namespace {

/// A row's own fields, without those that hold text.
Content without_text(const Content& content) {
  Content plain{.fields = content.fields};
  std::erase_if(plain.fields, [](const ExtraField& field) {
    return field.name == "messages" || field.name == "prompt" || field.name == "system" ||
           field.name.starts_with("tool");
  });
  return plain;
}

/// Where the first user message begins in a compact list of messages, or 0.
size_t first_user_message(const std::string& list) {
  JsonParser parser;
  std::optional<size_t> place;
  const Json messages =
      parser.parse(list.starts_with('{') ? '[' + list + ']' : list).value_or(Json());
  messages.for_each_item([&](Json message) {
    if (!place && message["role"].text() == "user") place = list.find(message.dump());
  });
  return place.value_or(0);
}

/// Puts `marker` at the start of the first text in compact JSON: a string, or a list of messages.
void mark_first_text(std::string& json, std::string_view marker, bool after_system) {
  const size_t from = after_system ? first_user_message(json) : 0;
  size_t start = json.starts_with('"') ? 1 : std::string::npos;
  for (const std::string_view key : {R"("content":")", R"("text":")"}) {
    if (const size_t at = json.find(key, from); at != std::string::npos)
      start = std::min(start, at + key.size());
  }
  if (start != std::string::npos) json.insert(start, marker);
}

}  // namespace

Prompter::Prompter(const Trace& trace, BodyOptions options, uint64_t seed, const Corpus* corpus,
                   OwnText own_text)
    : trace_(trace),
      shares_system_prompt_(options.shares_system_prompt),
      bodies_(std::move(options)),
      seed_(seed),
      corpus_(corpus),
      own_text_(own_text) {}

std::string Prompter::body_of(const Turn& turn) {
  const Row& row = turn.row;
  const bool has_history = row.turn > 0 && trace_.appends(row);
  if (row.content == 0 && !has_history) return bodies_.make(prompt_of(turn), row.output_limit());
  Content altered;
  const Content& content = content_of(turn, altered);
  std::string messages = has_history ? history_of(turn.play) : "";
  bodies_.append_turn(messages, content, prompt_of(turn));
  return bodies_.make(content, messages, row.output_limit());
}

void Prompter::end_turn(const Turn& turn, std::string_view reply) {
  if (!trace_.appends(turn.row)) return;
  if (turn.is_last) {
    const std::scoped_lock lock(mutex_);
    histories_.erase(turn.play);
    return;
  }
  std::string& history = history_of(turn.play);
  Content altered;
  bodies_.append_turn(history, content_of(turn, altered), prompt_of(turn));
  history += ',';
  if (!reply.empty())
    history += fmt::format(R"({{"role":"assistant","content":{}}},)", json_string(reply));
}

PromptSpec Prompter::prompt_of(const Turn& turn) const {
  const Row& row = turn.row;
  const uint64_t seed = turn.prefix_set == 0 ? seed_ : hash_numbers({seed_, turn.prefix_set});
  return {seed, row.input_length, trace_.block_size, trace_.ids_of(row), row.index, corpus_};
}

const Content& Prompter::content_of(const Turn& turn, Content& altered) const {
  const Content& content = trace_.contents[turn.row.content];
  if (own_text_ == OwnText::replaced) {
    altered = without_text(content);
    return altered;
  }
  const bool opens_prompt = turn.row.turn == 0 || !trace_.appends(turn.row);
  if (turn.prefix_set == 0 || !opens_prompt || !trace_.is_literal(turn.row)) return content;

  // No seed changes a row's own text, so a marker gives it a prefix of its own.
  const std::string marker = fmt::format(R"([rid:{:012x}]\n\n)", prompt_of(turn).seed >> 16U);
  altered = content;
  mark_first_text(altered.json, marker, shares_system_prompt_);
  for (ExtraField& field : altered.fields) {
    if (field.name == "messages" || field.name == "prompt")
      mark_first_text(field.json, marker, shares_system_prompt_);
  }
  return altered;
}

std::string& Prompter::history_of(uint32_t play) {
  const std::scoped_lock lock(mutex_);
  return histories_[play];
}

}  // namespace replay
