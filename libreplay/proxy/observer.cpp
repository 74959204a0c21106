#include "proxy/observer.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "http/transport_error.hpp"
#include "ingest/rows/decode.hpp"
#include "record/measure.hpp"

namespace replay {
namespace {

/// A server's own message may quote the prompt or the key.
std::string message_without_text(const Failure& failure) {
  switch (failure.cause) {
    case Cause::cancelled:
      return "the client left, or the recording ended, before the reply was whole";
    case Cause::connect: return "the proxy could not connect to the upstream";
    case Cause::cut_stream: return "the upstream ended the reply early";
    default: return "a recording does not keep the server's message";
  }
}

/// Clients may compress their requests. It stops a little past the limit of a body.
std::string decompressed(std::string_view body) {
  const Pieces pieces = decoded_text([&] { return std::exchange(body, {}); });
  std::string text;
  for (std::string_view piece;
       text.size() <= limits::recorded_body_bytes && !(piece = pieces()).empty();)
    text += piece;
  return text;
}

uint32_t recorded_tokens(double count) {
  return static_cast<uint32_t>(std::min<double>(count, limits::tokens));
}

LiveLog::Outcome outcome_of(const Reply& reply, Nanos start) {
  const Usage& usage = reply.usage;
  const double shown = reply.streamed
                           ? static_cast<double>(reply.chunks.size() + reply.other_chunks)
                           : reply.tokens_shown;
  return {.end = start + reply.end,
          .usage = {.input = recorded_tokens(usage.prompt.value_or(0)),
                    .cached = usage.cached ? std::optional(recorded_tokens(*usage.cached))
                                           : std::nullopt},
          .output_length = recorded_tokens(usage.completion.value_or(shown)),
          .response_id = reply.response_id};
}

}  // namespace

Nanos Observer::in_trace(Clock::time_point time) const {
  return std::max<Nanos>(time - origin_.value_or(time), 0ns);
}

void Observer::read(const Sighting& sighting, std::string_view bytes) {
  if (sighting.kind == Sighting::Kind::request_head) calls_.try_emplace(sighting.call, sighting);
  const auto found = calls_.find(sighting.call);
  if (found == calls_.end()) return;
  Call& call = found->second;
  try {
    if (see(call, sighting, bytes)) return;
  } catch (const std::bad_alloc&) {
    log_.forget_prompts();
    ++left_out_.lost;
  } catch (const std::exception&) {
    ++left_out_.unreadable;
  }
  if (call.number) log_.drop(*call.number);
  held_bytes_ -= call.held;
  calls_.erase(found);
}

bool Observer::see(Call& call, const Sighting& sighting, std::string_view bytes) {
  switch (sighting.kind) {
    case Sighting::Kind::request_head: return true;
    case Sighting::Kind::request_body:
      call.body += bytes;
      if (call.body.size() <= limits::recorded_body_bytes) return hold(call, bytes.size());
      ++left_out_.too_large;
      return false;
    case Sighting::Kind::request_end: return read_request(call);
    case Sighting::Kind::response:
      read_response(call, bytes, sighting.time);
      if (call.reader.is_streamed()) return true;
      return hold(call, bytes.size());
    case Sighting::Kind::end:
      if (call.number) finish(call, *call.number, sighting);
      break;
    case Sighting::Kind::lost: break;
  }
  return false;
}

bool Observer::hold(Call& call, size_t bytes) {
  call.held += bytes;
  held_bytes_ += bytes;
  if (held_bytes_ <= 2 * limits::recording_backlog_bytes) return true;
  ++left_out_.lost;
  return false;
}

bool Observer::read_request(Call& call) {
  std::string body = std::exchange(call.body, {});
  held_bytes_ -= std::exchange(call.held, 0);
  if (!body.starts_with('{')) body = decompressed(body);
  if (body.size() > limits::recorded_body_bytes) {
    ++left_out_.too_large;
    return false;
  }
  const uint64_t number = requests_++;
  const auto length = log_.begin(number, parser_.parse_generated(body).value_or(Json()),
                                 call.session, in_trace(call.start));
  if (!length) {
    --requests_;
    ++left_out_.unreadable;
    return false;
  }
  if (!origin_) origin_ = call.start;
  call.number = number;
  call.estimated_length = *length;
  return true;
}

void Observer::read_response(Call& call, std::string_view bytes, Clock::time_point time) {
  call.latest = std::max<Nanos>(call.latest, time - call.start);
  if (!call.is_http) return;
  const bool had_token = call.reader.chunk_count() > 0;
  try {
    bytes.empty() ? call.reader.close() : call.reader.feed(bytes, call.latest);
  } catch (const TransportError&) {
    call.is_http = false;  // The proxy has found that too, and names it with the end.
  }
  if (call.number && !had_token && call.reader.chunk_count() > 0)
    log_.note_first_token(*call.number, in_trace(time));
}

void Observer::finish(Call& call, uint64_t number, const Sighting& end) {
  const auto interruption =
      end.interruption ? std::optional(Failure{*end.interruption}) : std::nullopt;
  Reply reply = call.reader.finish(
      interruption,
      call.reader.is_over() ? call.latest : std::max<Nanos>(end.time - call.start, call.latest));
  Record record{.index = number,
                .input_length = call.estimated_length,
                .own_output_rule = LengthRule::none,
                .length_guessed = reply.failure || !reply.usage.prompt,
                .start = call.start.time_since_epoch() + clock_offset_};
  std::string row;
  LiveLog::Finding finding;
  if (auto& failure = reply.failure) {
    // The client may well have read a reply that is compressed, or only accepts a job.
    if (failure->cause == Cause::bad_reply ? !interruption
                                           : failure->has_remedy && failure->code < 300) {
      ++left_out_.unreadable;
      return;
    }
    failure->message = message_without_text(*failure);
  }
  // A reply that its user broke off was load all the same, and its prompt is in the cache.
  if (!reply.failure || (reply.failure->cause == Cause::cancelled && !reply.chunks.empty())) {
    const LiveLog::Outcome outcome = outcome_of(reply, in_trace(call.start));
    log_.note_first_token(
        number, reply.chunks.empty() ? outcome.end : in_trace(call.start) + reply.chunks.front());
    finding = log_.finish(number, outcome, row);
    prompt_tokens_ += finding.tokens;
    if (!finding.has_last_reply)
      unexplained_tokens_ += std::max(
          reply.usage.cached.value_or(0) - finding.ideal_hit - (2 * LiveLog::block_size), 0.0);
    record.input_length = finding.tokens;
    record.output_length = outcome.output_length;
    record.session = std::to_string(finding.conversation);
  }
  record.conversation = finding.conversation;
  record.turn = finding.turn;
  record.miss = finding.miss;
  if (finding.ideal_hit > 0) record.prefix_from = finding.source;
  record.metrics.set(Metric::ideal_cached, finding.ideal_hit);
  measure(std::move(reply), record);
  deliver_(std::move(record), row);
}

}  // namespace replay
