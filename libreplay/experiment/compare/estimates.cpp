#include "experiment/compare/estimates.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "math/bootstrap.hpp"
#include "math/student.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

using Kind = std::optional<std::string>;

/// A wait at the cap is the server's doing, and is part of the time. Our own lateness is not.
std::optional<double> value_of(const RunData& run, const Record& record, Measure::What what) {
  using enum Measure::What;
  const Metrics& metrics = record.metrics;
  if (what == errors) return record.failure ? 1 : 0;
  if (what == cache_hit) {
    if (!run.cache_reported || !metrics[Metric::usage_prompt]) return std::nullopt;
    return metrics[Metric::usage_cached].value_or(0);
  }
  if (record.failure) return HUGE_VAL;
  if (what == itl) return metrics[Metric::itl];
  const auto time = metrics[what == ttft ? Metric::ttft : Metric::latency];
  return time ? std::optional(*time + metrics[Metric::concurrency_wait].value_or(0)) : std::nullopt;
}

/// One run's values of one metric.
struct Sample {
  WeightedValues values;
  WeightedValues prompts;

  void add(size_t row, double value, const Record* record = nullptr) {
    values.add(row, value);
    if (record != nullptr) prompts.add(row, record->metrics[Metric::usage_prompt].value_or(0));
  }
  [[nodiscard]] std::optional<double> figure(const Measure& measure, Weights weights) const {
    if (measure.rank) return values.percentile(weights, *measure.rank);
    const bool is_of_tokens = measure.what == Measure::What::cache_hit;
    const double whole = is_of_tokens ? prompts.sum(weights) : values.count(weights);
    return whole > 0 ? std::optional(values.sum(weights) / whole) : std::nullopt;
  }
};

/// Relative to A or, for a share, as a difference.
std::optional<double> change_from(const Measure& measure, std::optional<double> a,
                                  std::optional<double> b) {
  if (!a || !b || (std::isinf(*a) && std::isinf(*b))) return std::nullopt;
  if (measure.is_share()) return *b - *a;
  return *a > 0 ? std::optional((*b / *a) - 1) : std::nullopt;
}

// Times and rates vary in proportion to their size, so their intervals are found on a logarithmic
// scale. On a linear one, a change of 70 times would have an interval that reaches below 0.

double to_scale(const Measure& measure, double change) {
  return measure.is_share() ? change : std::log1p(change);
}

double from_scale(const Measure& measure, double place) {
  return measure.is_share() ? std::clamp(place, -1.0, 1.0) : std::expm1(place);
}

/// The values of both runs on the rows where both have one.
struct PairedSample {
  Sample a, b;
  size_t rows = 0;                         // Whether or not they have one.
  Interval of_pairs{HUGE_VAL, -HUGE_VAL};  // The least and the most that one pair changed.
};

Change bootstrap_change(PairedSample sample, const Measure& measure) {
  sample.a.values.sort();
  sample.b.values.sort();
  const auto change_with = [&](Weights weights) {
    return change_from(measure, sample.a.figure(measure, weights),
                       sample.b.figure(measure, weights));
  };
  const std::vector<int32_t> once(sample.rows, 1);
  Change change{measure, sample.a.figure(measure, once), sample.b.figure(measure, once),
                change_with(once)};
  change.rows = sample.a.values.size();
  // With no real change, 6 pairs all move one way by a chance of under 2%.
  if (!change.change || change.rows < 6) return change;
  if (measure.is_time()) change.least = sample.of_pairs.low;

  BlockBootstrap bootstrap(sample.rows);
  std::vector<double> places;
  for (size_t left = std::clamp<size_t>(10'000'000 / sample.rows, 400, 2000); left > 0; --left) {
    if (const auto found = change_with(bootstrap.resample()))
      places.push_back(to_scale(measure, *found));
  }
  if (places.empty()) return change;
  std::ranges::sort(places);
  const auto tail =
      static_cast<size_t>(static_cast<double>(places.size()) * (1 - comparison_confidence) / 2);
  double low = places[tail];
  double high = places[places.size() - 1 - tail];
  if (const double middle = to_scale(measure, *change.change); std::isfinite(middle)) {
    low = middle + (std::min(low - middle, 0.0) * bootstrap.widening());
    high = middle + (std::max(high - middle, 0.0) * bootstrap.widening());
  }
  change.margin = high > low ? (high - low) / 2 : 0;
  if (static_cast<double>(change.rows) < measure.fewest_rows()) return change;
  change.interval = {from_scale(measure, low), from_scale(measure, high)};
  // No percentile or mean can change by less, or more, than every one of its rows did.
  if (measure.is_time() && sample.of_pairs.low <= sample.of_pairs.high) {
    change.interval = {std::max(change.interval->low, sample.of_pairs.low),
                       std::min(change.interval->high, sample.of_pairs.high)};
  }
  return change;
}

