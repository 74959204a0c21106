#include "results/result.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

void replace_slos(RunData& run, const std::vector<Slo>& slos) {
  if (!run.info.has_times())
    fail("--slo: the run is a simulation with no latencies to judge; leave it out");
  Selection& selected = run.selected;
  if (selected.kinds.empty()) {
    std::map<std::string, uint64_t> recorded;
    for (const Record* record : run.records) ++recorded[kind_label(record->kind)];
    for (const auto& [kind, rows] : recorded) selected.kinds.push_back({kind, rows});
  }
  check_slos(slos, selected, run.info.load.body.stream);
  run.info.rules.slos = slos;
}

}  // namespace

std::vector<std::string> labels_of(const std::vector<fs::path>& folders) {
  std::vector<fs::path> rests(folders.size());
  std::ranges::transform(folders, rests.begin(), [](const fs::path& folder) {
    return (fs::absolute(folder) / "").lexically_normal().parent_path();
  });
  const size_t distinct = std::set(rests.begin(), rests.end()).size();
  std::vector<std::string> labels(folders.size());
  do {
    const bool all_alike = distinct > 1 && std::ranges::all_of(rests, [&](const fs::path& rest) {
                             return rest.filename() == rests.front().filename();
                           });
    for (size_t i = 0; i < labels.size(); ++i) {
      if (!all_alike)
        labels[i] = rests[i].filename().string() + (labels[i].empty() ? "" : "/") + labels[i];
      rests[i] = rests[i].parent_path();
    }
  } while (std::set(labels.begin(), labels.end()).size() < distinct);
  for (std::string& label : labels) label = printable(label, 120);
  return labels;
}

Results load_results(const std::vector<fs::path>& folders, const std::vector<Slo>& slos,
                     std::optional<uint32_t> gpus) {
  Results results;
  const std::vector<std::string> labels = labels_of(folders);
  for (size_t i = 0; i < folders.size(); ++i) {
    RunData run = load_run(folders[i]);
    if (!slos.empty()) replace_slos(run, slos);
    if (gpus) run.info.gpus = gpus;
    results.emplace_back(std::move(run), labels[i]);
  }
  // A run's own label takes the place of its folder's name, unless another run has the same.
  std::map<std::string, size_t> uses;
  for (const Result& result : results) ++uses[result.run.info.label];
  for (Result& result : results) {
    const std::string& own = result.run.info.label;
    if (!own.empty() && uses[own] == 1 && std::ranges::count(labels, own) == 0) result.label = own;
  }
  return results;
}

}  // namespace replay
