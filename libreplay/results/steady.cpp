#include "results/steady.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {
namespace {

/// From when a conversation's first turn was due, until its last one was due and until it ended.
struct PlayTimes {
  Nanos begin = Nanos::max();
  Nanos last_due{};
  Nanos end{};
};

auto times_of_plays(const RunData& run) {
  // Format 1 does not number its plays, and each stream of a tree has a session of its own.
  std::map<std::pair<uint32_t, std::string_view>, PlayTimes> plays;
  for (const Record* record : run.records) {
    PlayTimes& play =
        plays[{record->conversation, record->tree ? "" : std::string_view(record->session)}];
    play.begin = std::min(play.begin, record->due_or_start());
    play.last_due = std::max(play.last_due, record->due_or_start());
    play.end = std::max(play.end, record->end);
  }
  return plays;
}

/// The ms after which a steady flow of replies with these times has taken up 95% of the places that
/// it ever will. A few very long ones may hold most of them.
double time_to_fill(std::vector<double> times) {
  std::ranges::sort(times, std::greater());
  const double spared = 0.05 * std::accumulate(times.begin(), times.end(), 0.0);
  double longest = 0;  // The sum of the `count` longest.
  for (size_t count = 1; count <= times.size(); ++count) {
    longest += times[count - 1];
    const double time = (longest - spared) / static_cast<double>(count);
    if (count == times.size() || time >= times[count]) return time;
  }
  return 0;
}

/// How long a long reply takes where no queue has built up. The wait is therefore that of the first
/// requests, which found the server empty.
Nanos long_reply_time(const RunData& run) {
  constexpr size_t first_requests = 20;
  std::vector<double> waits;
  std::vector<double> decodes;
  for (const Record* record : run.records) {
    if (record->outcome() == Outcome::failed) continue;
    const Nanos whole = record->end - record->start;
    const Nanos wait = record->first_chunk.value_or(whole);
    if (waits.size() < first_requests) waits.push_back(to_ms(wait));
    decodes.push_back(to_ms(whole - wait));
  }
  // A run is judged only after several times this, so half of the time to fill is enough.
  return from_ms(percentile_or_zero(std::move(waits), 90)) +
         from_ms(std::max(percentile_or_zero(decodes, 95), time_to_fill(decodes) / 2));
}

/// When the requests with which the users began all had their first token.
Nanos end_of_opening_burst(const RunData& run, size_t users) {
  Nanos end = run.info.start;
  for (const Record* record : Records(run.records).first(std::min(users, run.records.size()))) {
    if (record->failure && !record->first_chunk) continue;
    end = std::max(end, record->first_chunk ? record->start + *record->first_chunk : record->end);
  }
  return end;
}

/// Lanes begin at points of their own, with a warm cache. But the turns that their warm-up used up
/// leave a gap, so the load is whole only once nine in ten have sent a request.
Nanos time_when_lanes_are_whole(const RunData& run, const LaneOptions& lanes, size_t users) {
  if (lanes.starts_in_burst) return end_of_opening_burst(run, users);
  if (lanes.warmup_requests == 0 && !lanes.warmup_duration) return run.info.start;
  std::set<std::optional<uint32_t>> seen;
  for (const Record* record : run.records) {
    seen.insert(record->lane());
    if (10 * seen.size() >= 9 * users) return record->due_or_start();
  }
  return run.records.back()->start;
}

/// After the ramp, the opening burst, one reply for each user, and the pauses that spread them.
Nanos time_when_loop_is_whole(const RunData& run, size_t users) {
  const Pacing& pacing = run.info.load.pacing;
  if (pacing.lanes) return time_when_lanes_are_whole(run, *pacing.lanes, users);
  const Nanos ramp_end = run.info.start + pacing.ramp.value_or(0ns);
  Nanos whole = std::max(ramp_end, end_of_opening_burst(run, users));
  std::vector<Nanos> ends;
  for (const Record* record : run.records) {
    if (record->end >= ramp_end) ends.push_back(record->end);
    if (record->was_spread) whole = std::max(whole, record->due_or_start());
  }
  if (ends.empty()) return whole;
  const auto round = ends.begin() + static_cast<ptrdiff_t>(std::min(users, ends.size()) - 1);
  std::ranges::nth_element(ends, round);
  return std::max(whole, *round);
}

/// When the first user found no conversation left to begin.
Nanos time_when_loop_drains(const RunData& run) {
  const Pacing& pacing = run.info.load.pacing;
  const Nanos over = pacing.duration ? run.info.start + *pacing.duration : Nanos::max();
  const bool never_ran_out = pacing.lanes ? run.selected.cut : pacing.is_endless();
  if (never_ran_out && pacing.duration) return over;
  const Nanos last_begin = last_arrival(run);
  Nanos drains = over;
  for (const auto& [key, play] : times_of_plays(run)) {
    if (play.end > last_begin || play.begin == last_begin) drains = std::min(drains, play.end);
  }
  // A limit on rows stops all lanes at once, in the middle of their trees.
  return pacing.lanes ? std::min(drains, run.records.back()->start) : drains;
}

SteadyWindow window_of_loop(const RunData& run, Nanos stopped) {
  const size_t users = run.info.total_concurrency();
  const Span span{time_when_loop_is_whole(run, users),
                  std::min(time_when_loop_drains(run), stopped)};

  const auto inside = static_cast<size_t>(std::ranges::count_if(
      run.records, [&](const Record* record) { return is_due_within(*record, span); }));
  // A window that is shorter than the opening would let a small part of the run speak for it.
  const Nanos opening = span.from - run.info.start - run.info.load.pacing.ramp.value_or(0ns);
  const Nanos settling = std::max(opening, long_reply_time(run));
  if (inside >= users && span.length() > 0ns && span.length() >= opening)
    return {span, "", settling, span};
  return {.reason = fmt::format("the loop was whole for only {} and {}, with {}, after {}",
                                format_duration(std::max(span.length(), 0ns)),
                                count_of(inside, "request"), count_of(users, "user"),
                                format_duration(span.from - run.info.start)),
          .settling = settling};
}

SteadyWindow window_of_open_loop(const RunData& run, Nanos stopped) {
  const bool has_rate = run.info.load.pacing.timing == Timing::rate;
  Nanos settling = long_reply_time(run);
  Nanos end = run.info.start + run.selected.length();
  if (has_rate) {  // The load is of conversations, whose later turns take a while to build up.
    settling += from_ms(percentile_or_zero(conversation_lengths(run), 90));
    if (!run.selected.cut) end = last_arrival(run);
  }
  const Nanos ramp = run.info.load.pacing.ramp.value_or(0ns);
  const Span span{run.info.start + ramp + settling, std::min(end, stopped)};
  if (span.length() > settling)
    return {span, "", settling, has_rate ? span : std::optional<Span>()};
  return {
      .reason = fmt::format("the load lasted {}{}, and a long {} takes {}",
                            format_duration(std::max(span.to - run.info.start - ramp, 0ns)),
                            ramp > 0ns ? " after its ramp" : "",
                            has_rate && run.info.load.appends_history ? "conversation" : "reply",
                            format_duration(settling)),
      .settling = settling};
}

}  // namespace