Change change_in_rows(const Result& a, const Result& b, const std::vector<Pair>& pairs,
                      const Measure& measure) {
  // An error counts wherever it happened, and a row with no record has no time to place it by.
  const bool uses_windows =
      measure.what != Measure::What::errors && a.summary.window.counted && b.summary.window.counted;
  const auto is_counted = [&](const Result& result, const Record& record) {
    return !uses_windows || &record == &lost_row() ||
           is_due_within(record, result.summary.window.counted);
  };
  PairedSample sample;
  for (const Pair& pair : pairs) {
    if (!is_counted(a, *pair.a) || !is_counted(b, *pair.b)) continue;
    const size_t row = sample.rows++;
    const auto first = value_of(a.run, *pair.a, measure.what);
    const auto second = value_of(b.run, *pair.b, measure.what);
    if (!first || !second) continue;
    sample.a.add(row, *first, pair.a);
    sample.b.add(row, *second, pair.b);
    const double own =
        change_from(measure, first, second).value_or(*second > *first ? HUGE_VAL : 0);
    sample.of_pairs = {std::min(sample.of_pairs.low, own), std::max(sample.of_pairs.high, own)};
  }
  return bootstrap_change(std::move(sample), measure);
}

std::vector<const Record*> records_of(const RunData& run, const Kind& kind) {
  std::vector<const Record*> records = run.records;
  if (kind)
    std::erase_if(records, [&](const Record* one) { return kind_label(one->kind) != *kind; });
  return records;
}

std::optional<double> rate_within(const RunData& run, Records records, const Measure& measure,
                                  Span span) {
  const Work work = work_within(run, records, span);
  return span.per_second(measure.what == Measure::What::goodput ? work.good_requests
                                                                : work.output_tokens);
}

/// Each window is cut into slices, which stand in for rows. Open loops follow one schedule, so they
/// are held against each other over the time that both windows cover.
Change change_in_rate(const Result& a, const Result& b, const Measure& measure, const Kind& kind) {
  if (!a.summary.window.span || !b.summary.window.span) return {measure};
  Span in_a = *a.summary.window.span;
  Span in_b = *b.summary.window.span;
  if (!a.run.info.load.pacing.is_closed_loop() && !b.run.info.load.pacing.is_closed_loop()) {
    const Nanos shift = b.run.info.start - a.run.info.start;
    in_a = {std::max(in_a.from, in_b.from - shift), std::min(in_a.to, in_b.to - shift)};
    in_b = {in_a.from + shift, in_a.to + shift};
  }
  constexpr int64_t slices = 20;
  const auto slice_of = [&](Span window, int64_t place) {
    const Nanos width = window.length() / slices;
    return Span{window.from + (place * width), window.from + ((place + 1) * width)};
  };
  const auto of_a = records_of(a.run, kind);
  const auto of_b = records_of(b.run, kind);
  PairedSample sample;
  for (int64_t place = 0; place < slices; ++place) {
    const auto first = rate_within(a.run, of_a, measure, slice_of(in_a, place));
    const auto second = rate_within(b.run, of_b, measure, slice_of(in_b, place));
    if (!first || !second) return {measure};
    sample.a.add(sample.rows, *first);
    sample.b.add(sample.rows++, *second);
  }
  return bootstrap_change(std::move(sample), measure);
}

