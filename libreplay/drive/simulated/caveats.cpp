#include "drive/simulated/caveats.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "calibrate/uncertainty.hpp"

namespace replay {
namespace {

using Caveats = std::vector<std::string>;

void note_reach(const serving::Reach& simulated, const serving::Reach& measured, Caveats& caveats) {
  const auto note = [&](std::string_view pattern, uint64_t now, uint64_t then) {
    if (static_cast<double>(now) <= 1.25 * static_cast<double>(then)) return;
    caveats.push_back(fmt::format(fmt::runtime(pattern), format_count(now)) +
                      fmt::format(", and at most {} in the calibration", format_count(then)));
  };
  note("longer prompts: up to {} tokens", simulated.prompt_tokens, measured.prompt_tokens);
  note("larger batches: up to {} requests in a step", simulated.running, measured.running);
  note("larger steps: up to {} tokens computed at once", simulated.step_tokens,
       measured.step_tokens);
  note("more context: up to {} tokens of KV cache read in a step", simulated.context_tokens,
       measured.context_tokens);
}

void note_deployment(const serving::Deployment& deployment, const serving::Calibration& measured,
                     Caveats& caveats) {
  if (deployment.engine != measured.engine) {
    caveats.push_back(fmt::format("{} was never measured: the calibration is of {}",
                                  name_of(deployment.engine), name_of(measured.engine)));
  }
  if (deployment.workers > 1 && (measured.workers == 1 || deployment.router != measured.router)) {
    caveats.push_back(fmt::format(
        "the {} router was never measured: the calibration had {}", name_of(deployment.router),
        measured.workers == 1 ? "one worker"
                              : fmt::format("the {} router", name_of(measured.router))));
  }
  if (deployment.is_disaggregated() && !measured.had_pools) {
    caveats.emplace_back(
        "disaggregation was never measured: the calibration's workers did both prefill and decode");
  }
  if (!deployment.is_disaggregated() && !measured.had_whole_workers) {
    caveats.emplace_back(
        "workers that both prefill and decode were never measured: the calibration was "
        "disaggregated");
  }
  if (deployment.speculates() != (measured.accept_length > 1)) {
    caveats.emplace_back(deployment.speculates()
                             ? "speculation was never measured, so the steps lack the time of a "
                               "drafter, and the gain is too high"
                             : "the calibration had speculation, so the steps still take the time "
                               "of its drafter");
  }
  if (deployment.cpu_tokens > 0 && measured.cpu_tokens == 0)
    caveats.emplace_back("a host tier was never measured: the calibration had none");
}

void note_times(const serving::Model& model, const Load& load, const serving::Counts& counts,
                Caveats& caveats) {
  if (const auto& calibration = model.calibration) {
    if (model.is_edited())
      caveats.emplace_back("the step time was edited after the fit, and never checked");
    note_reach(counts.reach, calibration->reach, caveats);
    if (counts.preemptions > 0 && calibration->preemptions == 0) {
      caveats.push_back(fmt::format("KV pressure: {}, and none in the calibration",
                                    count_of(counts.preemptions, "preemption")));
    }
    for (const std::string& key : calibration->unidentified) {
      if (key.starts_with("transfer") && !model.deployment.is_disaggregated()) continue;
      caveats.push_back(fmt::format("the calibration did not identify {}; it takes a run with {}",
                                    key, run_that_shows(key)));
    }
    if (const auto band = band_of(counts); band && band->high - band->low >= 0.05) {
      caveats.push_back(fmt::format(
          "the steps of this load may take from {:.0f}% less to {:.0f}% more time: step times that "
          "far apart fit the calibration equally well",
          100 * (1 - band->low), 100 * (band->high - 1)));
    }
  } else {
    caveats.emplace_back("the model file has no calibration, so its step time was never checked");
  }
  if (counts.loaded_back_tokens > 0 && model.deployment.load_back_rate == 0) {
    caveats.push_back(fmt::format(
        "loading back from host memory is taken to run at {} tokens/s, ten times the rate of "
        "prefill; give the real one with --load-back-rate",
        format_number(1e7 / model.clock().token_us)));
  }
  if (model.deployment.is_disaggregated() && model.deployment.transfer_rate == 0) {
    caveats.push_back(fmt::format(
        "the link between the pools is taken to move {} tokens/s, ten times what the prefill "
        "workers compute; give the real speed with --transfer-rate",
        format_number(link_rate(model.deployment, model.clock()))));
  }
  const serving::QueueTimes& queue = counts.queue_times;
  const auto* second = std::ranges::find(serving::QueueTimes::bounds, 3.0);
  const uint64_t long_waits =
      queue.count -
      queue.within.at(static_cast<size_t>(second - serving::QueueTimes::bounds.begin()));
  if (!load.pacing.is_closed_loop() && long_waits * 10 > queue.count) {
    caveats.push_back(fmt::format(
        "the load is near or over capacity, where a small error in the step time changes TTFT many "
        "times over: {} of the requests queued for over 3 s",
        format_percent(static_cast<double>(long_waits) / static_cast<double>(queue.count))));
  }
}

std::string why_no_times(const serving::Model& model) {
  if (model.step_time) return "the fit to the calibration run was bad";
  return fmt::format(
      "the model has no step time, so workers are taken to be fast ({} ms a step, {} tokens/s of "
      "prefill); slower ones hold more requests at once, and have less room for the cache",
      format_plain(model.clock().floor_ms), format_number(1e6 / model.clock().token_us));
}

}  // namespace

std::vector<std::string> caveats_of(const serving::Model& model, const Load& load,
                                    const serving::Counts& counts) {
  Caveats caveats;
  const serving::Deployment& deployment = model.deployment;
  if (!model.has_times()) caveats.push_back("there are no latencies: " + why_no_times(model));
  if (model.calibration) note_deployment(deployment, *model.calibration, caveats);
  if (model.has_times()) note_times(model, load, counts, caveats);
  if (deployment.workers > 1 && deployment.router == serving::RouterKind::session &&
      !load.appends_history)
    caveats.emplace_back(
        "the trace has no conversations, so the session router places rows at random");
  if (model.calibration) std::ranges::copy(model.calibration->notes, std::back_inserter(caveats));
  return caveats;
}

std::optional<StepTimeBand> band_of(const serving::Counts& counts) {
  if (counts.fitted_seconds == 0) return std::nullopt;
  return StepTimeBand{counts.fastest_seconds / counts.fitted_seconds,
                      counts.slowest_seconds / counts.fitted_seconds};
}

void note_adapters(const Trace& trace, const serving::Deployment& deployment, Caveats& caveats) {
  std::set<uint64_t> models;
  for (const Row& row : trace.rows) models.insert(tenant_of(trace, row).adapter);
  if (models.size() < 2) return;
  caveats.push_back(fmt::format(
      "the rows ask for {} models: all but that of --model are taken for LoRA adapters, which add "
      "nothing to a step, and a batch has room for {} (--max-loras)",
      models.size(), deployment.adapter_places()));
}

}  // namespace replay
