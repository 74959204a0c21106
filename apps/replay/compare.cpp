#include <algorithm>
#include <array>
#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "experiment/compare/comparison.hpp"
#include "experiment/results.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/comparison/comparison_report.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

struct CompareArguments {
  std::vector<fs::path> folders;
  std::optional<uint32_t> repeats;
  std::vector<Gate> gates;
  std::optional<fs::path> out;
  bool json = false;
};

std::vector<fs::path> runs_in(const fs::path& folder) {
  if (is_present(folder / run_file::sweep))
    fail(
        "{0} holds a sweep; give it alone if it has two setups, or compare one of its points, "
        "{0}/point-...",
        folder.string());
  const std::vector<fs::path> repeats = repeats_in(folder);
  return repeats.empty() ? std::vector{folder} : repeats;
}

/// The run folders of A, and those of B.
std::array<std::vector<fs::path>, 2> sides_of(const CompareArguments& arguments) {
  const std::vector<fs::path>& folders = arguments.folders;
  const uint32_t each = arguments.repeats.value_or(1);
  std::array<std::vector<fs::path>, 2> sides;
  if (folders.size() == 1 && is_present(folders[0] / run_file::sweep)) {
    sides = sides_in(folders[0], read_experiment(folders[0]).value_or(ExperimentResults()));
  } else if (folders.size() == size_t{2} * each && each > 1) {
    sides[0].assign(folders.begin(), folders.begin() + each);
    sides[1].assign(folders.begin() + each, folders.end());
  } else if (folders.size() == 2) {
    for (const size_t side : {0U, 1U}) sides.at(side) = runs_in(folders[side]);
  } else {
    fail(
        "give two folders, A and B; the folder of a sweep of two setups; or with --repeats N the "
        "N runs of A and then the N of B");
  }
  if (arguments.repeats && (sides[0].size() != each || sides[1].size() != each))
    fail(
        "--repeats: A has {} and B has {}; leave it out, or make them with `replay run --repeats "
        "{}`",
        count_of(sides[0].size(), "run"), sides[1].size(), each);
  return sides;
}

int compare(const CompareArguments& arguments) {
  const auto [of_a, of_b] = sides_of(arguments);
  std::vector<fs::path> folders = of_a;
  folders.insert(folders.end(), of_b.begin(), of_b.end());
  Results results = load_results(folders);
  Sides sides{.took_turns = arguments.folders.size() == 1};
  for (const Result& result : results)
    (sides.a.size() < of_a.size() ? sides.a : sides.b).push_back(&result);
  const Comparison comparison = compare_sides(sides, arguments.gates);
  if (sides.has_repeats()) {
    results = load_results({of_a.front(), of_b.front()});
    if (arguments.folders.size() == 2) {
      const std::vector<std::string> labels = labels_of(arguments.folders);
      for (const size_t side : {0U, 1U}) results[side].label = labels[side];
    }
  }
  Output output{
      .page = comparison_page(results, comparison),
      .json = json_document([&](JsonWriter& json) { write_comparison(json, results, comparison); }),
      .folder = arguments.out,
      .logs_page = false};
  if (const auto& out = arguments.out) {
    prepare_results_folder(arguments.folders, *out);
    output.data = json_document([&](JsonWriter& json) {
      write_report_data(json, results);
      json.key("comparison").object([&] { write_comparison(json, results, comparison); });
    });
  }
  publish(output, arguments.json);
  return comparison.passes_gates() ? exit_valid : exit_invalid;
}

}  // namespace

Command compare_command() {
  const auto arguments = std::make_shared<CompareArguments>();
  const auto add_gate = [&gates = arguments->gates](std::string_view text) {
    gates.push_back(parse_gate(text));
  };
  const Flags flags{
      folders_flag("A, the run to compare against, and B, a run of the same trace. A folder of "
                   "repeats gives intervals across its runs. A sweep of two setups is both",
                   arguments->folders),
      option("--repeats", "N", "The folders are N runs of A, and then N runs of B",
             arguments->repeats, as_count(1, limits::repeats)),
      repeatable({"--fail-on", "[KIND:]METRIC[:pNN]=N%",
                  "Exit 0 if B is shown to be no worse than A by this much, 1 if it is shown to be "
                  "worse, and 2 if the runs cannot tell. METRIC is ttft, itl (or tpot), e2e, "
                  "cache_hit, errors, throughput or goodput. Repeatable",
                  add_gate}),
      option("-o,--out", "DIR", "Write a report of the comparison to this folder", arguments->out,
             parse_text),
      toggle("--json", "Print the result as JSON", arguments->json),
  };
  return {"compare",
          "Say what differed between two runs, and what followed from it",
          {{"Options", flags}},
          "  replay compare runs/before runs/after\n"
          "  replay compare runs/before runs/after --fail-on ttft:p90=10% --out change\n"
          "  replay compare sweeps/old-and-new --fail-on throughput=5%\n",
          [arguments] { return compare(*arguments); }};
}

}  // namespace replay
