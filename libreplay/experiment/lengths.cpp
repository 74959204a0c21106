#include "experiment/lengths.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/units.hpp"
#include "math/student.hpp"

namespace replay {

namespace {

/// The seconds after which a point would reach the limits on rows and tokens.
double affordable_seconds(const SweepPoint& point) {
  // A loop's rows are known only from its run, and those of a run that stopped early from its plan.
  const Figures& figures = point.summary.overall.figures;
  const OfferedLoad load = point.info.load.pacing.is_closed_loop()
                               ? OfferedLoad{.requests = figures.scalar(total::request_rate),
                                             .output_tokens = figures.scalar(total::output_rate)}
                               : offered_load(point.info.plan.selected);
  return std::min(
      ratio(Thresholds::most_rows, load.requests.value_or(0)).value_or(HUGE_VAL),
      ratio(Thresholds::most_output_tokens, load.output_tokens.value_or(0)).value_or(HUGE_VAL));
}

}  // namespace

Nanos round_length(Nanos length) {
  Nanos step = 1s;
  while (length > 100 * step && step < longest_time / 1000) step *= 10;
  return std::min(length, longest_time) / step * step + step;
}

std::string how_to_lengthen(const RunInfo& info, Nanos needed) {
  const Pacing& pacing = info.load.pacing;
  if (needed == 0ns) return "give it more rows";
  std::string text = fmt::format("it needs about --duration {}s", needed / 1s);
  if (pacing.timing == Timing::timestamps) {
    if (info.plan.selected.cut) return text + " and, if the trace is shorter, --laps";
    return text + ", so give a longer trace, or play this one several times with --laps";
  }
  if (pacing.max_rows || pacing.max_conversations) text += ", with no limit on the rows";
  return pacing.loop ? text : text + ", and --loop";
}

double variance_of_work(const RunData& run) {
  const auto variance = [&](uint32_t Record::* length) {
    std::vector<double> lengths;
    lengths.reserve(run.records.size());
    for (const Record* record : run.records) lengths.push_back(record->*length);
    const Distribution all = distribution_of(std::move(lengths)).value_or(Distribution());
    return std::pow(ratio(all.deviation, all.mean).value_or(0), 2);
  };
  // Which of the two limits the server is not known. A few giants must not ask for endless runs.
  const double of_lengths =
      std::min(std::max(variance(&Record::input_length), variance(&Record::output_length)), 1.0);
  const Pacing& pacing = run.info.load.pacing;
  return of_lengths + (pacing.rate && pacing.arrivals == Arrivals::poisson ? 1 : 0);
}

const Slo* objective_held_by_chance(const Result& result) {
  const Records records = result.run.records;
  for (const SloResult& found : result.summary.slos) {
    if (!found.slo.rank || records.empty()) continue;
    std::vector<double> misses(20);
    for (size_t row = 0; row < records.size(); ++row) {
      if (is_due_within(*records[row], found.counted) && server_missed(found.slo, *records[row]))
        ++misses[row * misses.size() / records.size()];
    }
    const Estimate each = estimate_mean(misses, repeat_confidence).value_or(Estimate());
    const double allowed = static_cast<double>(found.rows) * (1 - (*found.slo.rank / 100));
    if ((each.mean + each.standard_error()) * static_cast<double>(misses.size()) > allowed)
      return &found.slo;
  }
  return nullptr;
}

Nanos length_against_chance(const SweepPoint& point, const std::optional<Search>& search) {
  const auto rate = point.info.load.pacing.rate;
  if (!search || (!rate && !point.info.simulation)) return 0ns;
  const double strictness = Search().precision / std::max(search->precision, 0.025);
  if (!rate) {  // A trace at its own times is no sample, but for a part of a copy.
    const Selection& planned = point.info.plan.selected;
    const auto rows = static_cast<double>(std::max<uint64_t>(planned.rows, 1));
    return scaled(planned.length(),
                  std::min(Thresholds::simulated_trace_rows * strictness / rows, 1e3));
  }
  double conversations = Thresholds::live_sample;
  if (point.info.simulation && !search->is_rough) {
    conversations = Thresholds::simulated_sample;
    for (const Slo& slo : point.info.rules.slos) {
      const double tail = std::max(1 - (slo.rank.value_or(0) / 100), 0.01);
      conversations = std::max(conversations, Thresholds::simulated_tail / tail);
    }
  }
  // Those are for Poisson arrivals. Less variance helps less than in proportion, as the rare long
  // queues that decide an objective remain.
  const double each = std::sqrt(point.variance) * strictness * strictness / *rate;
  // With very long replies a simulation settles for fewer, to stay within the limits of a point.
  const double seconds = std::clamp(affordable_seconds(point) / 1.5, Thresholds::live_sample * each,
                                    conversations * each);
  return from_ms(std::min(1000 * seconds, to_ms(longest_time)));
}

Nanos length_for_exact_throughput(const SweepPoint& point) {
  const Summary& summary = point.summary;
  const auto requests = summary.steady.overall.figures.scalar(total::request_rate);
  const auto latency = summary.overall.figures.distribution(naming(Metric::latency));
  if (!latency || requests.value_or(0) == 0) return 0ns;
  const Distribution gaps =
      summary.overall.figures.distribution(chunk_gaps).value_or(Distribution());
  const double decoding = gaps.percentile(10) * static_cast<double>(gaps.count);
  const double other_share = std::max(1 - ratio(decoding, latency->sum).value_or(0), 0.0);
  const double rows = point.variance * std::pow(other_share / Thresholds::throughput_deviation, 2);
  if (rows <= static_cast<double>(summary.rows.selected - summary.rows_outside)) return 0ns;
  const Nanos length =
      point.summary.window.settling + from_ms(1000 * std::min(1.2 * rows / *requests, 1e9));
  return round_length(length);
}

bool is_affordable(const SweepPoint& point) {
  return to_seconds(point.needed) <= affordable_seconds(point) &&
         (point.info.simulation || point.needed <= Thresholds::longest_live_point);
}

}  // namespace replay
