#include "experiment/compare/change.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/units.hpp"

namespace replay {
namespace {

using What = Measure::What;

constexpr auto measure_names =
    std::to_array<std::string_view>({"ttft", "itl", "e2e", "cache_hit", "errors"});
constexpr auto measure_labels =
    std::to_array<std::string_view>({"TTFT", "ITL", "Latency", "Cache hits", "Errors"});

}  // namespace

std::string_view Measure::metric() const { return measure_names.at(static_cast<size_t>(what)); }

std::string Measure::label() const {
  const std::string_view name = measure_labels.at(static_cast<size_t>(what));
  if (is_share()) return std::string(name);
  return rank ? fmt::format("{} p{}", name, format_plain(*rank, 6)) : fmt::format("{} mean", name);
}

std::optional<What> measure_named(std::string_view metric) {
  const auto* name = std::ranges::find(measure_names, metric);
  if (name == measure_names.end()) return std::nullopt;
  return static_cast<What>(name - measure_names.begin());
}

Change::Finding Change::finding() const {
  if (!interval) return Finding::unknown;
  const bool higher = interval->low > negligible_change;
  if (!higher && interval->high >= -negligible_change) {
    const double large_change = measure.is_share() ? 0.05 : 0.1;
    return std::max(-interval->low, interval->high) > large_change ? Finding::inconclusive
                                                                   : Finding::unchanged;
  }
  return higher == (measure.what == What::cache_hit) ? Finding::improvement : Finding::regression;
}

std::string_view name_of(Change::Finding finding) {
  constexpr auto names = std::to_array<std::string_view>(
      {"unchanged", "regression", "improvement", "unknown", "inconclusive"});
  return names.at(static_cast<size_t>(finding));
}

Change::Finding GroupChanges::finding() const {
  using Finding = Change::Finding;
  for (const Finding finding : {Finding::regression, Finding::improvement}) {
    if (std::ranges::count(changes, finding, &Change::finding) > 0) return finding;
  }
  const auto has_interval = [](const Change& change) { return change.interval.has_value(); };
  if (pairs < 10 || std::ranges::none_of(changes, has_interval)) return Finding::unknown;
  const auto leaves_doubt = [](const Change& change) {
    return change.finding() == Finding::inconclusive && change.measure.rank.value_or(50) == 50;
  };
  return std::ranges::any_of(changes, leaves_doubt) ? Finding::inconclusive : Finding::unchanged;
}

}  // namespace replay
