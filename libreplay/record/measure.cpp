#include "record/measure.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "math/distribution.hpp"

namespace replay {
namespace {

/// No engine makes 5,000 tokens a second for one request, so chunks this close left together.
constexpr Nanos burst_gap = 200us;
/// A server that answers this soon has held nothing back: it is a mock.
constexpr Nanos instant_ttft = 10ms;

uint32_t as_tokens(double count) {
  return static_cast<uint32_t>(std::clamp<double>(count, 0, limits::tokens));
}

/// How many tokens came after the first burst of chunks. 0 if there was little but that burst.
double tokens_after_first_burst(const std::vector<Nanos>& chunks, double after_first_chunk) {
  if (chunks.front() < instant_ttft) return after_first_chunk;
  const size_t gaps = chunks.size() - 1;
  size_t pauses = 0;
  size_t gaps_in_first_burst = 0;
  for (size_t i = 0; i < gaps && pauses <= 2; ++i) {
    if (chunks[i + 1] - chunks[i] >= burst_gap) ++pauses;
    if (pauses == 0) ++gaps_in_first_burst;
  }
  // A pause or two in a burst are the network's, and say nothing of the engine.
  const bool is_one_burst =
      (pauses <= 2 && gaps >= 5 * pauses) ||
      to_ms(chunks.back() - chunks.front()) < to_ms(burst_gap) * after_first_chunk;
  if (is_one_burst) return 0;
  return after_first_chunk * static_cast<double>(gaps - gaps_in_first_burst) /
         static_cast<double>(gaps);
}

void count_tokens(const Reply& reply, Record& record) {
  Metrics& metrics = record.metrics;
  const Usage& usage = reply.usage;
  metrics.set(Metric::usage_prompt, usage.prompt);
  metrics.set(Metric::usage_completion, usage.completion);
  metrics.set(Metric::usage_total, usage.total);
  metrics.set(Metric::usage_reasoning, usage.reasoning);
  metrics.set(Metric::usage_cached, usage.cached);
  metrics.set(Metric::reasoning_tokens, usage.reasoning);

  record.estimated = !usage.prompt || !usage.completion;
  metrics.set(Metric::input_tokens, usage.prompt.value_or(record.input_length));
  if (!usage.completion && !reply.streamed) return;
  const double output =
      usage.completion.value_or(static_cast<double>(reply.chunks.size() + reply.other_chunks));
  metrics.set(Metric::output_tokens, output);
  metrics.set(Metric::answer_tokens, std::max(output - usage.reasoning.value_or(0), 0.0));
}

void place_in_tree(const Trace& trace, const Dispatch& dispatch, Record& record) {
  const Row& row = trace.rows[dispatch.row];
  const AgentTurn& turn = trace.turn_of(row);
  const Stream& stream = trace.stream_of(row);
  record.tree = std::make_shared<const TreePlace>(TreePlace{.trace = record.session,
                                                            .kind = stream.kind,
                                                            .stream = stream.number,
                                                            .outer_index = turn.outer_index,
                                                            .inner_index = turn.inner_index,
                                                            .lane = dispatch.play.lane,
                                                            .tree_requests = stream.tree_turns,
                                                            .message_count = turn.message_count,
                                                            .ids = turn.ids,
                                                            .seen_ids = turn.seen_ids});
  record.session += stream.suffix;
  record.turn = turn.turn;
}

void time_stream(const Reply& reply, Nanos since_due, Metrics& metrics) {
  const Nanos first = reply.chunks.front();
  metrics.set(Metric::ttft, to_ms(first));
  metrics.set(Metric::ttft_from_due, to_ms(since_due + first));
  metrics.set(Metric::prefill_rate,
              ratio(metrics[Metric::input_tokens].value_or(0), to_seconds(first)));
  if (reply.first_answer) metrics.set(Metric::first_output_token, to_ms(*reply.first_answer));
  if (reply.chunks.size() > 1) metrics.set(Metric::second_token, to_ms(reply.chunks[1] - first));

  const double later_tokens = metrics[Metric::output_tokens].value_or(0) - 1;
  const auto set_decode = [&](Nanos last, Metric duration, Metric per_token, Metric rate) {
    metrics.set(duration, to_ms(last - first));
    // Tokens that all came in one chunk have no pace that we could see.
    if (later_tokens < 1 || reply.chunks.size() < 2) return;
    metrics.set(per_token, to_ms(last - first) / later_tokens);
    metrics.set(rate, ratio(later_tokens, to_seconds(last - first)));
  };
  set_decode(reply.chunks.back(), Metric::decode, Metric::itl, Metric::output_rate);
  set_decode(reply.end, Metric::full_decode, Metric::full_itl, Metric::full_output_rate);
}

/// The part of the usage that is of further choices. Some servers count only one.
double tokens_of_other_choices(const Reply& reply) {
  if (!reply.usage.completion || reply.other_chunks == 0) return reply.other_chunks;
  const double own = std::max<double>(static_cast<double>(reply.chunks.size()), 1);
  const double share = own / (own + reply.other_chunks);
  const bool counts_all = *reply.usage.completion * std::sqrt(share) > reply.tokens_shown;
  return counts_all ? std::round(*reply.usage.completion * (1 - share)) : 0;
}

/// Of a reply that begins with a call. A tool parser swallows the tokens of its own syntax, and may
/// hold back a name or all arguments. The pace is known only if the later chunks are single tokens
/// that came evenly.
double untimed_tokens_of_tool_call(const Reply& reply, double counted) {
  constexpr double most_swallowed = 48;
  const std::vector<Nanos>& chunks = reply.chunks;
  const auto later_chunks = static_cast<double>(chunks.size() - 1);
  if (later_chunks == 0 || later_chunks >= 0.9 * (counted - 1))
    return std::max(counted - 1 - later_chunks, 0.0);
  std::vector<double> gaps;
  for (size_t i = 1; i < chunks.size(); ++i) gaps.push_back(to_ms(chunks[i] - chunks[i - 1]));
  const bool are_even =
      to_ms(chunks.back() - chunks.front()) <= 1.15 * later_chunks * percentile_or_zero(gaps, 50);
  const bool are_single = reply.tokens_shown - reply.tokens_shown_first <= 1.5 * later_chunks &&
                          counted - later_chunks <= most_swallowed;
  return counted - 1 - (are_even && are_single ? later_chunks : 0);
}

void set_itl(Record& record, double timed_tokens) {
  Metrics& metrics = record.metrics;
  const auto set = [&](Metric duration, Metric per_token, Metric rate) {
    metrics.clear(per_token);
    metrics.clear(rate);
    const auto ms = metrics[duration];
    if (!ms || timed_tokens < 1) return;
    metrics.set(per_token, *ms / timed_tokens);
    metrics.set(rate, ratio(1000 * timed_tokens, *ms));
  };
  set(Metric::decode, Metric::itl, Metric::output_rate);
  set(Metric::full_decode, Metric::full_itl, Metric::full_output_rate);
}

}  // namespace

void compare_count_with_text(const Reply& reply, Record& record) {
  const double of_others = tokens_of_other_choices(reply);
  if (!reply.chunks.empty()) record.untimed_tokens = as_tokens(of_others);
  if (!reply.usage.completion) return;
  const double counted = *reply.usage.completion - of_others;
  if (reply.calls_tools && reply.counts_each_chunk) {  // The call's closing tokens have no chunk.
    record.untimed_tokens +=
        as_tokens(counted - 1 - (reply.tokens_shown - reply.tokens_shown_first));
    return;
  }
  if (reply.begins_with_call && !reply.chunks.empty()) {
    record.untimed_tokens += as_tokens(untimed_tokens_of_tool_call(reply, counted));
    return;
  }
  const auto chunks = static_cast<double>(reply.chunks.size());
  // Without a reasoning parser, the reasoning is counted apart but streamed as the answer.
  double unstreamed = reply.shows_reasoning ? 0 : reply.usage.reasoning.value_or(0);
  if (counted - reply.tokens_shown < unstreamed / 2) unstreamed = 0;
  const double textless =
      std::clamp<double>(counted - unstreamed - reply.tokens_shown, 0, reply.empty_events);
  const double untimed = unstreamed + reply.tokens_shown_first - 1 +
                         std::min<double>(textless, reply.empty_events_at_end);
  // Each later chunk has a token at least, whatever the first one's text suggests.
  if (chunks > 0) record.untimed_tokens += as_tokens(std::min(untimed, counted - chunks));
  const double to_show = counted - unstreamed - textless;
  if (reply.calls_tools || to_show <= std::max(1.15 * reply.tokens_shown, reply.tokens_shown + 2))
    return;
  // The guess from the text is close for a token a chunk, and rough where chunks pack several.
  const bool is_far_off = to_show > 1.5 * reply.tokens_shown;
  if (chunks == 0 && !is_far_off) return;
  const bool is_sure = chunks > 0 && (reply.tokens_shown <= 1.5 * chunks || is_far_off);
  (is_sure ? record.hidden_tokens : record.doubted_tokens) =
      as_tokens(to_show - reply.tokens_shown);
}

void settle_itl(Record& record) {
  Metrics& metrics = record.metrics;
  if (!metrics[Metric::itl] || record.chunks.size() < 2) return;
  const double usual = metrics[Metric::output_tokens].value_or(0) - 1;
  const double timed = record.hidden_tokens > 0
                           ? 0
                           : tokens_after_first_burst(record.chunks, usual - record.untimed_tokens);
  // An ordinary stream keeps the figure that AIPerf gives.
  if (timed < 0.9 * usual) set_itl(record, timed);
}

Record begin_record(const Trace& trace, const Dispatch& dispatch, Nanos origin, Nanos start) {
  const Row& row = trace.rows[dispatch.row];
  Record record{
      .index = dispatch.id,
      .trace_line = row.line,
      .input_length = row.prompt_length(),
      .output_length = dispatch.output_length(row),
      .conversation = dispatch.play.number,
      .turn = row.turn,
      .lap = dispatch.play.lap,
      .own_output_rule = length_rule(LengthRule::exact, trace.contents[row.content].fields),
      .warmup = dispatch.is_warmup,
      .was_spread = dispatch.was_spread,
      .length_guessed = trace.is_literal(row) || row.history_length > 0 || row.has_last_reply,
      .kind = trace.kinds[row.kind],
      .model = std::string(trace.field_of(row, "model")),
      .session = trace.sessions[row.session].name,
      .due = origin + dispatch.due,
      .start = origin + start};
  if (const auto own = trace.kind_fields.find(row.kind); own != trace.kind_fields.end())
    record.own_output_rule = length_rule(record.own_output_rule, own->second);
  if (row.is_agent_turn()) place_in_tree(trace, dispatch, record);
  if (record.length_guessed) {
    record.generated_length = row.earlier_words;
    (trace.is_literal(row) ? record.own_text_length : record.generated_length) += row.input_length;
  }
  record.metrics.set(Metric::lateness, to_ms(std::max(start - dispatch.send_time(), 0ns)));
  record.metrics.set(Metric::concurrency_wait, to_ms(dispatch.cap_wait));
  if (row.turn > 0 && !dispatch.play.lane)
    record.metrics.set(Metric::turn_wait, to_ms(dispatch.dependency_wait));
  return record;
}

void measure(Reply reply, Record& record) {
  Metrics& metrics = record.metrics;
  record.end = record.start + reply.end;
  record.garbled = reply.garbled;
  record.resent = reply.resent;
  record.first_read_chunks = reply.first_read_chunks;
  record.late_chunks = reply.late_chunks;
  if (reply.read_delay) metrics.set(Metric::read_delay, to_ms(*reply.read_delay));
  if (reply.headers) record.headers = record.start + *reply.headers;
  if (reply.failure) {
    metrics.set(Metric::error_input_tokens, record.input_length);
  } else {
    count_tokens(reply, record);
    const Nanos since_due = record.start - record.due.value_or(record.start);
    const Nanos latency =
        reply.chunks.empty() ? reply.end : std::max(reply.chunks.back(), reply.last_other_chunk);
    metrics.set(Metric::latency, to_ms(latency));
    metrics.set(Metric::latency_from_due, to_ms(since_due + latency));
    if (const auto output = metrics[Metric::output_tokens]) {
      metrics.set(Metric::e2e_rate, ratio(*output, to_seconds(latency)));
    }
    if (!reply.chunks.empty()) time_stream(reply, since_due, metrics);
    compare_count_with_text(reply, record);
    if (reply.counts_each_chunk && metrics[Metric::itl])
      set_itl(record, metrics[Metric::output_tokens].value_or(0) - 1 - record.untimed_tokens);
  }
  record.failure = std::move(reply.failure);
  record.chunks = std::move(reply.chunks);
  settle_itl(record);
}

Failure cancellation(Closing why, const Scheduler& scheduler) {
  std::string message = "in flight when the run was stopped";
  if (why == Closing::grace_over) {
    message = fmt::format("in flight when the --grace-period of {} ended",
                          format_duration(scheduler.pacing().grace_period));
  } else if (why == Closing::silence) {
    message = fmt::format("no token came for {} (see --grace-period) while the run waited for it",
                          format_duration(scheduler.longest_silence()));
  }
  return {Cause::cancelled, message};
}

Failure timeout_failure(Nanos timeout, uint64_t chunks) {
  return {Cause::timeout, fmt::format("no complete reply within the --timeout of {}, after {}",
                                      format_duration(timeout), count_of(chunks, "chunk"))};
}

}  // namespace replay