Nanos last_arrival(const RunData& run) {
  Nanos last = run.info.start;
  for (const Record* record : run.records) {
    const bool is_root = !record->tree || record->tree->kind == StreamKind::root;
    if (record->turn == 0 && is_root) last = std::max(last, record->due_or_start());
  }
  return last;
}

std::vector<double> conversation_lengths(const RunData& run) {
  if (!run.info.load.appends_history) return {0};  // No row has an earlier turn.
  std::vector<double> lengths;
  for (const auto& [key, play] : times_of_plays(run))
    lengths.push_back(to_ms(play.last_due - play.begin));
  std::ranges::sort(lengths);
  return lengths;
}

SteadyWindow find_steady_window(const RunData& run) {
  if (!run.timed_window()) return {.reason = "the simulation has no latencies"};
  if (std::ranges::count(run.records, Outcome::succeeded, &Record::outcome) == 0)
    return {.reason = "no request succeeded"};
  if (!run.end && !run.is_from_other_tool())
    return {.reason = "the run was killed, or is still going, so its last requests have no record"};
  const Nanos stopped =
      run.end && run.end->reason != RunEnd::Reason::finished ? run.end->time : Nanos::max();
  SteadyWindow window = run.info.load.pacing.is_closed_loop() ? window_of_loop(run, stopped)
                                                              : window_of_open_loop(run, stopped);
  if (!window.span || !run.info.aiperf.measurement_start) return window;
  window.span->from = std::max(window.span->from, run.measured_window().from);
  if (window.span->length() <= 0ns)
    return {.reason = "the load ended before --measurement-start", .settling = window.settling};
  window.counted = window.span;
  return window;
}

}  // namespace replay
