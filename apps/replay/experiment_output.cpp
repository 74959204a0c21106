#include "experiment_output.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "report/experiment/repeats_report.hpp"
#include "report/experiment/setups_report.hpp"
#include "report/experiment/sweep_report.hpp"

namespace replay {

Output experiment_output(const ExperimentResults& results) {
  if (results.info.kind == ExperimentKind::sweep) return {sweep_page(results), sweep_json(results)};
  const Ranking ranking(results);
  return {setups_page(ranking), setups_json(ranking)};
}

int report_experiment(const ExperimentResults& results, const fs::path& folder, const fs::path& out,
                      bool json) {
  const ExperimentInfo& info = results.info;
  if (info.kind == ExperimentKind::repeats)
    return report_repeats(load_results(repeats_in(folder)), info.interrupted, out, json);
  Output output = experiment_output(results);
  output.folder = out;
  publish(output, json);
  const Sweep& sweep = results.sweeps.front();
  const bool has_answer =
      info.kind != ExperimentKind::sweep
          ? Ranking(results).has_answer()
          : sweep.capacity().load || (sweep.is_plain_curve() && sweep.knee() != nullptr);
  return has_answer ? exit_valid : exit_invalid;
}

int report_repeats(const Results& runs, bool interrupted, const fs::path& out, bool json) {
  if (runs.empty()) {
    log::warning("none of the runs has begun, so there is nothing to report");
    return exit_invalid;
  }
  publish({repeats_page(runs, interrupted), repeats_json(runs), out}, json);
  return exit_code_of(runs);
}

int report_finished(const FinishedExperiment& finished, bool json) {
  if (finished.error) {
    log::error(fmt::format("{}\nThe runs so far are kept, and the experiment can be resumed.",
                           *finished.error));
  }
  int code = exit_invalid;
  try {
    code = report_experiment(finished.results, finished.folder.path, finished.folder.path, json);
  } catch (const Error& error) {  // Rows were sent, so this is no refusal.
    log::error(
        fmt::format("{}; the runs are kept, and `replay report {} --out DIR` rebuilds the report",
                    error.what(), finished.folder.path.string()));
  }
  if (finished.signal) return exit_code_of_signal(*finished.signal);
  return finished.error ? exit_invalid : code;
}

}  // namespace replay
