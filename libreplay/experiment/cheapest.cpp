#include "experiment/cheapest.hpp"

#include <algorithm>

#include "base/signals.hpp"
#include "experiment/ranking.hpp"

namespace replay {
namespace {

/// Whether a disaggregated setup has more need of another decode worker than of a prefill worker.
bool lacks_decode_workers(const SweepPoint& point) {
  const Summary& summary = point.summary;
  const auto tightest = std::ranges::max_element(summary.slos, {}, [](const SloResult& result) {
    return result.observed.value_or(0) / result.slo.limit;
  });
  const Metric metric = tightest != summary.slos.end() ? tightest->slo.metric : Metric::ttft;
  if (metric == Metric::itl || metric == Metric::longest_stall) return true;
  if (const auto& episodes = summary.causes.episodes;
      summary.causes.tail_missed_objective && !episodes.empty() && episodes.front().bottleneck())
    return episodes.front().bottleneck() == Bottleneck::decode;
  const auto& stages = summary.server.whole.stages;
  return stages && stages->bottleneck() == Bottleneck::decode;
}

/// Searches one kind of layout, with or without pools, in one family.
class SizeSearch {
 public:
  SizeSearch(const SetupFamily& family, const std::vector<Layout>& layouts, bool has_pools,
             SetupOutcome wanted, const MeasurePoint& measure)
      : family_(family),
        layouts_(layouts),
        has_pools_(has_pools),
        wanted_(wanted),
        measure_(measure) {
    for (uint32_t size = has_pools ? 2 : 1; layouts.empty() && size <= most_workers; ++size)
      sizes_.push_back(size);
    for (const Layout layout : layouts) {
      if ((layout.prefill > 0) == has_pools && std::ranges::count(sizes_, layout.workers) == 0)
        sizes_.push_back(layout.workers);
    }
    std::ranges::sort(sizes_);
  }

  struct Found {
    bool passes = false;
    uint32_t gpus = 0;  // Of the smallest size that passes, or else of the largest that was tried.
  };

  /// Starts at the largest size within `most_gpus`. With no such bound it starts at the smallest
  /// size, and doubles it. Nothing if there is no layout of its kind.
  std::optional<Found> run(std::optional<uint32_t> most_gpus) {
    if (sizes_.empty()) return std::nullopt;
    size_t high = 0;
    while (most_gpus && high + 1 < sizes_.size() && gpus_at(high + 1) <= most_gpus) ++high;
    size_t low = 0;  // All sizes before it have failed.
    while (!passes(high)) {
      const bool has_idle_workers = most_in_flight_ <= sizes_[high] / 2.0;
      if (most_gpus || has_idle_workers || high + 1 == sizes_.size() || deferred_signal())
        return Found{false, gpus_at(high)};
      low = high + 1;
      high = std::min((2 * high) + 1, sizes_.size() - 1);
    }
    // A bound from another family is seldom far off, so the steps down begin small.
    for (size_t step = most_gpus ? 1 : sizes_.size(); low < high; step *= 2) {
      const size_t next = std::max(high - std::min(step, high), (low + high) / 2);
      if (passes(next)) {
        high = next;
      } else {
        low = next + 1;
      }
    }
    return Found{true, gpus_at(high)};
  }

 private:
  static constexpr uint32_t most_workers = 1024;

  [[nodiscard]] uint32_t gpus_at(size_t place) const { return family_.gpus_of({sizes_[place]}); }

  /// The layouts of a size, by their number of prefill workers.
  [[nodiscard]] std::vector<Layout> splits_of(uint32_t size) const {
    if (!has_pools_) return {{size}};
    std::vector<Layout> splits;
    for (uint32_t prefill = 1; prefill < size; ++prefill) {
      if (layouts_.empty() || std::ranges::count(layouts_, Layout{size, prefill}) > 0)
        splits.push_back({size, prefill});
    }
    return splits;
  }

  /// Whether some layout of this size passes. Each one that does not tells which pool was short,
  /// and so which way to go.
  bool passes(size_t place) {
    const std::vector<Layout> splits = splits_of(sizes_[place]);
    for (size_t low = 0, high = splits.size(); low < high;) {
      const size_t middle = (low + high - 1) / 2;
      const SweepPoint* point = measure_(family_.place_of(splits[middle]));
      if (point == nullptr) return false;
      if (outcome_of(*point) <= wanted_) return true;
      const auto in_flight = point->summary.overall.figures.distribution(total::concurrency);
      most_in_flight_ = in_flight ? in_flight->max : 0;
      if (lacks_decode_workers(*point)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return false;
  }

  const SetupFamily& family_;
  const std::vector<Layout>& layouts_;
  bool has_pools_;
  SetupOutcome wanted_;
  const MeasurePoint& measure_;
  std::vector<uint32_t> sizes_;
  double most_in_flight_ = 0;  // In the last run that failed.
};

}  // namespace

void search_cheapest(const std::vector<SetupFamily>& families, const std::vector<Layout>& layouts,
                     const MeasurePoint& measure) {
  for (const SetupOutcome wanted : {SetupOutcome::narrowly_met, SetupOutcome::met}) {
    std::optional<uint32_t> best;
    for (const bool has_pools : {false, true}) {
      std::optional<uint32_t> in_vain;  // More GPUs than this did another family no good.
      for (const SetupFamily& family : families) {
        const auto found =
            SizeSearch(family, layouts, has_pools, wanted, measure).run(best ? best : in_vain);
        if (found && found->passes) best = std::min(found->gpus, best.value_or(UINT32_MAX));
        if (found && !in_vain) in_vain = found->gpus;
      }
    }
    if (!best) return;
  }
}

}  // namespace replay
