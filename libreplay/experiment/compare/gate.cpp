#include "experiment/compare/gate.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "record/slo.hpp"

namespace replay {

Gate parse_gate(std::string_view text) {
  const Objective given = split_objective(text, "[KIND:]METRIC[:pNN]=PERCENT", "ttft:p90=10%");
  const auto what = measure_named(given.metric);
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
