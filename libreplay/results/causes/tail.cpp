#include "results/causes/tail.hpp"

#include <algorithm>

#include "results/steady.hpp"

namespace replay {
namespace {

/// A percentile in the run's calmer stretches: the lower quartile over up to 12 of them.
std::optional<double> when_calm(std::span<const Wait> waits, double rank, const auto& value_of) {
  const size_t parts = std::clamp<size_t>(waits.size() / 15, 1, 12);
  std::vector<double> of_parts;
  for (size_t part = 0; part < parts; ++part) {
    std::vector<double> values;
    for (size_t i = part * waits.size() / parts; i < (part + 1) * waits.size() / parts; ++i) {
      const std::optional<double> value = value_of(waits[i]);
      if (value && !waits[i].record->failure) values.push_back(*value);
    }
    std::ranges::sort(values);
    if (!values.empty()) of_parts.push_back(percentile_of(values, rank));
  }
  if (of_parts.empty()) return std::nullopt;
  std::ranges::sort(of_parts);
  return of_parts[(of_parts.size() - 1) / 4];
}

/// In a closed loop every request waits for others, and that is the load which was asked for. It
/// is a queue only if the waiting takes a good part of the requests' time.
bool has_standing_queue(std::span<const Wait> waits) {
  double waiting = 0;
  double whole = 0;
  for (const Wait& wait : waits.subspan(waits.size() / 2)) {
    waiting += wait.behind_others();
    whole += to_ms(wait.record->end - wait.record->start);
  }
  return waiting > 0.5 * whole;
}

/// The usual wait for a first token: the p90 of the requests' own prefill in the calmer stretches.
/// In a closed loop with no standing queue or preemptions, it is the p90 of the whole wait.
double usual_wait(const RunData& run, std::span<const Wait> waits, bool is_short_of_kv) {
  const bool waiting_is_usual =
      run.info.load.pacing.is_closed_loop() && !is_short_of_kv && !has_standing_queue(waits);
  const auto time = [&](const Wait& wait) {
    return waiting_is_usual ? wait.total() : wait.own_if_ideal;
  };
  // Trouble that hits over a tenth of the requests all through the run is in the p90 too.
  return std::min(when_calm(waits, 90, time).value_or(0),
                  8 * when_calm(waits, 50, time).value_or(0));
}

/// The lines past which a request is slow, in ms.
struct Lines {
  double wait = 0;
  double gap = 0;
  std::optional<double> itl;
};

double slow_from(double usual) { return std::max(4 * usual, usual + 150); }

Span first_token_wait(const Wait& wait, const Lines& lines) {
  // A request that was lost would otherwise join all that is slow until its timeout.
  const Nanos at_least = wait.record->start + from_ms(lines.wait);
  return {wait.ready(), wait.is_answered
                            ? wait.first
                            : std::min(wait.first, std::max(wait.next_answer, at_least))};
}

/// By whichever of its wait, its longest gap and its ITL is furthest over the line.
SlowRequest judge_request(const Wait& wait, const Lines& lines) {
  const Record& record = *wait.record;
  SlowRequest slow{&wait, first_token_wait(wait, lines), wait.total() / lines.wait};
  if (slow.severity >= 1) return slow;
  if (const double gap = to_ms(record.longest_gap) / lines.gap; gap >= 1) {
    const Nanos from = record.start + record.before_longest_gap;
    return {&wait, {from, from + record.longest_gap}, gap, true};
  }
  const auto itl = record.metrics[Metric::itl];
  if (itl && lines.itl > 0.0 && itl >= lines.itl && record.end - wait.first >= 750ms)
    return {&wait, {wait.first, record.end}, *itl / lines.itl.value_or(1), true};
  return slow;
}

/// An objective with no percentile counts as missed if over 1% of its rows missed it.
bool was_missed(const SloResult& result) {
  return result.slo.rank ? !result.holds() : result.share_met().value_or(1) < 0.99;
}

void note_objectives(const std::vector<SloResult>& slos, SlowRequest& slow) {
  const Record& record = *slow.wait->record;
  for (const SloResult& result : slos) {
    if (!was_missed(result) || !server_missed(result.slo, record) ||
        !is_due_within(record, result.counted))
      continue;
    // What an early stop cut off had not been slow yet.
    if (record.failure && slow.severity < 1) continue;
    const Metric metric = result.slo.metric;
    const bool is_on_first_token = metric == Metric::ttft_from_due || metric == Metric::ttft;
    if (slow.severity < 1 && !is_on_first_token && !slow.missed_objective) {
      slow.time.to = record.end;
      slow.in_decode = record.first_chunk.has_value();
    }
    slow.missed_objective = true;
  }
}

void add_to_groups(const SlowRequest& slow, std::vector<SlowGroup>& groups) {
  if (groups.empty() || slow.time.from > groups.back().time.to)
    groups.push_back({.time = slow.time});
  SlowGroup& group = groups.back();
  group.requests.push_back(slow);
  group.time.to = std::max(group.time.to, slow.time.to);
  group.missed_objective += slow.missed_objective ? 1 : 0;
  if (slow.severity > group.worst_request().severity) group.worst = group.requests.size() - 1;
}

}  // namespace

Tail find_tail(const RunData& run, const Waits& waits, const std::vector<SloResult>& slos,
               bool is_short_of_kv) {
  const std::span<const Wait> all = waits.all();
  if (std::ranges::all_of(all, [](const Wait& wait) { return wait.record->failure.has_value(); }))
    return {};
  Tail tail{.usual_ms = usual_wait(run, all, is_short_of_kv)};
  tail.slow_ms = slow_from(tail.usual_ms);
  tail.long_prompt =
      7 * when_calm(all, 90, [](const Wait& wait) { return wait.prompt; }).value_or(0);
  const auto gap =
      when_calm(all, 90, [](const Wait& wait) { return to_ms(wait.record->longest_gap); });
  Lines lines{
      tail.slow_ms, std::max(tail.slow_ms, slow_from(gap.value_or(0))),
      when_calm(all, 90, [](const Wait& wait) { return wait.record->metrics[Metric::itl]; })};
  if (lines.itl) *lines.itl *= 2.5;

  std::vector<SlowRequest> slow;
  for (const Wait& wait : all) {
    SlowRequest request = judge_request(wait, lines);
    note_objectives(slos, request);
    if (request.severity >= 1 || request.missed_objective) slow.push_back(request);
  }
  std::ranges::stable_sort(slow, {}, [](const SlowRequest& request) { return request.time.from; });
  for (const SlowRequest& request : slow) add_to_groups(request, tail.groups);
  tail.slow = slow.size();
  for (const SlowGroup& group : tail.groups) tail.missed_objective += group.missed_objective;
  return tail;
}

}  // namespace replay
