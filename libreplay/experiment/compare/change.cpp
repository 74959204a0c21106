#include "experiment/compare/change.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "base/units.hpp"

namespace replay {
namespace {

using What = Measure::What;

constexpr auto measure_labels = std::to_array<std::string_view>(
    {"TTFT", "ITL", "Latency", "Cache hits", "Errors", "Steady output tokens/s", "Steady goodput"});

}  // namespace

std::string_view Measure::metric() const { return name_of(what); }

std::string Measure::label() const {
  const std::string_view name = measure_labels.at(static_cast<size_t>(what));
  if (!is_time()) return std::string(name);
  return rank ? fmt::format("{} p{}", name, format_plain(*rank, 6)) : fmt::format("{} mean", name);
}

double Measure::fewest_rows() const {
  const double tail = std::min(rank.value_or(50), 100 - rank.value_or(50));
  return std::max(std::round(200 / std::max(tail, 1e-6)), 10.0);
}

bool Change::may_be_much_worse() const {
  const bool is_open = finding() == Finding::inconclusive || finding() == Finding::unknown;
  return is_open && measure.is_time() && change > (measure.rank.value_or(50) == 50 ? 0.1 : 1.0);
}

Change::Finding Change::finding() const {
  if (!interval) return Finding::unknown;
  const bool higher = interval->low > negligible_change;
  if (!higher && interval->high >= -negligible_change) {
    const double large_change = measure.is_share() ? 0.05 : 0.1;
    return std::max(-interval->low, interval->high) > large_change ? Finding::inconclusive
                                                                   : Finding::unchanged;
  }
  return higher == measure.higher_is_better() ? Finding::improvement : Finding::regression;
}

Change::Finding GroupChanges::finding() const {
  using Finding = Change::Finding;
  const auto has = [&](Finding finding) {
    return std::ranges::count(changes, finding, &Change::finding) > 0;
  };
  if (loses_objective || has(Finding::regression)) return Finding::regression;
  if (gains_objective || has(Finding::improvement)) {
    return std::ranges::any_of(changes, &Change::may_be_much_worse) ? Finding::inconclusive
                                                                    : Finding::improvement;
  }
  const auto has_interval = [](const Change& change) { return change.interval.has_value(); };
  if (pairs < 10 || std::ranges::none_of(changes, has_interval)) return Finding::unknown;
  const auto leaves_doubt = [](const Change& change) {
    return change.finding() == Finding::inconclusive && change.measure.rank.value_or(50) == 50;
  };
  return std::ranges::any_of(changes, leaves_doubt) ? Finding::inconclusive : Finding::unchanged;
}

}  // namespace replay
