#include "report/experiment/sweep_charts.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "experiment/kind_changes.hpp"
#include "report/run_page.hpp"

namespace replay {
namespace {

Point::Sign sign_at(const SweepPoint& point) {
  if (point.finding != PointFinding::failed) return Point::Sign::none;
  return point.stopped_early ? Point::Sign::stopped : Point::Sign::failed;
}

/// "" stands for all requests.
std::set<std::string> kinds_in(const Sweep& sweep) {
  std::set<std::string> kinds{""};
  for (const SweepPoint& point : sweep.points) {
    for (const Group& group : point.summary.kinds) {
      if (kinds.size() < 7) kinds.insert(group.name);
    }
  }
  return kinds;
}

/// A line for each of `kinds`. A point that says nothing of its load is in none.
Chart against_load(const Sweep& sweep, std::string title, std::string unit,
                   const std::set<std::string>& kinds, const auto& value_of) {
  constexpr auto x_labels =
      std::to_array<const char*>({"speed", "copies of the trace", "conversations a second",
                                  "offered req/s", "concurrency", "lanes"});
  Chart chart{std::move(title), std::move(unit), Axis::number,
              x_labels.at(static_cast<size_t>(sweep.axis))};
  if (sweep.knee() != nullptr && sweep.beyond_knee() != nullptr && !sweep.is_plain_curve())
    chart.x_marks = {{sweep.knee()->place.load, "knee"}};
  size_t colour = 0;
  for (const std::string& kind : kinds) {
    Line line{kind.empty() ? "all requests" : kind, {}, colour++};
    Line low{"95% interval", {}, line.colour, true};
    Line high{"", {}, line.colour, true};
    for (const SweepPoint& point : sweep.points) {
      if (!point.measures_load()) continue;
      const auto estimate = estimate_at(point, kind, value_of);
      line.points.push_back(
          {point.place.load, estimate ? std::optional(estimate->mean) : std::nullopt,
           kind.empty() || kinds.size() <= 2 ? sign_at(point) : Point::Sign::none});
      const auto margin = estimate ? estimate->margin() : std::nullopt;
      if (!margin || !kind.empty()) continue;
      low.points.push_back({point.place.load, std::max(estimate->mean - *margin, 0.0)});
      high.points.push_back({point.place.load, estimate->mean + *margin});
    }
    for (Line* one : {&line, &low, &high}) chart.add(std::move(*one));
  }
  return chart;
}

/// With objectives on the metric it has their percentile, and only the kinds that they name.
Chart latency_against_load(const Sweep& sweep, std::string_view name, Metric metric, Metric drawn) {
  const std::vector<Slo>& slos = sweep.setup().rules.slos;
  const Slo* leading = leading_objective(slos, metric);
  const double rank = leading != nullptr ? leading->rank.value_or(99) : 90;
  std::set<std::string> kinds = kinds_in(sweep);
  if (leading != nullptr) {
    std::erase_if(kinds, [&](const std::string& kind) {
      return !kind.empty() && std::ranges::count(slos, std::optional(kind), &Slo::kind) == 0;
    });
  }
  const auto value_of = [&](const Summary& summary, const Group& group) -> std::optional<double> {
    if (std::ranges::count(percentile_ranks, rank) > 0)
      return group.figures.percentile(drawn, static_cast<int>(rank));
    // Only the objective itself has a percentile such as p99.9.
    const auto result = std::ranges::find(summary.slos, *leading, &SloResult::slo);
    if (result == summary.slos.end() || group.name != leading->kind.value_or(""))
      return std::nullopt;
    const auto times = group.figures.distribution(naming(drawn));
    return times && result->observed ? std::min(*result->observed, times->max) : result->observed;
  };
  Chart chart = against_load(sweep, fmt::format("{} p{}", name, format_plain(rank, 6)), "ms", kinds,
                             value_of);
  chart.y_marks = limits_on(slos, metric);
  if (leading != nullptr) chart.ceiling = 3 * std::ranges::max(chart.y_marks, {}, &Mark::at).at;
  chart.in_markdown = leading != nullptr || metric == Metric::ttft;
  return chart;
}

}  // namespace

Charts charts_against_load(const Sweep& sweep) {
  const auto rate = [&](const char* title, const char* unit, const Naming& name) {
    return against_load(
        sweep, title, unit, kinds_in(sweep),
        [&](const Summary& /*summary*/, const Group& group) { return group.figures.scalar(name); });
  };
  Charts charts{latency_against_load(sweep, "TTFT", Metric::ttft, Metric::ttft_from_ready),
                rate("Goodput", "req/s", total::goodput),
                latency_against_load(sweep, "ITL", Metric::itl, Metric::itl),
                latency_against_load(sweep, "Latency", Metric::latency, Metric::latency_from_ready),
                rate("Output", "tok/s", total::output_rate),
                rate("Prompt cache hits", "%", total::cache_read)};
  charts[1].in_markdown = true;
  if (leading_objective(sweep.setup().rules.slos, Metric::longest_stall) != nullptr)
    charts.push_back(
        latency_against_load(sweep, "Longest stall", Metric::longest_stall, Metric::longest_stall));
  std::erase_if(charts, [](const Chart& chart) { return chart.lines.empty(); });
  std::ranges::stable_partition(charts, [](const Chart& chart) { return !chart.y_marks.empty(); });
  return charts;
}

}  // namespace replay
