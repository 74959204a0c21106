#include "protocol/prompter.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "base/text.hpp"
#include "protocol/api.hpp"
#include "protocol/history.hpp"

namespace replay {
namespace {

/// A row's own fields, without those that hold text.
Content without_text(const Content& content) {
  Content plain{.fields = content.fields};
  std::erase_if(plain.fields, [](const ExtraField& field) {
    return is_one_of(field.name, {"messages", "prompt", "input", "system", "instructions"}) ||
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

/// As AIPerf writes it, escaped for JSON.
std::string marker_of(uint64_t bits) { return fmt::format(R"([rid:{:012x}]\n\n)", bits >> 16U); }

/// The field `nvext`, with what `extra` gives it.
ExtraField dynamo_session_field(const BodyOptions& options, std::string_view id, bool is_last) {
  const std::string control = fmt::format(
      R"({{"session_id":"{}","action":{}}})", id,
      is_last ? R"("close")"
              : fmt::format(R"("bind","timeout":{})", options.dynamo_session_timeout.value_or(0)));
  return {"nvext", with_member(field_named(options.extra, "nvext"), "session_control", control)};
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
      options_(std::move(options)),
      bodies_(options_),
      seed_(seed),
      corpus_(corpus),
      own_text_(own_text) {
  if (!trace.messages.empty()) block_texts_.emplace(seed, corpus);
  for (const auto& [kind, fields] : trace.kind_fields)
    bodies_of_kinds_.emplace(kind, options_.with(fields));
}

const BodyMaker& Prompter::bodies_of(const Row& row) const {
  const auto own = bodies_of_kinds_.find(row.kind);
  return own != bodies_of_kinds_.end() ? own->second : bodies_;
}

LengthRule Prompter::output_rule(const Row& row) const {
  return length_rule(bodies_of(row).options().output_rule(), trace_.contents[row.content].fields);
}

void Prompter::use_live_replies(uint32_t turn_tokens) {
  live_replies_.emplace(api_of(options_.endpoint).takes_messages, turn_tokens);
}

std::string Prompter::body_of(const Turn& turn) {
  const Row& row = turn.row;
  const bool has_history = row.turn > 0 && trace_.appends(row);
  const BodyMaker& bodies = bodies_of(row);
  if (live_replies_ && !has_history) {
    const std::string messages = live_replies_->prompt_with_replies(prompt_of(turn));
    if (!messages.empty())
      return bodies.make(trace_.contents[row.content], messages, row.output_limit());
  }
  if (row.content == 0 && !has_history) return bodies.make(prompt_of(turn), row.output_limit());
  Content altered;
  const Content& content = content_of(turn, altered);
  std::string messages = has_history ? history_of(turn.play) : "";
  bodies.append_turn(messages, content, prompt_of(turn));
  return bodies.make(content, messages, row.output_limit());
}

TreeBody Prompter::tree_body_of(const Turn& turn, uint32_t output_limit,
                                std::string_view session_id) const {
  const BodyMaker& bodies = bodies_of(turn.row);
  std::vector<ExtraField> fields;
  if (options_.dynamo_session_timeout) {
    const bool is_last = trace_.turn_of(turn.row).turn + 1 == trace_.stream_of(turn.row).turns;
    fields.push_back(dynamo_session_field(bodies.options(), session_id, is_last));
  }
  if (!block_texts_) throw std::logic_error("the trace has no agent trees");
  return {
      *block_texts_,
      trace_,
      turn.row,
      {turn.prefix_set == 0 ? "" : marker_of(hash_numbers({seed_, marker_salt_, turn.prefix_set})),
       options_.shares_system_prompt, bodies.tail(fields, output_limit), options_.endpoint}};
}

void Prompter::end_turn(const Turn& turn, const Reply& reply) {
  if (const Row* next = trace_.turn_with_reply_to(turn.row); next != nullptr && live_replies_)
    live_replies_->add(prompt_of(turn), reply, prompt_of({*next, turn.play, turn.prefix_set}));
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
  // The later turns keep their planned lengths, whatever became of this one.
  const PromptSpec stand_in{.seed = prompt_of(turn).seed,
                            .tokens = std::max(turn.row.output_length, 1U),
                            .row = hash_numbers({turn.row.index, turn.play}),
                            .corpus = corpus_};
  std::string_view next;
  if (turn.row.next_turn != Row::none && own_text_ == OwnText::sent) {
    const Content& content = trace_.contents[trace_.rows[turn.row.next_turn].content];
    if (content.mode == Content::Mode::messages) next = content.json;
  }
  append_reply(history, reply, stand_in, next);
}

PromptSpec Prompter::prompt_of(const Turn& turn) const {
  const Row& row = turn.row;
  PromptSpec spec{seed_,     row.input_length, trace_.block_size, trace_.ids_of(row),
                  row.index, corpus_};
  if (turn.prefix_set == 0) return spec;
  uint64_t& salted = trace_.laps_share_ids ? spec.row : spec.seed;
  salted = hash_numbers({salted, turn.prefix_set});
  return spec;
}

const Content& Prompter::content_of(const Turn& turn, Content& altered) const {
  const Content& content = trace_.contents[turn.row.content];
  if (own_text_ == OwnText::replaced) {
    altered = without_text(content);
    return altered;
  }
  const bool opens_prompt = turn.row.turn == 0 || !trace_.appends(turn.row);
  const bool is_marked = turn.prefix_set != 0 || trace_.marks_own_text;
  if (!is_marked || !opens_prompt || !trace_.is_literal(turn.row)) return content;

  // No seed changes a row's own text, so a marker gives it a prefix of its own.
  const std::string marker =
      marker_of(trace_.marks_own_text
                    ? hash_numbers({seed_, turn.prefix_set, turn.row.index / trace_.indexes_a_copy})
                    : prompt_of(turn).seed);
  altered = content;
  mark_first_text(altered.json, marker, options_.shares_system_prompt);
  for (ExtraField& field : altered.fields) {
    if (is_one_of(field.name, {"messages", "prompt", "input"}))
      mark_first_text(field.json, marker, options_.shares_system_prompt);
  }
  return altered;
}

std::string& Prompter::history_of(uint32_t play) {
  const std::scoped_lock lock(mutex_);
  return histories_[play];
}

}  // namespace replay
