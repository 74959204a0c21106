#include "results/causes/causes.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace replay {
namespace {

/// A server that prefills for this share of its time is short of compute, whatever else is full.
constexpr double saturated = 0.7;

/// A rule gives a cause if the evidence is enough for it. They are tried in the order of `rules`.
using Rule = std::optional<SlowCause> (*)(const Evidence&);

std::optional<SlowCause> named_if(bool holds, SlowCause cause) {
  return holds ? std::optional(cause) : std::nullopt;
}

/// A decode worker may be silent, or full, only because its requests are held up on their way to
/// it.
bool is_held_up_before_decode(const Evidence& evidence) {
  return evidence.bottleneck().value_or(Bottleneck::decode) != Bottleneck::decode;
}

std::optional<SlowCause> server_fell_silent(const Evidence& evidence) {
  if (!evidence.silence || is_held_up_before_decode(evidence)) return std::nullopt;
  // A client that was paused sees the same silence.
  const bool may_be_ours = evidence.client_delay >= to_ms(evidence.silence->length()) / 2;
  return may_be_ours ? SlowCause::unexplained : SlowCause::server_slowdown;
}

bool was_mostly_at_cap(const Evidence& evidence) {
  return evidence.at_cap > evidence.own + evidence.behind_others;
}

std::optional<SlowCause> cap_held_them_back(const Evidence& evidence) {
  return named_if(
      was_mostly_at_cap(evidence) && evidence.slow_at_server < 0.5 && !evidence.slow_decoding,
      SlowCause::cap);
}

std::optional<SlowCause> others_had_room(const Evidence& evidence) {
  const auto& queues = evidence.queues;
  const bool queues_differ = queues && queues->longest >= 5 && queues->shortest < 0.5 &&
                             evidence.buildup.requests >= 30 && !evidence.slow_decoding;
  return named_if((evidence.imbalance || queues_differ) &&
                      evidence.bottleneck().value_or(Bottleneck::prefill) == Bottleneck::prefill,
                  SlowCause::uneven_load);
}

std::optional<SlowCause> decoding_slowed(const Evidence& evidence) {
  return named_if(evidence.slow_decoding && evidence.had_room_at_onset &&
                      evidence.prefill_share < saturated && !evidence.has_unusual_prompt &&
                      !rise_in_rate(evidence),
                  SlowCause::server_slowdown);
}

std::optional<SlowCause> kv_cache_was_full(const Evidence& evidence) {
  return named_if(evidence.pressure.is_short_of_kv() && evidence.prefill_share < saturated &&
                      evidence.own < evidence.behind_others && !is_held_up_before_decode(evidence),
                  SlowCause::kv_pressure);
}

/// Prefill work is requests, times their length, times the share that is not cached. The factor
/// that rose the most is the cause.
std::optional<SlowCause> traffic_changed(const Evidence& evidence) {
  if (evidence.is_opening) return SlowCause::burst;
  const Demand& now = evidence.buildup;
  if (!evidence.normal) return named_if(evidence.is_brief && now.requests >= 10, SlowCause::burst);
  const double rate = rise_in_rate(evidence).value_or(1);
  const double length = now.mean_prompt() / evidence.normal->mean_prompt();
  const double misses = now.miss_rate() / evidence.normal->miss_rate();
  const bool prefill_took_the_time =
      evidence.prefill_share >= 0.4 || evidence.own >= evidence.behind_others;
  if (length * misses >= std::max(rate, 1.8) && prefill_took_the_time)
    return misses > length ? SlowCause::cache_misses : SlowCause::long_prompts;
  // A handful of requests that come together are a burst by their rate, and slow by their size.
  const bool are_few_and_long = now.requests < 10 && now.in_long_prompts >= 0.6 * now.uncached;
  if (evidence.is_brief && rate >= 2)
    return are_few_and_long ? SlowCause::long_prompts : SlowCause::burst;
  return named_if(rate > 1 && !now.lost_its_hits(), SlowCause::overload);
}

/// The same two, where they are so common that the rest of the run has them too.
std::optional<SlowCause> traffic_is_costly(const Evidence& evidence) {
  const Demand& now = evidence.buildup;
  if (evidence.prefill_share < 0.4) return std::nullopt;
  if (now.lost_its_hits()) return SlowCause::cache_misses;
  return named_if(now.in_long_prompts >= 0.6 * now.uncached && evidence.share_of_run < 0.5,
                  SlowCause::long_prompts);
}

std::optional<SlowCause> server_was_full(const Evidence& evidence) {
  if (evidence.in_decode > 0.5)
    return named_if(evidence.itl_against_best >= 1.3 && evidence.backlog.in_flight > 0,
                    SlowCause::overload);
  const bool had_queue = evidence.backlog.ahead > 0 && evidence.overtaken < 0.5 &&
                         evidence.behind_others >= evidence.own / 2;
  const bool has_large_batches = evidence.itl_against_best >= 2 && evidence.share_of_run >= 0.1;
  return named_if(had_queue && (evidence.prefill_share >= saturated || evidence.is_at_plateau ||
                                has_large_batches || evidence.share_of_run >= 0.5),
                  SlowCause::overload);
}

std::optional<SlowCause> a_pool_had_a_queue(const Evidence& evidence) {
  const auto& stages = evidence.pressure.stages;
  return named_if(stages && stages->before_first_token() - stages->mean_in(Stage::prefill) >= 1 &&
                      evidence.behind_others >= evidence.own,
                  SlowCause::overload);
}

SlowCause diagnose(const Evidence& evidence) {
  constexpr std::array<Rule, 9> rules{server_fell_silent, cap_held_them_back, others_had_room,
                                      decoding_slowed,    kv_cache_was_full,  traffic_changed,
                                      traffic_is_costly,  server_was_full,    a_pool_had_a_queue};
  for (const Rule rule : rules) {
    if (const auto cause = rule(evidence)) return *cause;
  }
  return was_mostly_at_cap(evidence) ? SlowCause::cap : SlowCause::unexplained;
}

/// Any real traffic has a few requests just over the line, where arrivals or long prompts fell
/// together by chance. These are the episodes that are more than that.
/// `of_run` and `of_tail` are the shares that all episodes of its cause have together.
bool is_notable(const Episode& episode, double of_run, double of_tail) {
  const Evidence& evidence = episode.evidence;
  switch (episode.cause) {
    case SlowCause::kv_pressure:
    case SlowCause::server_slowdown:
    case SlowCause::uneven_load:
    case SlowCause::cap: return episode.requests >= 3 || evidence.severity >= 2;
    case SlowCause::overload: return evidence.severity >= 4 || evidence.share_of_run >= 0.25;
    case SlowCause::unexplained: return evidence.severity >= 4 || evidence.share_of_run >= 0.1;
    case SlowCause::long_prompts:
      if (!evidence.has_unusual_prompt && !rise_in_rate(evidence)) return evidence.severity >= 8;
      break;
    case SlowCause::cache_misses:
      if (evidence.is_early && !evidence.buildup.lost_its_hits()) return evidence.severity >= 8;
      break;
    case SlowCause::burst:
      if (evidence.is_opening) return false;
      break;
  }
  if (of_tail < 0.2) return evidence.severity >= 8;
  return of_run >= 0.02 || (evidence.severity >= 3 && episode.requests >= 3);
}

/// `episodes` are by time, as is the result.
std::vector<Episode> join_neighbours(const std::vector<Episode>& episodes, Nanos within) {
  std::vector<Episode> joined;
  for (const Episode& next : episodes) {
    if (joined.empty() || joined.back().cause != next.cause ||
        next.time.from > joined.back().time.to + within) {
      joined.push_back(next);
      continue;
    }
    Episode& last = joined.back();
    last.time.to = next.time.to;
    last.requests += next.requests;
    if (next.evidence.severity > last.evidence.severity) last.evidence = next.evidence;
  }
  return joined;
}

/// One for each of the largest groups, by time.
std::vector<Episode> diagnose_groups(const Tail& tail, const EvidenceFinder& finder) {
  constexpr size_t most_groups = 500;
  const auto size_of = [&](const SlowGroup* group) -> uint64_t {
    return tail.missed_objective > 0 ? group->missed_objective : group->requests.size();
  };
  std::vector<const SlowGroup*> groups;
  for (const SlowGroup& group : tail.groups) {
    if (size_of(&group) > 0) groups.push_back(&group);
  }
  std::ranges::stable_sort(groups, std::greater(), size_of);
  groups.resize(std::min(groups.size(), most_groups));
  std::ranges::sort(groups);
  std::vector<Episode> episodes;
  for (const SlowGroup* group : groups) {
    const Evidence evidence = finder.about(*group);
    episodes.push_back({diagnose(evidence), group->time, size_of(group), 0, evidence});
  }
  return episodes;
}

/// Trouble seldom shows its cause in every second, so a small unexplained episode right beside a
/// larger one is taken to be part of it.
void adopt_unexplained(std::vector<Episode>& episodes) {
  const auto adopt = [](Episode& orphan, const Episode& neighbour) {
    const Nanos apart =
        std::max(orphan.time.from - neighbour.time.to, neighbour.time.from - orphan.time.to);
    if (orphan.cause != SlowCause::unexplained || neighbour.cause == SlowCause::unexplained ||
        apart > 2s || orphan.requests > neighbour.requests)
      return;
    orphan.cause = neighbour.cause;
    orphan.evidence = neighbour.evidence;
  };
  for (size_t place = 1; place < episodes.size(); ++place) {
    adopt(episodes[place], episodes[place - 1]);
    adopt(episodes[place - 1], episodes[place]);
  }
}

void drop_chance_episodes(std::vector<Episode>& episodes, size_t requests, uint64_t slow) {
  std::array<double, enum_names<SlowCause>.size()> counts{};
  for (const Episode& episode : episodes)
    counts.at(static_cast<size_t>(episode.cause)) += static_cast<double>(episode.requests);
  std::array<bool, enum_names<SlowCause>.size()> is_named{};
  for (const Episode& episode : episodes) {
    const auto cause = static_cast<size_t>(episode.cause);
    const double count = counts.at(cause);
    is_named.at(cause) |= is_notable(episode, count < 3 ? 0 : count / static_cast<double>(requests),
                                     count / static_cast<double>(slow));
  }
  std::erase_if(episodes, [&](const Episode& episode) {
    return !is_named.at(static_cast<size_t>(episode.cause)) || episode.evidence.is_opening;
  });
}

}  // namespace

