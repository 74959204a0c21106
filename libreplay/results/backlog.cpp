#include "results/backlog.hpp"

#include <algorithm>
#include <array>
#include <span>

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "results/figures.hpp"

namespace replay {
namespace {

// A schedule must last the first of these times as long as its load takes to settle, since a
// server's places fill only over a reply's length. One that is too short is told the second.
constexpr int fewest_settlings = 4;
constexpr int ample_settlings = 10;
// The delay may grow by this share of the time that passes. A load that is 5% too high adds 5%.
constexpr double sustained_growth = 0.01;
// The same where the whole rise is small against a reply, as when batches fill up.
constexpr double harmless_growth = 0.02;
// A queue of this share of the schedule at its very end may or may not have gone on growing.
constexpr double doubtful_queue = 0.05;
// A real machine's times wander by this much on their own.
constexpr Nanos jitter = 100ms;

struct MedianReply {
  double tokens = 0;
  double itl = 0;
};

/// In ms: the request's wait for a first token, and the time for a median reply at its pace.
std::optional<double> delay_of(const Record& record, MedianReply reply) {
  const Metrics& metrics = record.metrics;
  if (record.failure) {
    const Cause cause = record.failure->cause;
    if (cause != Cause::cancelled && cause != Cause::timeout) return std::nullopt;
  }
  const Nanos at_server = record.first_chunk.value_or(record.end - record.start);
  return metrics[Metric::concurrency_wait].value_or(0) + to_ms(at_server) +
         (reply.tokens * metrics[Metric::itl].value_or(reply.itl));
}

struct Delay {
  Nanos time{};
  Nanos delay{};
};

/// The median delay of the requests that were due in each slice of `span` that has any.
std::vector<Delay> delays_over(const RunData& run, Span span, MedianReply reply) {
  std::array<std::vector<double>, 18> slices;
  const Nanos width = (span.length() / std::ssize(slices)) + 1ns;
  for (const Record* record : run.records) {
    const auto delay = delay_of(*record, reply);
    if (delay && is_due_within(*record, span))
      slices.at(static_cast<size_t>((record->due_or_start() - span.from) / width))
          .push_back(*delay);
  }
  std::vector<Delay> delays;
  for (Nanos time = span.from; const std::vector<double>& slice : slices) {
    if (!slice.empty()) delays.push_back({time, from_ms(percentile_or_zero(slice, 50))});
    time += width;
  }
  return delays;
}

/// A queue that the server keeps up with empties again and again, however high a burst drives it.
/// So the lowest delay in the last third of `span` is held against the lowest in the other two.
BacklogTrend trend_over(const RunData& run, Span span, Nanos settling) {
  const Nanos schedule = span.to - run.info.start;
  const MedianReply reply{percentile_or_zero(values_of(run.records, Metric::output_tokens), 50),
                          percentile_or_zero(values_of(run.records, Metric::itl), 50)};
  // The last requests end in the drain, where they decode faster than the load would let them.
  const std::vector<Delay> delays = delays_over(run, {span.from, span.to - settling}, reply);
  if (delays.size() < 2)
    return {.detail = "too few requests came once the load was whole", .needed = 4 * schedule};
  const auto lowest = [](std::span<const Delay> some) {
    return std::ranges::min(some, {}, &Delay::delay).delay;
  };
  const size_t third = std::max<size_t>(delays.size() / 3, 1);
  const auto early = std::span(delays).first(third);
  const auto late = std::span(delays).last(third);
  const auto middle = std::span(delays).first(delays.size() - third).last(third);
  const Nanos first = lowest(early);
  const Nanos rise = lowest(late) - first;
  // A delay that grows evenly has half of its rise late, and one that has levelled off has none.
  const Nanos lasting_rise = std::min(rise, 3 * (lowest(late) - lowest(middle)));
  const Nanos between = late.front().time - early.front().time;
  const Nanos noise = run.info.simulation ? 0ns : jitter;
  const Nanos final_rise =
      std::max(delays.back().delay, delays_over(run, span, reply).back().delay) - first;
  const std::string seen = fmt::format("an average request took {} longer after {}",
                                       format_duration(final_rise), format_duration(schedule));
  if (lasting_rise > std::max({scaled(between, sustained_growth), first / 2, 2 * noise}))
    return {.sustained = false, .detail = "the backlog grew: " + seen};
  if (rise > std::max(scaled(between, harmless_growth), noise) ||
      final_rise > std::max({scaled(schedule, doubtful_queue), first / 2, 2 * noise}))
    return {.detail = "the backlog may be growing: " + seen, .needed = 4 * schedule};
  return {.sustained = true};
}

}  // namespace

BacklogTrend judge_backlog(const RunData& run, const SteadyWindow& window) {
  const Nanos ample = run.info.load.pacing.ramp.value_or(0ns) + (ample_settlings * window.settling);
  BacklogTrend too_short{.detail = window.reason, .needed = ample};
  if (window.settling == 0ns && !window.span) return too_short;
  // A fixed number of users cannot build a backlog beyond that number.
  if (run.info.load.pacing.is_closed_loop())
    return window.span ? BacklogTrend{.sustained = true} : too_short;
  const bool follows_server = !run.info.plan.selected.times_known;
  const Nanos arrivals =
      follows_server ? last_arrival(run) - run.info.start : run.selected.length();
  // Nor can conversations that all begin within one reply, and then set their own pace.
  const bool has_rate = run.info.load.pacing.rate.has_value();
  if (arrivals == 0ns ||
      (follows_server && !has_rate && run.info.load.appends_history && arrivals < window.settling))
    return {.sustained = true};
  // The later turns of a trace with no times for them come on top only as its conversations go on.
  const Nanos conversation =
      follows_server ? from_ms(percentile_of(conversation_lengths(run), 50)) : 0ns;
  if (!has_rate && arrivals < 2 * conversation) {
    return {.detail = fmt::format("conversations began for {}, and one lasts {}",
                                  format_duration(arrivals), format_duration(conversation)),
            .needed = std::max(ample, fewest_settlings * conversation)};
  }
  if (!window.span) return too_short;

  const Span span{window.span->from, std::min(window.span->to, run.info.start + arrivals)};
  const Nanos schedule = span.to - run.info.start;
  too_short.detail = fmt::format("the load lasted {}, and took {} to build up",
                                 format_duration(schedule), format_duration(window.settling));
  if (span.length() <= 2 * window.settling) return too_short;
  BacklogTrend trend = trend_over(run, span, window.settling);
  if (trend.sustained == false || schedule >= fewest_settlings * window.settling) return trend;
  return too_short;
}

}  // namespace replay
