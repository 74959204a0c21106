#include <algorithm>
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
    fail("{0} holds a sweep; compare one of its points, {0}/point-...", folder.string());
  const std::vector<fs::path> repeats = repeats_in(folder);
  return repeats.empty() ? std::vector{folder} : repeats;
}

/// The run folders of A, and those of B.
std::pair<std::vector<fs::path>, std::vector<fs::path>> sides_of(
    const CompareArguments& arguments) {
  const std::vector<fs::path>& folders = arguments.folders;
  const uint32_t each = arguments.repeats.value_or(1);
  if (folders.size() == size_t{2} * each && each > 1)
    return {{folders.begin(), folders.begin() + each}, {folders.begin() + each, folders.end()}};
  if (folders.size() != 2)
    fail("give two folders, A and B, or with --repeats N the N runs of A and then the N of B");
  const std::pair sides(runs_in(folders[0]), runs_in(folders[1]));
  if (arguments.repeats && (sides.first.size() != each || sides.second.size() != each))
    fail(
        "--repeats: A has {} and B has {}; leave it out, or make them with `replay run --repeats "
        "{}`",
        count_of(sides.first.size(), "run"), sides.second.size(), each);
  return sides;
}

int compare(const CompareArguments& arguments) {
  auto [folders, of_b] = sides_of(arguments);
  const size_t runs_of_a = folders.size();
  folders.insert(folders.end(), of_b.begin(), of_b.end());
  Results results = load_results(folders);
  const Comparison comparison = folders.size() == 2
                                    ? compare_runs(results[0], results[1], arguments.gates)
                                    : compare_repeats(results, runs_of_a, arguments.gates);
  if (folders.size() > 2) {
    results = load_results({folders.front(), of_b.front()});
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
                   "repeats gives intervals across its runs",
                   arguments->folders),
      option("--repeats", "N", "The folders are N runs of A, and then N runs of B",
             arguments->repeats, as_count(1, limits::repeats)),
      repeatable({"--fail-on", "[KIND:]METRIC[:pNN]=N%",
                  "Exit 1 if B is worse than A by more than this, and by more than the noise. "
                  "METRIC is ttft, itl (or tpot), e2e, cache_hit or errors. Repeatable",
                  add_gate}),
      option("-o,--out", "DIR", "Write a report of the comparison to this folder", arguments->out,
             parse_text),
      toggle("--json", "Print the result as JSON", arguments->json),
  };
  return {"compare",
          "Say what differed between two runs, and what followed from it",
          {{"Options", flags}},
          "  replay compare runs/before runs/after\n"
          "  replay compare runs/before runs/after --fail-on ttft:p90=10% --out change\n",
          [arguments] { return compare(*arguments); }};
}

}  // namespace replay