std::optional<double> rise_in_rate(const Evidence& evidence) {
  if (!evidence.normal || evidence.is_closed_loop) return std::nullopt;
  const double seen = evidence.buildup.requests;
  const double expected = evidence.normal->rate() * std::max(evidence.buildup.seconds, 0.05);
  if (expected <= 0 || seen < 1.25 * expected) return std::nullopt;
  // The log-likelihood ratio for Poisson arrivals. A longer run has more chances to reach it.
  const double surprise = (seen * std::log(seen / expected)) - (seen - expected);
  if (surprise < std::log(evidence.normal->requests + seen) + 6) return std::nullopt;
  return seen / expected;
}

std::optional<Bottleneck> Episode::bottleneck() const {
  const bool is_of_load = cause != SlowCause::server_slowdown && cause != SlowCause::cap;
  return is_of_load ? evidence.bottleneck() : std::nullopt;
}

uint64_t Causes::requests_of(SlowCause cause) const {
  uint64_t requests = 0;
  for (const Episode& episode : episodes) requests += episode.cause == cause ? episode.requests : 0;
  return requests;
}

double Causes::share_of(SlowCause cause) const {
  return ratio(static_cast<double>(requests_of(cause)), static_cast<double>(tail_requests))
      .value_or(0);
}

Causes find_causes(const RunData& run, const Waits& waits, const std::vector<SloResult>& slos) {
  // A shard does not see the requests that its own ones waited for.
  if (waits.all().empty() || run.info.plan.shard.count > 1) return {};
  const PressureReader pressure(run);
  const bool is_short_of_kv = pressure.over(run.window()).preemptions.value_or(0) >=
                              0.02 * static_cast<double>(waits.all().size());
  const Tail tail = find_tail(run, waits, slos, is_short_of_kv);
  const bool missed = tail.missed_objective > 0;
  Causes causes{missed ? tail.missed_objective : tail.slow, missed, tail.slow_ms, waits.fastest()};
  if (tail.groups.empty()) return causes;

  std::vector<Episode> episodes = diagnose_groups(tail, EvidenceFinder(run, waits, tail, pressure));
  adopt_unexplained(episodes);
  if (!missed) drop_chance_episodes(episodes, waits.all().size(), tail.slow);
  episodes = join_neighbours(episodes, std::max<Nanos>(run.window().length() / 50, 2s));
  for (Episode& episode : episodes) {
    episode.share =
        static_cast<double>(episode.requests) / static_cast<double>(causes.tail_requests);
    episode.evidence.pressure = pressure.over(episode.time);
  }
  causes.episodes = episodes;
  std::ranges::stable_sort(episodes, std::greater(), [&](const Episode& episode) {
    return std::tuple(causes.share_of(episode.cause), episode.cause, episode.requests);
  });
  causes.episodes = std::move(episodes);
  return causes;
}

}  // namespace replay
