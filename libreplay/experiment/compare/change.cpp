#include "experiment/compare/change.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "record/slo.hpp"

namespace replay {
namespace {

using What = Measure::What;

constexpr auto measure_labels =
    std::to_array<std::string_view>({"TTFT", "ITL", "Latency", "Cache hits", "Errors"});

}  // namespace

std::string_view Measure::metric() const { return name_of(what); }

std::string Measure::label() const {
  const std::string_view name = measure_labels.at(static_cast<size_t>(what));
  if (is_share()) return std::string(name);
  return rank ? fmt::format("{} p{}", name, format_plain(*rank, 6)) : fmt::format("{} mean", name);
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

Gate parse_gate(std::string_view text) {
  const Objective given = split_objective(text, "[KIND:]METRIC[:pNN]=PERCENT", "ttft:p90=10%");
  const auto what = enum_named<Measure::What>(given.metric);
  if (!what) {
    fail("{} is not a metric; use ttft, itl (or tpot), e2e, cache_hit or errors",
         in_quotes(given.metric));
  }
  const Measure measure{*what, given.rank};
  if (measure.is_share() && measure.rank)
    fail("{} has no percentiles; write it as {}=5%", measure.metric(), measure.metric());
  const auto percent = given.value.ends_with('%')
                           ? to_number(given.value.substr(0, given.value.size() - 1))
                           : std::nullopt;
  if (!percent || *percent < 0)
    fail("{} is not a percentage; write it as 10%", in_quotes(given.value));
  return {given.kind, measure, *percent / 100};
}

bool GateResult::has_failed() const {
  if (!change.interval) return false;
  const bool lower_is_worse = change.measure.what == Measure::What::cache_hit;
  const double surely_worse_by = lower_is_worse ? -change.interval->high : change.interval->low;
  return surely_worse_by > std::min(negligible_change, gate.limit / 2) &&
         std::abs(change.change.value_or(0)) > gate.limit;
}

bool GateResult::is_inconclusive() const {
  if (!change.interval || change.finding() != Change::Finding::inconclusive) return false;
  const bool lower_is_worse = change.measure.what == Measure::What::cache_hit;
  return !has_failed() &&
         (lower_is_worse ? -change.interval->low : change.interval->high) > gate.limit;
}

}  // namespace replay
