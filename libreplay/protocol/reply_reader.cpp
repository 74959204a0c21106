#include "protocol/reply_reader.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "protocol/api.hpp"

namespace replay {
namespace {

/// More than a record keeps, so that a secret that straddles the cut is still found whole.
constexpr size_t kept_error_bytes = 4 * limits::error_bytes;

JsonParser& parser() {
  thread_local JsonParser instance;
  return instance;
}

bool speaks_of_context(std::string_view message) {
  constexpr std::array phrases{
      "context length",         "context_length_exceeded",    "maximum model length",
      "maximum allowed length", "maximum input length",       "exceed_context_size",
      "exceed max_num_tokens",  "greater than max_model_len", "> max_model_len",
      "_tokens is too large",   "_tokens' is too large",      "maximum context",
      "prompt is too long"};
  const std::string lower = lower_case(message);
  return std::ranges::any_of(phrases,
                             [&](const char* phrase) { return contains(lower, phrase); }) ||
         (contains(lower, "must be greater than 0") && contains(lower, "max_seq_len"));
}

/// Engines have many words for a reply that ended well, such as "eos" and "stop_151645", so it is
/// the others that are listed.
bool means_giving_up(std::string_view finish_reason) {
  constexpr std::array stems{"abort",  "cancel",  "error",     "fail",
                             "reject", "timeout", "timed_out", "unschedulable"};
  const std::string lower = lower_case(finish_reason);
  return std::ranges::any_of(stems, [&](const char* stem) { return lower.starts_with(stem); });
}

/// A guess with no tokenizer: a token for each run of letters, and for each other character but a
/// space. Any text has at least one.
double guess_tokens(std::string_view text) {
  uint32_t count = 0;
  bool in_word = false;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_letter = (byte | 0x20U) >= 'a' && (byte | 0x20U) <= 'z';
    const bool continues_character = (byte & 0xC0U) == 0x80U;
    if (is_letter ? !in_word : (byte != ' ' && !continues_character)) ++count;
    in_word = is_letter;
  }
  return std::max(count, text.empty() ? 0U : 1U);
}

Failure error_inside_200(Json error, std::string_view text) {
  const std::string_view message = error.string().value_or(error["message"].text());
  Failure failure{speaks_of_context(text) ? Cause::context_overflow : Cause::stream_error,
                  std::string((message.empty() ? text : message).substr(0, kept_error_bytes))};
  if (const auto code = error["code"].integer(); code >= 100 && code <= 999) {
    failure.code = static_cast<int>(code.value_or(0));
  }
  if (failure.message.empty()) failure.message = "the server sent an error event with no message";
  return failure;
}

Failure failure_of_status(int status, const std::string& body) {
  return {speaks_of_context(body) ? Cause::context_overflow : Cause::http_status,
          trim(body).empty() ? status_text(status) : body, status, status_text(status)};
}

}  // namespace

ReplyReader::ReplyReader(Endpoint endpoint) : api_(api_of(endpoint)) {}

void ReplyReader::expect_at_most(uint32_t tokens) {
  token_limit_ = tokens;
  may_have_choices_ = false;
  reply_.chunks.reserve(std::min(tokens, 256U));
}

void ReplyReader::feed(std::string_view bytes, Nanos time) {
  now_ = time;
  http_.feed(bytes, [this](std::string_view piece) {
    if (status_ == 0) read_head(*http_.head());
    read_body(piece);
  });
  if (reply_.headers || http_.head() == nullptr) return;
  reply_.headers = time;
  if (status_ == 0) read_head(*http_.head());
}

void ReplyReader::feed_whole(const MessageHead& head, std::string_view body) {
  read_head(head);
  read_body(body);
  complete_ = true;
}

void ReplyReader::read_head(const MessageHead& head) {
  status_ = head.status;
  content_type_ = head["content-type"];
  reply_.retry_after = requested_wait(head);
  auto why = why_body_is_useless(head);
  if (!why) return;
  abandoned_ = true;
  fail_with(status_ == 200
                ? Failure{.cause = Cause::bad_reply, .message = *why, .has_remedy = true}
                : Failure{Cause::http_status, *why, status_, status_text(status_), true});
}

void ReplyReader::read_body(std::string_view piece) {
  if (abandoned_ || has_last_event_) return;
  if (status_ != 200) {
    kept_ += piece.substr(0, kept_error_bytes - kept_.size());
    abandoned_ = kept_.size() == kept_error_bytes;
    return;
  }
  // The body's first character tells its form: servers and proxies get Content-Type wrong.
  if (!form_known_) {
    piece.remove_prefix(std::min(piece.find_first_not_of(" \t\r\n"), piece.size()));
    if (piece.empty()) return;
    form_known_ = true;
    reply_.streamed = piece.front() != '{';
  }
  if (!reply_.streamed) {
    abandoned_ = kept_.size() + piece.size() > limits::reply_bytes;
    if (abandoned_) fail_with({Cause::bad_reply, "the reply is over the limit of 64 MiB"});
    if (!abandoned_) kept_ += piece;
    return;
  }
  if (!events_.feed(piece, [this](const SseEvent& event) { read_event(event); })) {
    abandoned_ = true;
    fail_with({Cause::bad_reply, "an event is over the limit of 16 MiB"});
  }
  if (!had_event_) kept_ += piece.substr(0, kept_error_bytes - kept_.size());
}

