#include "results/mix/places.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <queue>
#include <utility>

#include "math/distribution.hpp"

namespace replay {
namespace {

/// In the order in which they really started.
using Admitted = std::vector<const Visit*>;

using Holder = std::pair<double, double>;  // Until when, and how much.
using Holders = std::priority_queue<Holder, std::vector<Holder>, std::greater<>>;

/// The wait that no prefill accounts for.
double unexplained(const Visit& visit) {
  return std::max(visit.excess - visit.others_prefill, 0.0);
}

/// A server's limit on its running requests, or on the tokens that they hold.
struct RunningLimit {
  bool counts_tokens = false;
  double capacity = 0;

  [[nodiscard]] double size_of(const Visit& visit) const {
    return counts_tokens ? visit.wait->prompt + std::round(visit.output / 2) : 1;
  }

  /// Each request's wait. `hold_of` gives the time for which it runs, or nothing to leave it out.
  [[nodiscard]] std::vector<double> waits(const Admitted& admitted, const auto& hold_of) const {
    std::vector<double> waits(admitted.size());
    Holders holders;
    double level = 0;
    double now = 0;
    for (size_t place = 0; place < admitted.size(); ++place) {
      const Visit& visit = *admitted[place];
      const std::optional<double> hold = hold_of(visit);
      if (!hold) continue;
      for (level += size_of(visit); !holders.empty() && level > capacity; holders.pop()) {
        now = std::max(now, holders.top().first);
        level -= holders.top().second;
      }
      const double begin = std::max(now, visit.start);
      waits[place] = begin - visit.start;
      holders.emplace(begin + *hold, size_of(visit));
    }
    return waits;
  }
};

double hold_as_recorded(const Visit& visit) { return visit.last - visit.start - visit.excess; }

/// What was in use once each request that had waited for room was running.
std::vector<double> levels_after_waits(const Admitted& admitted, RunningLimit limit) {
  std::vector<double> levels;
  Holders holders;
  double level = 0;
  for (const Visit* visit : admitted) {
    for (; !holders.empty() && holders.top().first <= visit->first; holders.pop())
      level -= holders.top().second;
    holders.emplace(visit->last, limit.size_of(*visit));
    level += limit.size_of(*visit);
    if (unexplained(*visit) > visit->wait->own) levels.push_back(level);
  }
  return levels;
}

/// The limit whose queue comes closest to the recorded waits, if any misses by less than `misfit`.
std::optional<RunningLimit> find_limit(const Admitted& admitted, double misfit) {
  std::optional<RunningLimit> best;
  for (const bool counts_tokens : {false, true}) {
    const auto levels = distribution_of(levels_after_waits(admitted, {counts_tokens}));
    if (!levels) return std::nullopt;
    // A preempted request looks as if it were still running, so the highest level may be too high.
    for (const double capacity : {levels->max, levels->percentile(75), levels->percentile(50)}) {
      const RunningLimit limit{counts_tokens, capacity};
      double sum = 0;
      for (size_t place = 0; const double wait : limit.waits(admitted, hold_as_recorded)) {
        const Visit& visit = *admitted[place++];
        sum += std::max({unexplained(visit) - wait, wait - std::max(visit.excess, 0.0), 0.0});
      }
      if (sum >= misfit) continue;
      misfit = sum;
      best = limit;
    }
  }
  return best;
}

}  // namespace

std::optional<PlaceWaits> find_place_waits(std::span<const Visit> visits,
                                           const ByPair& decode_shares) {
  double all_unexplained = 0;
  double all_excess = 0;
  Admitted admitted;
  for (const Visit& visit : visits) {
    all_unexplained += unexplained(visit);
    all_excess += std::max(visit.excess, 0.0);
    admitted.push_back(&visit);
  }
  if (all_unexplained <= 0.15 * all_excess) return std::nullopt;
  std::ranges::stable_sort(admitted, {}, &Visit::first);
  const auto limit = find_limit(admitted, 0.7 * all_unexplained);
  if (!limit) return std::nullopt;

  const size_t kinds = decode_shares.size();
  PlaceWaits found{std::vector<double>(kinds), ByPair(kinds, std::vector<double>(kinds))};
  const std::vector<double> waits = limit->waits(admitted, hold_as_recorded);
  std::vector<double> observed(kinds);
  std::vector<double> modelled(kinds);
  for (size_t place = 0; place < admitted.size(); ++place) {
    const Visit& visit = *admitted[place];
    if (!visit.succeeded()) continue;
    const double wait = std::max(std::min(waits[place], visit.excess), unexplained(visit));
    observed[visit.kind] += wait;
    found.beside_prefills[visit.kind] += wait - unexplained(visit);
    modelled[visit.kind] += waits[place];
  }
  for (uint32_t culprit = 0; culprit < kinds; ++culprit) {
    const std::vector<double> without = limit->waits(admitted, [&](const Visit& visit) {
      const double gain = decode_shares[visit.kind][culprit] * (visit.last - visit.first);
      return visit.kind != culprit ? std::optional(hold_as_recorded(visit) - gain) : std::nullopt;
    });
    for (size_t place = 0; place < admitted.size(); ++place) {
      const Visit& visit = *admitted[place];
      if (!visit.succeeded() || modelled[visit.kind] == 0) continue;
      found.lost_to[visit.kind][culprit] +=
          (waits[place] - without[place]) * observed[visit.kind] / modelled[visit.kind];
    }
  }
  return found;
}

}  // namespace replay
