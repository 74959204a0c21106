#include "calibrate/load_model.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "calibrate/calibrate.hpp"
#include "record/folder.hpp"
#include "results/server/tested.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

/// Flags ask what another deployment would do. But where the folder does not show the pool, they
/// must say what the run's own was.
serving::Model model_of_run(const ModelOptions& options, const std::optional<TraceOptions>& trace) {
  const fs::path& folder = options.like.value();
  if (is_present(folder / run_file::sweep) || is_present(folder / run_file::series)) {
    fail(
        "--like: {0} holds several runs; fit one model to them with `replay calibrate {0} -o "
        "model.yaml`, and give that file",
        folder.string());
  }
  CalibrateOptions wanted{.trace_is_a_guess = true};
  if (trace && trace->trace != "-" && !trace->trace.empty()) {
    wanted.trace = trace;
    wanted.trace->shaping = {.default_output = trace->shaping.default_output};
  }
  const RunData run = load_run(folder);
  const serving::Overrides shown = shown_settings(run);
  const bool flags_describe_run = !shown.contains("kv_tokens");
  const bool pools_describe_run = run.is_disaggregated() && !shown.contains("prefill_workers");
  for (const auto& [key, value] : options.overrides) {
    const bool is_of_pools =
        key.ends_with("_workers") || std::ranges::count(serving::pool_keys, key) > 0;
    const bool is_what_if = shown.contains(key) || is_of_pools ||
                            is_one_of(key, {"workers", "router", "accept_length", "draft_tokens"});
    if ((is_of_pools && pools_describe_run) ||
        (!is_what_if && (flags_describe_run || key == "page_size")))
      wanted.overrides[key] = value;
  }
  const Calibrated calibrated = calibrate({measurement_of(run, folder, wanted)}, folder.string());
  if (flags_describe_run) {
    log::notice(fmt::format(
        "{} does not show its KV pool, so the flags for a worker are taken to describe that run "
        "too; to ask about other values, use a file from `replay calibrate`",
        folder.string()));
  }
  if (calibrated.misfit) log::warning(*calibrated.misfit);
  return calibrated.model;
}

}  // namespace

serving::Model load_model(const ModelOptions& options, const std::optional<TraceOptions>& trace) {
  serving::Model model;
  if (!options.like) {
    if (!options.overrides.contains("kv_tokens")) {
      fail(
          "give --like, with a run folder or a file from `replay calibrate`, or else --kv-tokens "
          "for cache figures alone");
    }
  } else if (is_folder(*options.like)) {
    model = model_of_run(options, trace);
  } else {
    model = serving::parse_model(*options.like, read_file(*options.like));
  }
  override_model(options.overrides, model);
  return model;
}

void override_model(const serving::Overrides& overrides, serving::Model& model) {
  apply_overrides(overrides, model.deployment);
  model.deployment.settle_page_size();
  check_deployment(model.deployment);
  if (!overrides.contains("transfer_rate") || !model.calibration) return;
  std::erase(model.calibration->unidentified, "transfer_rate");
  model.calibration->link_factor = 1;
}

}  // namespace replay
