#include "results/repeats.hpp"

#include <fmt/format.h>

#include "base/limits.hpp"
#include "record/folder.hpp"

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

fs::path folder_of_repeat(const fs::path& parent, uint32_t number) {
  return parent / fmt::format("run-{}", number);
}

void set_aside_repeats(const fs::path& folder) {
  std::vector<fs::path> earlier{folder / "profile_runs", folder / "aggregate",
                                folder / "sweep_aggregate"};
  for (uint32_t number = 1; number <= limits::repeats; ++number)
    earlier.push_back(folder_of_repeat(folder, number));
  std::erase_if(earlier, [](const fs::path& path) { return !is_folder(path); });
  set_aside(folder, earlier);
}

std::vector<fs::path> repeats_in(const fs::path& folder) {
  std::vector<fs::path> runs;
  if (is_present(folder / run_file::records)) return runs;
  for (uint32_t number = 1; number <= limits::repeats; ++number) {
    for (const fs::path& run :
         {folder_of_repeat(folder, number), folder / fmt::format("profile_runs/run_{:04}", number),
          folder / fmt::format("profile_runs/trial_{:04}", number)}) {
      if (is_present(run / run_file::records)) runs.push_back(run);
    }
  }
  return runs;
}

}  // namespace replay
