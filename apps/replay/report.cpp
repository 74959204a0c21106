#include <algorithm>
#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/run_page.hpp"
#include "report/write.hpp"
#include "results/repeats.hpp"

namespace replay {
namespace {

struct ReportArguments {
  std::vector<fs::path> folders;
  std::optional<fs::path> out;
  std::vector<Slo> slos;
  std::optional<uint32_t> gpus;
  bool json = false;
};

int report_several(const ReportArguments& arguments, const Results& results) {
  const fs::path out = arguments.out ? *arguments.out : make_run_folder({}, "report").path;
  prepare_results_folder(arguments.folders, out);
  publish({run_page(results), report_data_json(results), out}, arguments.json);
  const auto is_valid = [](const Result& result) { return result.summary.verdict.is_valid(); };
  return std::ranges::all_of(results, is_valid) ? exit_valid : exit_invalid;
}

int report(const ReportArguments& arguments) {
  const fs::path& folder = arguments.folders.front();
  if (arguments.folders.size() == 1 && is_present(folder / run_file::sweep)) {
    if (!arguments.slos.empty())
      fail("--slo: a sweep's points stopped by its own objectives; give the folders of its points");
    const Sweep sweep = load_sweep(folder, arguments.gpus);
    prepare_results_folder({}, arguments.out.value_or(folder));
    return report_sweep(sweep, arguments.out.value_or(folder), arguments.json);
  }
  if (!arguments.slos.empty() && !arguments.out && arguments.folders.size() == 1 &&
      is_present(folder / run_file::info)) {
    fail(
        "--slo would change the verdict that the run recorded; write the new one elsewhere with "
        "--out DIR");
  }
  if (const auto runs = repeats_in(folder); arguments.folders.size() == 1 && !runs.empty()) {
    const Results results = load_results(runs, arguments.slos, arguments.gpus);
    prepare_results_folder(runs, arguments.out.value_or(folder));
    return report_repeats(results, arguments.out.value_or(folder), arguments.json);
  }
  Results results = load_results(arguments.folders, arguments.slos, arguments.gpus);
  if (results.size() > 1) return report_several(arguments, results);
  prepare_results_folder(arguments.folders, arguments.out.value_or(folder));
  return report_run(std::move(results), folder, arguments.out.value_or(folder), arguments.json)
      .exit_code;
}

}  // namespace

Command report_command() {
  const auto arguments = std::make_shared<ReportArguments>();
  const Flags flags{
      folders_flag("The folder of a run (from replay or AIPerf, finished or not), a sweep or "
                   "repeats. Several runs give one report",
                   arguments->folders),
      option("-o,--out", "DIR",
             "The folder to write the report to (default: the run folder or, for several, a new "
             "one under artifacts/)",
             arguments->out, as_text),
      slo_flag(arguments->slos),
      gpus_flag(arguments->gpus),
      toggle("--json", "Print the summary as JSON", arguments->json),
  };
  return {"report",
          "Rebuild the verdict, results and report from run folders",
          {{"Options", flags}},
          "  replay report artifacts/20270115-080000-synthetic-enterprise-1h\n"
          "  replay report runs/vllm runs/sglang --slo ttft=500 --out both\n",
          [arguments] { return report(*arguments); }};
}

}  // namespace replay
