#include <memory>

#include "base/error.hpp"
#include "base/log.hpp"
#include "experiment_output.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/experiment/setups_report.hpp"
#include "report/run_page.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

struct ReportArguments {
  std::vector<fs::path> folders;
  std::optional<fs::path> out;
  RunSpec changes;  // Objectives and GPUs, in place of the runs' own.
  bool json = false;
};

int reopen_experiment(const ReportArguments& arguments, ExperimentResults experiment) {
  const fs::path& folder = arguments.folders.front();
  const fs::path out = arguments.out.value_or(folder);
  const RunSpec& changes = arguments.changes;
  if (experiment.info.kind == ExperimentKind::repeats) {
    const std::vector<fs::path> runs = repeats_in(folder);
    const Results results = load_results(runs, changes.rules.slos, changes.gpus);
    prepare_results_folder(runs, out);
    return report_repeats(results, experiment.info.interrupted, out, arguments.json);
  }
  if (!changes.rules.slos.empty())
    fail("--slo: a sweep's points stopped by its own objectives; give the folders of its points");
  load_runs(folder, experiment, changes.gpus);
  prepare_results_folder({}, out);
  return report_experiment(experiment, folder, out, arguments.json);
}

/// Nothing can rebuild its report, so that is copied as it is.
int reopen_plan_without_runs(const ReportArguments& arguments) {
  const fs::path& folder = arguments.folders.front();
  const fs::path out = arguments.out.value_or(folder);
  if (!arguments.changes.given.empty())
    fail("{}: {} kept no runs to judge anew; repeat its sweep",
         arguments.changes.given.front().flag, folder.string());
  const std::string text = read_file(folder / run_file::data);
  JsonParser parser;
  const auto data = parser.parse(text);
  if (!data)
    fail("{}: the file is {}; repeat the sweep", (folder / run_file::data).string(),
         parser.problem());
  const Page page = setups_page(*data);
  std::vector<std::pair<std::string_view, std::string>> files{
      {run_file::data, text},
      {run_file::markdown, to_markdown(page)},
      {run_file::html, to_html(page)}};
  prepare_results_folder({}, out);
  for (const auto& [name, rebuilt] : files)
    replace_file(out / name, is_present(folder / name) ? read_file(folder / name) : rebuilt);
  publish({.page = page,
           .json = text,
           .footer = fmt::format("Report: {}\n", (out / run_file::html).string())},
          arguments.json);
  const bool was_judged = (*data)["deployments"].front()["outcome"].text() != "not_judged";
  return was_judged && !(*data)["fewest_workers"] ? exit_invalid : exit_valid;
}

int report(const ReportArguments& arguments) {
  const fs::path& folder = arguments.folders.front();
  const RunSpec& changes = arguments.changes;
  const bool is_one = arguments.folders.size() == 1;
  if (auto experiment = is_one ? read_experiment(folder) : std::nullopt)
    return reopen_experiment(arguments, std::move(*experiment));
  if (is_one && holds_plan_without_runs(folder)) return reopen_plan_without_runs(arguments);
  if (is_one && !changes.rules.slos.empty() && !arguments.out &&
      is_present(folder / run_file::info))
    fail(
        "--slo would change the verdict that the run recorded; write the new one elsewhere with "
        "--out DIR");

  const Results results = load_results(arguments.folders, changes.rules.slos, changes.gpus);
  const fs::path out =
      is_one || arguments.out ? arguments.out.value_or(folder) : make_run_folder({}, "report").path;
  prepare_results_folder(arguments.folders, out);
  if (is_one)
    return report_run(results, folder, out, arguments.json) ? exit_code_of(results) : exit_invalid;
  publish({run_page(results), report_data_json(results), out}, arguments.json);
  return exit_code_of(results);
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
             arguments->out, parse_text),

      toggle("--json", "Print the summary as JSON", arguments->json),
  };
  return {"report",
          "Rebuild the verdict, results and report from run folders",
          {{"Options", flags + setting_flags(arguments->changes, {"--slo", "--gpus"})}},
          "  replay report artifacts/20270115-080000-synthetic-enterprise-1h\n"
          "  replay report runs/vllm runs/sglang --slo ttft=500 --out both\n",
          [arguments] { return report(*arguments); }};
}

}  // namespace replay
