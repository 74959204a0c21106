#include "report/experiment/setups_charts.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "experiment/layout.hpp"
#include "report/experiment/kinds_report.hpp"
#include "report/experiment/setups_answer.hpp"
#include "report/experiment/sweep_report.hpp"

namespace replay {
namespace {

/// The label that a chart has on its x axis: the workers, or else the first whose values are
/// numbers.
std::optional<std::string> numeric_axis(const Ranking& ranking) {
  for (const Label& label : ranking.candidates.front().sweep->labels) {
    if (label.setting == "workers") return label.setting;
  }
  const Setup& labels = ranking.candidates.front().sweep->labels;
  for (size_t i = 0; i < labels.size(); ++i) {
    const auto is_number = [&](const Candidate& one) {
      return to_number(one.sweep->labels.at(i).value).has_value();
    };
    if (std::ranges::all_of(ranking.candidates, is_number)) return labels[i].setting;
  }
  return std::nullopt;
}

/// At the highest load, with a line for each combination of the other labels.
Chart against_axis(const Ranking& ranking, Chart chart, const auto& value_of) {
  const auto axis = numeric_axis(ranking);
  if (!axis) return chart;
  chart.axis = Axis::number;
  chart.x_label = *axis;
  std::map<Setup, std::vector<Point>> lines;
  for (const Candidate& candidate : ranking.candidates) {
    if (candidate.load != *ranking.loads.rbegin()) continue;
    Setup others = candidate.sweep->labels;
    const auto own = std::ranges::find(others, *axis, &Label::setting);
    const Layout layout = *axis == "workers" ? parse_layout(own->value) : Layout();
    const double x = *axis == "workers" ? layout.workers : to_number(own->value).value_or(0);
    others.erase(own);
    if (layout.prefill > 0) others.push_back({"prefill-workers", std::to_string(layout.prefill)});
    const bool missed = candidate.outcome == SetupOutcome::missed;
    if (candidate.point->measures_load())
      lines[others].push_back(
          {x, value_of(candidate), missed ? Point::Sign::failed : Point::Sign::none});
  }
  for (auto& [others, points] : lines) {
    std::ranges::sort(points, {}, &Point::x);
    const std::string name = others.empty() ? "all requests" : describe_labels(others);
    if (points.size() > 1) chart.add({name, std::move(points), chart.lines.size()});
  }
  return chart;
}

std::optional<double> observed_of(const Candidate& candidate, const Slo& slo) {
  const std::vector<SloResult>& results = candidate.point->summary.slos;
  const auto result = std::ranges::find(results, slo, &SloResult::slo);
  if (result == results.end() || std::isinf(result->observed.value_or(0))) return std::nullopt;
  return result->observed;
}

/// A line for the setups without pools and one for those with. At each size it has the setup that
/// is best by this objective, of those that meet all objectives if any does.
Chart against_cost(const Ranking& ranking, Chart chart, const Slo& slo) {
  chart.axis = Axis::number;
  chart.x_label = ranking.info.gpu_price ? "$ a million output tokens" : "GPUs";
  for (const bool has_pools : {false, true}) {
    std::map<uint32_t, const Candidate*> best;
    const auto rank = [&](const Candidate& one) {
      return std::pair(!one.meets_objectives(), observed_of(one, slo));
    };
    for (const Candidate& one : ranking.candidates) {
      // An overloaded setup makes fewer tokens, so its cost of a token says nothing.
      if (one.load != *ranking.loads.rbegin() || one.is_disaggregated() != has_pools ||
          !one.point->measures_load() ||
          !(observed_of(one, slo) <= chart.ceiling && observed_of(one, slo)))
        continue;
      const Candidate*& known = best[one.gpus.value_or(0)];
      if (known == nullptr || rank(one) < rank(*known)) known = &one;
    }
    std::multimap<double, const Candidate*> by_cost;
    for (const auto& [gpus, one] : best)
      by_cost.emplace(one->cost ? one->cost->of_output : gpus, one);
    Line line{
        has_pools ? "prefill and decode pools" : "workers that do both", {}, chart.lines.size()};
    for (const auto& [x, one] : by_cost) {
      const serving::Deployment& deployment = one->point->info.simulation.value().deployment;
      line.points.push_back({x, observed_of(*one, slo),
                             one->meets_objectives() ? Point::Sign::none : Point::Sign::failed});
      line.labels.push_back(Layout{deployment.workers, deployment.prefill_workers}.text());
    }
    chart.add(std::move(line));
  }
  return chart;
}

}  // namespace

Charts objective_charts(const Ranking& ranking) {
  Charts charts;
  const bool has_costs = ranking.candidates.front().gpus && counts_workers(ranking);
  for (const Slo& slo : objectives_of(ranking)) {
    Chart chart{.title = capitalized(slo.subject()) + (has_costs ? " against cost" : ""),
                .unit = "ms",
                .y_marks = {{slo.limit, "limit " + format_ms(slo.limit), true}},
                .ceiling = 3 * slo.limit};
    const auto observed = [&](const Candidate& one) { return observed_of(one, slo); };
    charts.push_back(has_costs ? against_cost(ranking, chart, slo)
                               : against_axis(ranking, chart, observed));
  }
  return charts;
}

Section axis_section(const Ranking& ranking) {
  Section section{"Against " + numeric_axis(ranking).value_or("")};
  section.add(
      Charts{against_axis(ranking, {.title = "Capacity", .unit = "x"},
                          [&](const Candidate& one) { return capacity_of(ranking, one); }),
             against_axis(
                 ranking, {.title = "Requests that met their objectives", .unit = "%"},
                 [](const Candidate& one) { return in_percent(one.point->summary.good_share()); }),
             against_axis(ranking, {.title = "Prompt cache hits", .unit = "%", .in_markdown = true},
                          [](const Candidate& one) {
                            return in_percent(one.point->summary.overall.cache.reported);
                          })});
  return section;
}

}  // namespace replay
