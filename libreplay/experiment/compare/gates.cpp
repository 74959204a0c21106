#include "experiment/compare/gates.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "experiment/compare/differences.hpp"
#include "record/slo.hpp"

namespace replay {
namespace {

/// The first check that a run of this side failed, of those that `counts`.
std::optional<std::string> unsoundness_of(const Runs& runs, std::string_view side,
                                          const auto& counts) {
  for (const Result* result : runs) {
    for (const Check& check : result->summary.verdict.checks) {
      if (check.passed || check.id == CheckId::slo || !counts(*result, check.id)) continue;
      return fmt::format("{}{} is not sound: {}; run it again",
                         runs.size() > 1 ? result->label + " of " : "", side, check.detail);
    }
  }
  return std::nullopt;
}

bool is_any_check(const Result& /*result*/, CheckId /*id*/) { return true; }

/// A server that loses requests can be shown to be worse by that, but not one that we fell behind
/// or did not wait for.
bool is_our_failure(const Result& result, CheckId id) {
  return id == CheckId::lateness || id == CheckId::client ||
         (id == CheckId::complete && was_abandoned(result));
}

/// What keeps B from passing, though it could still be shown to fail.
std::optional<std::string> objection_to_pass(const Gate& gate, const Sides& sides) {
  if (auto unsound = unsoundness_of(sides.b, "B", is_any_check)) return unsound;
  const RunData& a = sides.a.front()->run;
  const RunData& b = sides.b.front()->run;
  if (const auto difference = difference_in_weight(a, b))
    return fmt::format("{} differs between the runs; give both the same load", *difference);
  if (gate.measure.what == Measure::What::itl && (a.itl_is_in_doubt() || b.itl_is_in_doubt()))
    return "the ITL of too many replies is unknown; see the warning";
  return std::nullopt;
}

/// Runs with no errors have an interval of no width. But a limit on errors says nothing unless
/// there are so many rows that one failure would be within it.
double fewest_rows(const Gate& gate) {
  const bool needs_resolution = gate.measure.what == Measure::What::errors && gate.limit > 0;
  return std::max(gate.measure.fewest_rows(), needs_resolution ? std::round(1 / gate.limit) : 0);
}

/// Two digits, rounded up.
uint64_t rough_count(double count) {
  const double step = std::pow(10, std::max(std::floor(std::log10(count)) - 1, 0.0));
  return static_cast<uint64_t>(std::min(std::ceil(count / step) * step, 1e15));
}

/// By how much the runs must grow for their interval to clear the limit. The interval shrinks with
/// the square root of that.
double growth_needed(const Gate& gate, const Change& change, Interval worse_by, bool has_repeats) {
  // One half-width for the interval, one for where its middle may fall, and one because the noise
  // is itself an estimate. The interval of a few repeats allows for much of that already.
  const double half_widths = has_repeats ? 1.5 : 3;
  const double middle = change.change.value_or(0) * (change.measure.higher_is_better() ? -1 : 1);
  const double room =
      std::max(worse_by.low <= 0 ? gate.limit : 0, middle < 0 ? 0 : std::abs(gate.limit - middle));
  const double half_width = std::min(change.margin.value_or(0), 1.0);
  return std::pow(half_widths * half_width / std::max(room, gate.limit / 4), 2);
}

void say_what_would_tell(const Sides& sides, Interval worse_by, GateResult& result) {
  const Change& change = result.change;
  const Measure& measure = change.measure;
  if (measure.is_time() &&
      (std::isinf(change.a.value_or(0)) || std::isinf(change.margin.value_or(0)))) {
    result.reason = fmt::format(
        "requests that did not succeed are infinitely slow, and {} has enough of them to {}; gate "
        "a lower percentile, and errors",
        std::isinf(change.a.value_or(0)) ? "A" : "B",
        measure.rank ? "reach this percentile" : "make the mean so");
    return;
  }
  if (!change.change) {
    result.reason = measure.is_rate() ? "a run has no steady window, or no such rate in it; see "
                                        "its report, and run longer"
                                      : "one of the runs does not have this figure";
    return;
  }
  if (result.gate.limit == 0) {
    result.reason = "noise can always hide a change of over 0%; give it some room";
    return;
  }
  const double growth = std::max(
      {growth_needed(result.gate, change, worse_by, sides.has_repeats()), 1.5,
       measure.is_rate() ? 0 : 1.5 * fewest_rows(result.gate) / static_cast<double>(change.rows)});
  result.reason = change.interval && static_cast<double>(change.rows) >= fewest_rows(result.gate)
                      ? "the noise could hide a change beyond the limit"
                      : "too few rows have this figure in both runs";
  if (sides.has_repeats()) {
    const auto runs = static_cast<double>(std::max(sides.a.size(), sides.b.size()));
    result.repeats_needed = rough_count(runs * growth);
    result.reason += fmt::format("; about {} repeats of each would tell, or longer runs",
                                 format_count(*result.repeats_needed));
    return;
  }
  const auto rows = static_cast<double>(sides.a.front()->summary.rows.selected);
  result.rows_needed = rough_count(rows * growth);
  result.reason += fmt::format("; runs of about {} rows would tell, which is {} times as long",
                               format_count(*result.rows_needed), format_number(growth));
  if (sides.a.front()->run.info.load.pacing.seed != sides.b.front()->run.info.load.pacing.seed)
    result.reason += "; far fewer may if both have one schedule, by `replay run --schedule-seed N`";
}

}  // namespace

std::string Gate::label() const { return (kind ? *kind + ": " : "") + measure.label(); }

Gate parse_gate(std::string_view text) {
  const Objective given = split_objective(text, "[KIND:]METRIC[:pNN]=PERCENT", "ttft:p90=10%");
  const auto what = enum_named<Measure::What>(given.metric);
  if (!what) {
    fail(
        "{} is not a metric; use ttft, itl (or tpot), e2e, cache_hit, errors, throughput or "
        "goodput",
        in_quotes(given.metric));
  }
  const Measure measure{*what, given.rank};
  if (!measure.is_time() && measure.rank)
    fail("{} has no percentiles; write it as {}=5%", measure.metric(), measure.metric());
  const auto percent = given.value.ends_with('%')
                           ? to_number(given.value.substr(0, given.value.size() - 1))
                           : std::nullopt;
  if (!percent || *percent < 0)
    fail("{} is not a percentage; write it as 10%", in_quotes(given.value));
  return {given.kind, measure, *percent / 100};
}

GateResult judge_gate(const Gate& gate, const Change& change, const Sides& sides) {
  GateResult result{gate, change};
  auto refusal = unsoundness_of(sides.a, "A", is_any_check);
  if (!refusal) refusal = unsoundness_of(sides.b, "B", is_our_failure);
  if (refusal) {
    result.reason = *refusal;
    return result;
  }
  Interval worse_by = change.interval.value_or(Interval{-HUGE_VAL, HUGE_VAL});
  if (gate.measure.higher_is_better()) worse_by = {-worse_by.high, -worse_by.low};
  const double limit = gate.limit + 1e-9;
  // A few pairs need not include the tail, so they speak for it only if all took twice as long.
  const bool is_tail = gate.measure.rank > 50.0;
  if (worse_by.low > limit || change.least > std::max(limit, is_tail ? 1.0 : 0.0)) {
    result.passed = false;
  } else if (const auto objection = objection_to_pass(gate, sides)) {
    result.reason = *objection;
  } else if (worse_by.high <= limit && std::isfinite(change.a.value_or(0)) &&
             static_cast<double>(change.rows) >= fewest_rows(gate)) {
    result.passed = true;
  } else {
    say_what_would_tell(sides, worse_by, result);
  }
  return result;
}

}  // namespace replay
