#include "stub/answer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/compile.h>

#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "http/message.hpp"
#include "prompt/prompt.hpp"

namespace replay {
namespace {

std::string error_json(int code, std::string_view message) {
  return fmt::format(R"({{"error":{{"message":{},"type":"stub_error","param":null,"code":{}}}}})",
                     json_string(message), code);
}

/// Appends one event, made of `parts`, as one HTTP chunk.
void append_event(std::string& out, std::initializer_list<std::string_view> parts) {
  size_t size = std::string_view("data: \n\n").size();
  for (const std::string_view part : parts) size += part.size();
  out += fmt::format(FMT_COMPILE("{:x}\r\ndata: "), size);
  for (const std::string_view part : parts) out += part;
  out += "\n\n\r\n";
}

}  // namespace

std::string plain_response(int status, std::string_view body, std::string_view content_type) {
  return fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n\r\n{}", status,
                     status_text(status), content_type, body.size(), body);
}

std::string error_response(int status, std::string_view message) {
  return plain_response(status, error_json(status, message));
}

std::string Completion::words(uint32_t from, uint32_t to) const {
  std::string text;
  for (uint32_t i = from; i < to; ++i) text.append(" ").append(word(prompt_tokens + i));
  return text;
}

Answer::Answer(const Completion& completion, const StubOptions& options)
    : completion_(completion), options_(&options) {
  std::string_view object = "text_completion";
  if (completion.chat) object = completion.stream ? "chat.completion.chunk" : "chat.completion";
  envelope_ =
      fmt::format(R"({{"id":"cmpl-{:032x}","object":"{}","created":{},"model":{},"choices":)",
                  completion.number, object, unix_now() / 1s, json_string(options.model));
  if (!completion.stream) {
    schedule(completion.first_token + (std::max(completion.tokens, 1U) - 1) * options.itl);
    return;
  }
  // As vLLM does, it answers 200 and names the role before the first token.
  opening_ =
      "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nX-Accel-Buffering: no\r\n"
      "Transfer-Encoding: chunked\r\n\r\n";
  if (completion.chat) {
    append_event(opening_, {envelope_, R"([{"index":0,"delta":{"role":"assistant","content":""},)"
                                       R"("logprobs":null,"finish_reason":null}]})"});
  }
  if (!counts_each_event()) sent_ = skipped_ = hidden_tokens();
  schedule(completion.first_token + (std::max(made_for(chunk_end(sent_)), 1U) - 1) * options.itl);
}

void Answer::schedule(Clock::time_point time) {
  const bool stalled = time >= completion_.stall_from && time < completion_.stall_until;
  next_due_ = stalled ? completion_.stall_until : time;
}

void Answer::append_due(std::string& out, Clock::time_point now) {
  out += std::exchange(opening_, {});
  while (!done_ && next_due_ <= now && out.size() < 64 * limits::kibibyte && !awaits_model(now)) {
    if (completion_.stream) {
      if (sent_ < completion_.tokens) append_tokens(out);
      if (sent_ == completion_.tokens) append_ending(out);
    } else {
      out += whole_reply();
      sent_ = completion_.tokens;
    }
    done_ = sent_ == completion_.tokens;
  }
}

bool Answer::awaits_model(Clock::time_point now) {
  const auto& ticket = completion_.ticket;
  if (!ticket) return false;
  const auto later =
      ticket->wait_for(completion_.stream ? made_for(chunk_end(sent_)) : completion_.tokens, now);
  if (later) schedule(*later);
  completion_.cached_tokens = std::max(completion_.cached_tokens, ticket->cached_tokens());
  return later.has_value();
}

void Answer::append_tokens(std::string& out) {
  std::string_view before = R"([{"index":0,"text":")";
  if (completion_.chat) {
    before = sent_ < reasoning_tokens() ? R"([{"index":0,"delta":{"reasoning_content":")"
                                        : R"([{"index":0,"delta":{"content":")";
  }
  const uint32_t from = std::exchange(sent_, chunk_end(sent_));
  const bool last = sent_ == completion_.tokens && completion_.ending == Completion::Ending::finish;
  append_event(out, {envelope_, before, words(from, sent_), completion_.chat ? "\"}" : "\"",
                     R"(,"logprobs":null,"finish_reason":)", last ? finish_reason() : "null", "}]",
                     counts_each_event() ? usage(sent_) : "", "}"});
  schedule(next_due_ + (made_for(chunk_end(sent_)) - made_for(sent_)) * options_->itl);
}