void ReplyReader::read_event(const SseEvent& event) {
  if (has_last_event_ || abandoned_) return;
  const std::string_view data = trim(event.data);
  const std::string_view text = event.is_error ? std::string_view() : usual_event_.text_in(data);
  if (!text.empty()) {
    add_chunk({usual_delta_.answer, usual_delta_.reasoning, guess_tokens(text)});
  } else if (data == done_event) {
    if (event.is_error) fail_with(error_inside_200({}, ""));
    has_last_event_ = had_event_ = true;
    reply_.end = now_;
  } else if (const Delta delta = parse_event(data, event.is_error); delta.tokens > 0) {
    add_chunk(delta);
  }
}

void ReplyReader::add_chunk(const Delta& delta) {
  if (reply_.chunks.empty()) reply_.tokens_shown_first = delta.tokens;
  reply_.chunks.push_back(now_);
  reply_.tokens_shown += delta.tokens;
  reply_.empty_events_at_end = 0;
  reply_.shows_reasoning |= delta.reasoning;
  if (delta.answer && !reply_.first_answer) reply_.first_answer = now_;
  // A chunk has a token or more, unless a gateway splits them. A reply that is only somewhat too
  // long may end, and is left to the check `workload`.
  if (reply_.chunks.size() <= (2 * size_t{token_limit_}) + 128) return;
  abandoned_ = true;
  fail_with(
      {Cause::over_limit,
       fmt::format("the reply was cut after {}, as it went on far past its limit of {}; if the "
                   "server reads only max_tokens, use --legacy-max-tokens",
                   count_of(reply_.chunks.size(), "chunk"), count_of(token_limit_, "token"))});
}

ReplyReader::Delta ReplyReader::parse_event(std::string_view data, bool is_error) {
  const std::optional<Json> strict = parser().parse_strictly(data);
  const Json json = strict ? *strict : parser().parse_generated(data).value_or(Json());
  had_event_ |= json.is_object();
  if (!json && data.starts_with('{')) reply_.garbled = true;
  const std::optional<double> counted_before = reply_.usage.completion;
  const ReplyContent content = api_.read_event(json, reply_.usage);
  if (content.is_last) {
    has_last_event_ = true;
    reply_.end = now_;
  }
  if (content.error || is_error) {
    fail_with(error_inside_200(content.error ? content.error : json, data));
    return {};
  }
  if (take_other_choices(content)) return {};
  const double call_tokens = take_content(content);
  const std::string_view text = content.answer.empty() ? content.reasoning : content.answer;
  Delta delta{!content.answer.empty() || call_tokens > 0, !content.reasoning.empty(),
              guess_tokens(text) + call_tokens};
  // Usage that comes with each event counts exactly, and tells of tokens that have no text.
  const double counted = reply_.usage.completion.value_or(0) - counted_before.value_or(0);
  const bool is_running = !finished_ || (delta.tokens > 0 && reply_.counts_each_chunk);
  if (counted > 0 && content.is_output && is_running && (counted_before || reply_.chunks.empty()) &&
      reply_.other_chunks == 0) {
    delta.tokens = counted;
    reply_.counts_each_chunk = counted_before.has_value();
  }
  if (delta.tokens == 0 && content.is_output && !finished_ && !reply_.chunks.empty()) {
    ++reply_.empty_events;
    ++reply_.empty_events_at_end;
  }
  const bool only_counts = !content.has_usage && !finished_ && !keeps_text_ &&
                           content.tool_calls.empty() && content.other_choices == 0;
  if (strict && only_counts && usual_event_.learn(data, text)) usual_delta_ = delta;
  return delta;
}

bool ReplyReader::take_other_choices(const ReplyContent& content) {
  const bool is_other = content.choice > 0 && may_have_choices_;
  const bool is_chunk =
      !content.answer.empty() || !content.reasoning.empty() || !content.tool_calls.empty();
  if (is_chunk && (is_other || content.other_choices > 0)) {
    reply_.other_chunks += content.other_choices + (is_other ? 1 : 0);
    reply_.last_other_chunk = now_;
    reply_.counts_each_chunk = false;
  }
  if (is_other) judge_finish_reason(content.finish_reason);
  return is_other;
}

