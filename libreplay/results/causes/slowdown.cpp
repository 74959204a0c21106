#include "results/causes/slowdown.hpp"

#include <algorithm>

namespace replay {
namespace {

Nanos overlap(Span a, Span b) {
  return std::max(std::min(a.to, b.to) - std::max(a.from, b.from), 0ns);
}

Span longest_gap_of(const Record& record) {
  const Nanos from = record.start + record.before_longest_gap;
  return {from, from + record.longest_gap};
}

/// The longest stretch of `within` in which some of these requests were in flight and none was
/// getting tokens. They are by start.
Span longest_hole(const std::vector<const Wait*>& waits, Span within) {
  std::vector<Span> streaming{{within.to, within.to}};
  for (Nanos busy_until = within.from; const Wait* wait : waits) {
    // An idle server owes no token.
    if (wait->record->start > busy_until) streaming.push_back({busy_until, wait->record->start});
    busy_until = std::max(busy_until, wait->record->end);
    streaming.front().from = std::min(busy_until, within.to);
    if (!wait->is_answered) continue;
    const Span gap = longest_gap_of(*wait->record);
    streaming.push_back({wait->first, std::max(gap.from, wait->first)});
    if (gap.length() > 0ns && gap.to < wait->record->end)
      streaming.push_back({gap.to, wait->record->end});
  }
  std::ranges::sort(streaming, {}, &Span::from);
  Span hole;
  for (Nanos heard = within.from; const Span& span : streaming) {
    const Span quiet{heard, std::min(span.from, within.to)};
    if (quiet.length() > hole.length()) hole = quiet;
    heard = std::max(heard, span.to);
  }
  return hole;
}

Span time_of_beat(int64_t beat) { return {beat * Beat::length, (beat + 1) * Beat::length}; }

}  // namespace

double prefill_share(const Waits& waits, uint32_t server, Span span) {
  Nanos busy{};
  for (const Wait* wait : waits.during(server, span))
    busy += overlap({wait->first - from_ms(waits.prefill_time(*wait)), wait->first}, span);
  return std::min(ratio(to_ms(busy), to_ms(span.length())).value_or(0), 1.0);
}

std::optional<Span> find_silence(const Waits& waits, const Tail& tail, const SlowGroup& group) {
  const Span hole = longest_hole(waits.during(group.server(), group.time), group.time);
  const Nanos slow = from_ms(tail.slow_ms);
  if (hole.length() < std::max(slow, group.worst_request().time.length() / 4)) return std::nullopt;
  size_t held = 0;
  double longest_own = 0;
  double prefill = 0;
  for (const Wait* wait : waits.during(group.server(), hole)) {
    const Span waiting{wait->record->start, wait->first};
    const bool was_overtaken = wait->next_answer < wait->first - slow;
    if (overlap(longest_gap_of(*wait->record), hole) >= slow / 2 ||
        (overlap(waiting, hole) >= slow / 2 && !was_overtaken))
      ++held;
    // A step computes only what was there when it began.
    if (waiting.to > hole.from && waiting.from <= hole.from + 20ms) {
      longest_own = std::max(longest_own, wait->own);
      prefill += waits.prefill_time(*wait);
    }
  }
  if (held < 2 || to_ms(hole.length()) < 2 * std::max(longest_own, prefill)) return std::nullopt;
  return hole;
}

DecodingPace::DecodingPace(const RunData& run, const Waits& waits, const Tail& tail)
    : run_(run), waits_(waits) {
  if (tail.groups.empty()) return;
  for (const auto& [place, beat] : run.beats) {
    const Span time = time_of_beat(place.second);
    const auto group = std::ranges::lower_bound(tail.groups, time.from, {},
                                                [](const SlowGroup& one) { return one.time.to; });
    // The last replies of a run have the server to themselves, so they show no usual pace.
    if (time.from > waits.all().back().record->start) continue;
    if (group != tail.groups.end() && group->time.from < time.to) continue;
    Usual& usual = usual_[place.first];
    usual.gaps_ms.push_back(beat.mean_gap_ms());
    usual.streams += beat.streams();
  }
  for (auto& [server, usual] : usual_) {
    std::ranges::sort(usual.gaps_ms);
    usual.streams = std::max(usual.streams / static_cast<double>(usual.gaps_ms.size()), 1.0);
  }
}

std::optional<SlowDecoding> DecodingPace::find_slowdown(const SlowGroup& group) const {
  const uint32_t server = group.server();
  const auto usual = usual_.find(server);
  if (usual == usual_.end() || usual->second.gaps_ms.size() < 4) return std::nullopt;
  const double usual_gap = percentile_of(usual->second.gaps_ms, 50);
  std::vector<double> factors;
  Nanos onset{};
  // Only the first half minute is looked at. Later the batch has grown, which could explain it.
  const int64_t first = group.time.from / Beat::length;
  const int64_t last = std::min(group.time.to, group.time.from + 30s) / Beat::length;
  for (auto beat = run_.beats.lower_bound({server, first});
       beat != run_.beats.upper_bound({server, last}); ++beat) {
    const double factor = ratio(beat->second.mean_gap_ms(), usual_gap).value_or(0);
    if (factor < 2 || factor < 1.5 * beat->second.streams() / usual->second.streams) continue;
    const Span time = time_of_beat(beat->first.second);
    const double busy = std::max(prefill_share(waits_, server, time),
                                 prefill_share(waits_, server, {time.from - 1s, time.to + 1s}));
    if (busy >= 0.4 || factor * (1 - busy) < 2) continue;
    if (factors.empty()) onset = time.from;
    factors.push_back(factor);
  }
  if (factors.size() < 2) return std::nullopt;
  std::ranges::sort(factors);
  return SlowDecoding{percentile_of(factors, 50), onset};
}

}  // namespace replay