/// The figure of each run, or none at all if a run lacks it. `rows` gains those that they are of.
std::vector<double> figures_in(const Runs& runs, const Measure& measure, const Kind& kind,
                               uint64_t& rows) {
  std::vector<double> figures;
  for (const Result* result : runs) {
    const SteadyWindow& window = result->summary.window;
    const auto records = records_of(result->run, kind);
    std::optional<double> figure;
    if (measure.is_rate()) {
      if (window.span) figure = rate_within(result->run, records, measure, *window.span);
      rows += records.size();
    } else {
      Sample sample;
      for (const Record* record : records) {
        const auto value = value_of(result->run, *record, measure.what);
        if (value &&
            (measure.what == Measure::What::errors || is_due_within(*record, window.counted)))
          sample.add(sample.values.size(), *value, record);
      }
      sample.values.sort();
      rows += sample.values.size();
      figure = sample.figure(measure, std::vector<int32_t>(sample.values.size(), 1));
    }
    if (!figure) return {};
    figures.push_back(*figure);
  }
  return figures;
}

/// Half the interval's width, on the measure's scale, from the variance of both sides together.
std::optional<double> pooled_margin(const Measure& measure, const std::vector<double>& a,
                                    const std::vector<double>& b) {
  const auto estimate = [&](const std::vector<double>& figures) {
    Estimate found = estimate_mean(figures, comparison_confidence).value_or(Estimate());
    if (!measure.is_share() && found.mean > 0) found.deviation /= found.mean;
    return found;
  };
  return margin_of_difference(estimate(a), estimate(b), comparison_confidence);
}

/// The same from the changes within the rounds, in which a drift of the machine cancels out.
std::optional<double> margin_by_rounds(const Measure& measure, const std::vector<double>& a,
                                       const std::vector<double>& b) {
  std::vector<double> places;
  for (size_t round = 0; round < a.size() && a.size() == b.size(); ++round) {
    places.push_back(
        to_scale(measure, change_from(measure, a[round], b[round]).value_or(HUGE_VAL)));
    if (std::isinf(places.back())) return std::nullopt;
  }
  return estimate_mean(places, comparison_confidence).value_or(Estimate()).margin();
}

Change change_across(const Sides& sides, const Measure& measure, const Kind& kind) {
  uint64_t rows_of_a = 0;
  uint64_t rows_of_b = 0;
  const std::vector<double> a = figures_in(sides.a, measure, kind, rows_of_a);
  const std::vector<double> b = figures_in(sides.b, measure, kind, rows_of_b);
  const auto mean = [](const std::vector<double>& figures) {
    const double sum = std::accumulate(figures.begin(), figures.end(), 0.0);
    return figures.empty() ? std::nullopt
                           : std::optional(sum / static_cast<double>(figures.size()));
  };
  Change change{measure, mean(a), mean(b), change_from(measure, mean(a), mean(b))};
  change.rows = std::min(rows_of_a, rows_of_b);
  if (!change.change || std::isinf(change.a.value_or(0))) return change;
  if (std::isinf(*change.change)) {
    change.margin = HUGE_VAL;
    change.interval = {std::isinf(std::ranges::min(b)) ? HUGE_VAL : -1, HUGE_VAL};
    return change;
  }
  change.margin = pooled_margin(measure, a, b);
  if (const auto by_rounds = sides.took_turns ? margin_by_rounds(measure, a, b) : std::nullopt)
    change.margin = std::min(*by_rounds, change.margin.value_or(HUGE_VAL));
  if (!change.margin || static_cast<double>(change.rows) < measure.fewest_rows()) return change;
  const double middle = to_scale(measure, *change.change);
  change.interval = {from_scale(measure, middle - *change.margin),
                     from_scale(measure, middle + *change.margin)};
  return change;
}

}  // namespace

Change estimate_change(const Sides& sides, const std::vector<Pair>& pairs, const Measure& measure,
                       const Kind& kind) {
  if (sides.has_repeats()) return change_across(sides, measure, kind);
  const Result& a = *sides.a.front();
  const Result& b = *sides.b.front();
  return measure.is_rate() ? change_in_rate(a, b, measure, kind)
                           : change_in_rows(a, b, pairs, measure);
}

}  // namespace replay
