#include "results/repeats.hpp"

#include <fmt/format.h>

namespace replay {

RepeatedFigures across_runs(const std::vector<const Figures*>& runs, double confidence) {
  std::map<std::string, std::pair<std::string_view, std::vector<double>>> values;
  for (const Figures* run : runs) {
    for (const Figure& figure : run->all) {
      const auto add = [&](std::string_view statistic, double value) {
        auto& [unit, list] = values[fmt::format("{}_{}", figure.name.tag, statistic)];
        unit = figure.name.unit;
        list.push_back(value);
      };
      const auto* spread = std::get_if<Distribution>(&figure.value);
      add("avg", spread != nullptr ? spread->mean : std::get<double>(figure.value));
      if (spread == nullptr) continue;
      add("min", spread->min);
      add("max", spread->max);
      add("std", spread->deviation);
      if (spread->count > 0) add("sum", spread->sum);
      for (const int rank : percentile_ranks)
        add(fmt::format("p{}", rank), spread->percentile(rank));
    }
  }
  RepeatedFigures figures;
  for (const auto& [key, found] : values)
    figures[key] = {estimate_mean(found.second, confidence).value_or(Estimate()), found.first};
  return figures;
}

std::string key_of(const Naming& name) { return fmt::format("{}_avg", name.tag); }

std::string key_of(Metric metric, int rank) {
  return fmt::format("{}_p{}", naming(metric).tag, rank);
}

}  // namespace replay