void ReplyReader::keep_tool_call(const ToolCallPiece& piece) {
  auto& calls = reply_.tool_calls;
  const auto latest =
      std::ranges::find(calls.rbegin(), calls.rend(), piece.index.value_or(0), &ToolCall::index);
  // Some servers give no index, or 0 to every call.
  const bool is_new =
      latest == calls.rend() || (!piece.name.empty() && !latest->name.empty() &&
                                 (!piece.index || (!piece.id.empty() && piece.id != latest->id)));
  if (is_new && calls.size() == limits::tool_calls) return;
  ToolCall& call =
      is_new ? calls.emplace_back(ToolCall{.index = piece.index.value_or(0)}) : *latest;
  if (call.id.empty()) call.id = piece.id;
  if (call.name.empty()) call.name = piece.name;
  if (call.arguments.size() < limits::reply_bytes)
    call.arguments += piece.arguments.is_object() ? piece.arguments.dump() : piece.arguments.text();
}

double ReplyReader::take_content(const ReplyContent& content) {
  if (keeps_text_) {
    if (reply_.answer.size() < limits::reply_bytes) reply_.answer += content.answer;
    for (const std::string_view part : content.answer_parts) reply_.answer += part;
    if (reply_.reasoning.size() < limits::reply_bytes) reply_.reasoning += content.reasoning;
  }
  double tokens = 0;
  for (const ToolCallPiece& piece : content.tool_calls) {
    if (piece.is_output) tokens += guess_tokens(piece.name) + guess_tokens(piece.arguments.text());
    if (keeps_text_) keep_tool_call(piece);
  }
  reply_.calls_tools |= tokens > 0;
  reply_.begins_with_call |= tokens > 0 && reply_.chunks.empty();
  if (!content.response_id.empty()) reply_.response_id = hash_text(content.response_id);
  finished_ |= !content.finish_reason.empty();
  reply_.reached_limit |= content.finish_reason == "length";
  judge_finish_reason(content.finish_reason);
  return tokens;
}

void ReplyReader::judge_finish_reason(std::string_view reason) {
  if (reason.empty() || !means_giving_up(reason)) return;
  fail_with(
      {speaks_of_context(reason) ? Cause::context_overflow : Cause::stream_error,
       fmt::format("the server gave up: finish_reason is {}", reason.substr(0, kept_error_bytes))});
}

void ReplyReader::read_whole_reply() {
  const Json json = parser().parse_generated(kept_).value_or(Json());
  const ReplyContent content = api_.read_whole_reply(json, reply_.usage);
  if (content.error) {
    fail_with(error_inside_200(content.error, kept_));
  } else if (!content.is_output) {
    fail_with(
        {Cause::bad_reply, "the reply is not a completion: " + kept_.substr(0, kept_error_bytes)});
  }
  take_content(content);
  reply_.tokens_shown = guess_tokens(content.answer) + guess_tokens(content.reasoning);
  for (const std::string_view part : content.answer_parts)
    reply_.tokens_shown += guess_tokens(part);
  reply_.shows_reasoning = !content.reasoning.empty();
  reply_.other_chunks = content.other_choices;
  const bool has_output =
      reply_.tokens_shown > 0 || reply_.calls_tools || !content.answer_parts.empty();
  if (!has_output && reply_.usage.completion.value_or(0) == 0)
    fail_with({Cause::bad_reply, "the reply has no text and counts no token"});
}

void ReplyReader::judge_stream() {
  if (form_known_ && !had_event_ && !contains(content_type_, "event-stream")) {
    fail_with({Cause::bad_reply, fmt::format("the reply is not a completion (Content-Type: {}): {}",
                                             content_type_, kept_)});
  } else if (!finished_) {
    fail_with({Cause::cut_stream, fmt::format("the reply ended after {} with no finish_reason{}",
                                              count_of(reply_.chunks.size(), "chunk"),
                                              had_event_ || kept_.empty() ? "" : ": " + kept_)});
  } else if (reply_.chunks.empty() && reply_.usage.completion.value_or(0) == 0) {
    fail_with({Cause::bad_reply, "the stream finished without a token"});
  }
}

void ReplyReader::fail_with(Failure failure) {
  if (!reply_.failure) reply_.failure = std::move(failure);
}

Reply ReplyReader::finish(const std::optional<Failure>& interruption, Nanos time) {
  if (reply_.streamed && !abandoned_) {
    events_.finish([this](const SseEvent& event) { read_event(event); });
  }
  if (status_ != 0 && status_ != 200) fail_with(failure_of_status(status_, kept_));
  if (!complete_ && !is_over() && !has_last_event_) {
    fail_with(interruption.value_or(Failure{
        Cause::cut_stream, status_ == 0
                               ? "the server hung up without a reply"
                               : "the server hung up after " + count_of(chunk_count(), "chunk")}));
  }
  if (!reply_.failure) form_known_ && !reply_.streamed ? read_whole_reply() : judge_stream();
  if (!has_last_event_) reply_.end = time;
  // Some gateways fill in zeros for what they do not know.
  Usage& usage = reply_.usage;
  if (usage.prompt == 0) usage.prompt = usage.total = usage.cached = std::nullopt;
  if (usage.completion == 0) usage.completion = usage.total = std::nullopt;
  return std::move(reply_);
}

}  // namespace replay
