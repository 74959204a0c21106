#include "stub/answer.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "http/message.hpp"
#include "http/sse.hpp"
#include "prompt/prompt.hpp"

namespace replay {
namespace {

constexpr std::string_view stream_error_message = "a fault of the stub's --stream-error-rate";

}  // namespace

std::string error_response(int status, std::string_view message, const Api& api) {
  return plain_response(status, api.error_body(status, message));
}

std::string Completion::words(uint32_t from, uint32_t to) const {
  std::string text;
  for (uint32_t i = from; i < to; ++i) text.append(" ").append(word(prompt_tokens + i));
  return text;
}

Answer::Answer(const Completion& completion, std::unique_ptr<LiveCluster::Ticket> ticket,
               const StubOptions& options)
    : completion_(completion),
      ticket_(std::move(ticket)),
      options_(&options),
      writer_(completion.api->make_writer(
          {completion.number, options.model, completion.stream, completion.tool,
           options.faults.omit_usage ? std::nullopt : std::optional(completion.prompt_tokens)})) {
  if (!completion.stream) return;
  // As vLLM does, it answers 200 and opens the stream before the first token.
  opening_ = event_stream_head;
  writer_->begin_stream(opening_);
  if (!counts_each_event()) sent_ = skipped_ = hidden_tokens();
}

void Answer::append_due(std::string& out, Clock::time_point now) {
  out += std::exchange(opening_, {});
  while (!done_ && is_chunk_due(now) && out.size() < 64 * limits::kibibyte) {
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

bool Answer::is_chunk_due(Clock::time_point now) {
  const uint32_t needed = completion_.stream ? made_for(chunk_end(sent_)) : completion_.tokens;
  const auto made = ticket_ ? ticket_->time_of(needed, now) : std::nullopt;
  if (!made) {
    next_due_ = ticket_ ? ticket_->next_event() : now + 24h;
    return false;
  }
  next_due_ = *made + stalled_for_;
  if (next_due_ >= completion_.stall_from && next_due_ < completion_.stall_until) {
    next_due_ = completion_.stall_until;
    stalled_for_ = next_due_ - *made;
  }
  return next_due_ <= now;
}

void Answer::append_tokens(std::string& out) {
  const uint32_t from = std::exchange(sent_, chunk_end(sent_));
  const std::string text = words(from, sent_);
  ReplyPiece piece{.text = text, .is_reasoning = from < reasoning_tokens()};
  if (sent_ == completion_.tokens && completion_.ending == Completion::Ending::finish)
    piece.finish = finish_reason();
  if (counts_each_event()) piece.usage = usage(sent_);
  writer_->add_piece(out, piece);
}

void Answer::append_ending(std::string& out) const {
  if (hangs_up()) return;
  if (completion_.ending == Completion::Ending::error_event) {
    writer_->fail_stream(out, stream_error_message);
  } else {
    const bool lacks_finish =
        completion_.ending == Completion::Ending::abort || completion_.tokens == 0;
    writer_->end_stream(
        out, lacks_finish ? std::optional(finish_reason()) : std::nullopt,
        completion_.include_usage ? usage(completion_.tokens + completion_.padding) : std::nullopt);
  }
  out += event_stream_end;
}

std::string Answer::whole_reply() const {
  if (hangs_up()) return "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n{";
  if (completion_.ending == Completion::Ending::error_event)
    return error_response(500, stream_error_message, *completion_.api);
  const std::string text = words(reasoning_tokens(), completion_.tokens);
  const ReplyPiece answer{.text = text,
                          .finish = finish_reason(),
                          .usage = usage(completion_.tokens + completion_.padding)};
  return plain_response(200, writer_->whole_reply(words(0, reasoning_tokens()), answer));
}

std::string Answer::words(uint32_t from, uint32_t to) const {
  std::string text = completion_.words(std::max(from, hidden_tokens()), to);
  if (completion_.tool.empty() || to <= reasoning_tokens()) return text;
  if (from == std::max(reasoning_tokens(), skipped_)) text.insert(0, R"({\"text\":\")");
  return to == completion_.tokens ? text + R"(\"})" : text;
}

std::optional<TokenCounts> Answer::usage(uint32_t tokens) const {
  if (options_->faults.omit_usage) return std::nullopt;
  uint32_t reasoning = reasoning_tokens();
  if (options_->faults.hiding == Hiding::reasoning)
    reasoning = std::max(reasoning, hidden_tokens());
  TokenCounts counts{
      .prompt = completion_.prompt_tokens,
      .cached = std::max(completion_.claimed_cached_tokens, ticket_->cached_tokens()),
      .output = tokens};
  if (reasoning > 0) counts.reasoning = std::min(reasoning, tokens);
  return counts;
}

FinishReason Answer::finish_reason() const {
  if (completion_.ending == Completion::Ending::abort) return FinishReason::abort;
  if (!completion_.tool.empty()) return FinishReason::tool_calls;
  return completion_.hits_limit ? FinishReason::length : FinishReason::stop;
}

uint32_t Answer::reasoning_tokens() const {
  return completion_.api->takes_messages
             ? std::min(options_->faults.reasoning_tokens, completion_.tokens)
             : 0;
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
  const uint32_t end = from + options_->faults.tokens_per_chunk;
  return std::min(ticket_ ? ticket_->tokens_by_step_of(end) : end, last);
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