void Answer::append_ending(std::string& out) const {
  if (hangs_up()) return;
  if (completion_.ending == Completion::Ending::abort ||
      (completion_.ending == Completion::Ending::finish && completion_.tokens == 0)) {
    append_event(out,
                 {envelope_, R"([{"index":0,"delta":{},"finish_reason":)", finish_reason(), "}]}"});
  }
  if (completion_.ending == Completion::Ending::error_event) {
    append_event(out, {error_json(500, "a fault of the stub's --stream-error-rate")});
  } else if (completion_.include_usage && !options_->faults.omit_usage) {
    append_event(out, {envelope_, "[]", usage(completion_.tokens + completion_.padding), "}"});
  }
  append_event(out, {"[DONE]"});
  out += "0\r\n\r\n";
}

std::string Answer::whole_reply() const {
  if (hangs_up()) return "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{";
  if (completion_.ending == Completion::Ending::error_event) {
    return error_response(500, "a fault of the stub's --stream-error-rate");
  }
  const std::string text = words(reasoning_tokens(), completion_.tokens);
  const std::string content =
      completion_.chat
          ? fmt::format(R"("message":{{"role":"assistant","content":"{}","reasoning_content":{}}})",
                        text,
                        reasoning_tokens() > 0 ? json_string(words(0, reasoning_tokens())) : "null")
          : fmt::format(R"("text":"{}")", text);
  return plain_response(
      200,
      fmt::format(
          R"({}[{{"index":0,{},"finish_reason":{}}}]{}}})", envelope_, content, finish_reason(),
          options_->faults.omit_usage ? "" : usage(completion_.tokens + completion_.padding)));
}

std::string Answer::words(uint32_t from, uint32_t to) const {
  return completion_.words(std::max(from, hidden_tokens()), to);
}

std::string Answer::usage(uint32_t tokens) const {
  uint32_t reasoning = reasoning_tokens();
  if (options_->faults.hiding == Hiding::reasoning)
    reasoning = std::max(reasoning, hidden_tokens());
  const std::string details =
      reasoning == 0 ? ""
                     : fmt::format(R"(,"completion_tokens_details":{{"reasoning_tokens":{}}})",
                                   std::min(reasoning, tokens));
  return fmt::format(R"(,"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                     R"("prompt_tokens_details":{{"cached_tokens":{}}}{}}})",
                     completion_.prompt_tokens, tokens, completion_.prompt_tokens + tokens,
                     completion_.cached_tokens, details);
}

std::string_view Answer::finish_reason() const {
  if (completion_.ending == Completion::Ending::abort) return R"("abort")";
  return completion_.hits_limit ? R"("length")" : R"("stop")";
}

uint32_t Answer::reasoning_tokens() const {
  return completion_.chat ? std::min(options_->faults.reasoning_tokens, completion_.tokens) : 0;
}

uint32_t Answer::hidden_tokens() const {
  const auto hidden = static_cast<uint32_t>(options_->faults.hidden_share * completion_.tokens);
  return std::min(hidden, std::max(completion_.tokens, 1U) - 1);
}

bool Answer::counts_each_event() const {
  return options_->faults.hiding == Hiding::empty_deltas && !options_->faults.omit_usage;
}

uint32_t Answer::chunk_end(uint32_t from) const {
  const uint32_t last = from < reasoning_tokens() ? reasoning_tokens() : completion_.tokens;
  return std::min(from + options_->faults.tokens_per_chunk, last);
}

uint32_t Answer::made_for(uint32_t tokens) const {
  const uint32_t chunk = options_->faults.tokens_per_chunk;
  if (options_->faults.buffer <= chunk) return tokens;
  const auto round_up = [](uint32_t count, uint32_t unit) {
    return (count + unit - 1) / unit * unit;
  };
  const uint32_t buffer = round_up(options_->faults.buffer, chunk);  // It holds whole events.
  return std::min(skipped_ + round_up(tokens - skipped_, buffer), completion_.tokens);
}

}  // namespace replay
