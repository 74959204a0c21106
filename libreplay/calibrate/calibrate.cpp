#include "calibrate/calibrate.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "calibrate/search.hpp"
#include "math/distribution.hpp"

namespace replay {
namespace {

constexpr size_t fewest_requests = 10;
constexpr double worst_ttft_error = 0.25;
constexpr double worst_itl_error = 0.2;

/// To four digits, so that a model gives the same results from its file as from its run.
serving::StepTime rounded(const serving::StepTime& exact) {
  serving::StepTime time = exact;
  for (const serving::ModelField& setting : fields_of(time))
    setting.set(fmt::format("{:.4g}", std::min(to_number(setting.get()).value_or(0), 1e6)));
  return time;
}

void add_note(std::vector<std::string>& notes, std::string note) {
  constexpr size_t most = 40;  // The model file has a limit.
  if (notes.size() < most && std::ranges::count(notes, note) == 0) notes.push_back(std::move(note));
}

/// Why there are too few requests with this latency to fit to, if so.
std::optional<std::string> lack_of(const std::vector<Measurement>& measurements,
                                   std::optional<double> Latencies::* latency) {
  size_t count = 0;
  for (const Measurement& one : measurements) {
    if (one.row) return std::nullopt;
    for (const PastRequest& request : one.run.requests)
      count += request.measured.*latency ? 1U : 0U;
  }
  if (count >= fewest_requests) return std::nullopt;
  return fmt::format(
      "{} of the run's requests have {}, and it takes at least {} that were streamed", count,
      latency == &Latencies::ttft ? "a TTFT" : "an ITL", fewest_requests);
}

std::vector<Reproduced> compare_means(const Means& measured, const Means& simulated,
                                      bool is_closed_loop) {
  std::vector<Reproduced> figures{
      {"ttft_mean", "TTFT", measured.ttft_ms, simulated.ttft_ms, worst_ttft_error},
      {"tpot_mean", "TPOT", measured.tpot_ms, simulated.tpot_ms, worst_itl_error}};
  if (const auto median = measured.ttft_p50_ms)
    figures.push_back(
        {"ttft_p50", "TTFT p50", *median, simulated.ttft_p50_ms.value_or(0), worst_ttft_error});
  if (const auto rate = measured.output_tokens_per_s; rate && is_closed_loop) {
    figures.push_back({"output_tokens_per_s", "throughput", *rate,
                       simulated.output_tokens_per_s.value_or(0), worst_itl_error});
  }
  return figures;
}

std::vector<Reproduced> compare_latencies(const PastRun& run, const Playback& playback) {
  if (run.means) return compare_means(*run.means, playback.means(), run.is_closed_loop);
  std::vector<Reproduced> figures;
  for (const auto& [name, latency, limit] : {std::tuple("TTFT", &Latencies::ttft, worst_ttft_error),
                                             {"ITL", &Latencies::itl, worst_itl_error}}) {
    std::vector<double> measured;
    std::vector<double> simulated;
    for (size_t place = 0; place < run.requests.size(); ++place) {
      const std::optional<double>& ms = run.requests[place].measured.*latency;
      if (!ms) continue;
      measured.push_back(*ms);
      simulated.push_back((playback.latencies[place].*latency).value_or(0));
    }
    if (measured.empty()) continue;
    std::ranges::sort(measured);
    std::ranges::sort(simulated);
    for (const int rank : {50, 90, 99}) {
      // A cold start or a hiccup decides the p99 in a short run.
      figures.push_back({fmt::format("{}_p{}", lower_case(name), rank),
                         fmt::format("{} p{}", name, rank), percentile_of(measured, rank),
                         percentile_of(simulated, rank),
                         rank < 99 ? std::optional(limit) : std::nullopt});
    }
  }
  return figures;
}

void widen(serving::Reach& reach, const serving::Reach& other) {
  reach = {std::max(reach.prompt_tokens, other.prompt_tokens),
           std::max(reach.running, other.running), std::max(reach.step_tokens, other.step_tokens),
           std::max(reach.context_tokens, other.context_tokens)};
}

/// Plays a whole measurement through the model, with the model's own cache if the prefixes are
/// known, and adds to the calibration what it has reached. `subject` is what notes call it.
Reproduction reproduce(const Measurement& measurement, const std::string& subject,
                       serving::Model& model) {
  const PastRun& run = measurement.run;
  const Playback playback = play_back(
      run, {.is_paced = run.is_closed_loop || !model.step_time, .forces_hits = !run.knows_prefixes},
      measurement.deployment, model.clock());
  const serving::Counts& counts = playback.counts;
  serving::Calibration& calibration = *model.calibration;
  widen(calibration.reach, counts.reach);
  Reproduction result{measurement.name, measurement.row.has_value(), run.requests.size()};
  if (model.step_time) result.figures = compare_latencies(run, playback);

  const auto simulated = static_cast<double>(counts.preemptions);
  const double preemptions = std::clamp(measurement.preemptions.value_or(simulated), 0.0, 1e15);
  calibration.preemptions += static_cast<uint64_t>(preemptions);
  if (measurement.preemptions)
    result.preemptions = {"preemptions", "Preemptions", preemptions, simulated};
  if (std::abs(simulated - preemptions) > 10 + (0.3 * preemptions)) {
    add_note(
        calibration.notes,
        fmt::format("the model gives {} {}, and it had {}: check --batch-tokens, --max-running and "
                    "--admission",
                    subject, count_of(counts.preemptions, "preemption"),
                    format_count(static_cast<uint64_t>(preemptions))));
  }
  if (!measurement.hit_rate) return result;
  const Reproduced& hits = result.hit_rate.emplace(
      Reproduced{"hit_rate", "Cache hits", *measurement.hit_rate,
                 static_cast<double>(counts.gpu_hit_tokens + counts.cpu_hit_tokens) /
                     static_cast<double>(counts.prompt_tokens)});
  if (std::abs(hits.simulated - hits.measured) > 0.03) {
    add_note(
        calibration.notes,
        fmt::format(
            "the model gives {} {} of cache hits, and it had {}: a warm cache, a tier, a router "
            "or a setting is missing from the model",
            subject, format_percent(hits.simulated), format_percent(hits.measured)));
  }
  return result;
}

/// Sets the error, and the misfit if over a third of the measurements are missed. Near capacity a
/// small error changes TTFT many times over, so a few of several may be.
void judge_fit(Calibrated& result) {
  serving::Calibration& calibration = *result.model.calibration;
  const bool is_alone = result.reproductions.size() == 1;
  std::vector<std::string> misses;
  for (const Reproduction& one : result.reproductions) {
    std::optional<std::string> miss;
    for (const Reproduced& figure : one.figures) {
      const double error = std::abs(figure.error());
      const std::string what = is_alone ? "the run's own " + figure.label
                                        : fmt::format("the {} of {}", figure.label, one.name);
      if (!figure.limit) {
        if (is_alone && error > (figure.key == "ttft_p99" ? worst_ttft_error : worst_itl_error)) {
          add_note(calibration.notes,
                   fmt::format("the model misses {} by {:+.0f}%, so do not rely on that figure",
                               what, 100 * figure.error()));
        }
        continue;
      }
      calibration.error = std::max(calibration.error, std::min(std::round(error * 1e3) / 1e3, 1e6));
      if (error <= figure.limit || miss) continue;
      miss = fmt::format("the model misses {} by {} (at most {})", what, format_percent(error),
                         format_percent(*figure.limit));
    }
    if (miss) misses.push_back(*miss);
  }
  if (3 * misses.size() <= result.reproductions.size()) {
    for (const std::string& miss : misses) add_note(calibration.notes, miss);
  } else if (!result.misfit) {
    result.misfit = misses.front();
    if (misses.size() > 1) *result.misfit += fmt::format(", and {} more", misses.size() - 1);
  }
}

serving::Calibration calibration_of(const std::vector<Measurement>& measurements,
                                    const std::string& name) {
  const serving::Deployment& largest =
      std::ranges::max_element(measurements, {}, [](const Measurement& one) {
        return one.deployment.largest_pool();
      })->deployment;
  serving::Calibration calibration{.run = printable(name, 300),
                                   .engine = largest.engine,
                                   .workers = largest.largest_pool(),
                                   .router = largest.router,
                                   .had_whole_workers = false};
  for (const Measurement& one : measurements) {
    const serving::Deployment& deployment = one.deployment;
    calibration.cpu_tokens = std::max(calibration.cpu_tokens, deployment.cpu_tokens);
    (deployment.is_disaggregated() ? calibration.had_pools : calibration.had_whole_workers) = true;
    calibration.had_curve |= one.row.has_value();
    calibration.accept_length = std::max(calibration.accept_length, deployment.accept_length);
    for (const std::string& note : one.notes) add_note(calibration.notes, note);
  }
  return calibration;
}

}  // namespace

Calibrated calibrate(std::vector<Measurement> measurements, const std::string& name) {
  Calibrated result{.misfit = lack_of(measurements, &Latencies::ttft)};
  std::optional<Fitted> fitted;
  if (!result.misfit) fitted = fit_measurements(measurements);
  serving::Model& model = result.model;
  serving::Calibration& calibration = model.calibration.emplace(calibration_of(measurements, name));
  if (fitted) {
    result.misfit = lack_of(measurements, &Latencies::itl);
    model.step_time = rounded(fitted->constants);
    for (const Constants& rival : fitted->uncertainty.rivals)
      model.rivals.times.push_back(rounded(rival));
    calibration.fitted = text_of(*model.step_time);
    calibration.link_factor = fitted->uncertainty.link_factor;
    calibration.unidentified = fitted->uncertainty.unidentified;
    for (const std::string& note : fitted->notes) add_note(calibration.notes, note);
    for (Measurement& one : measurements)
      one.deployment = fitted->constants.applied_to(one.deployment);
  }
  model.deployment = measurements.front().deployment;
  for (const Measurement& one : measurements) {
    if (model.deployment.transfer_rate == 0)
      model.deployment.transfer_rate = one.deployment.transfer_rate;
    result.reproductions.push_back(
        reproduce(one, measurements.size() == 1 ? "the run" : one.name, model));
  }
  judge_fit(result);
  calibration.fits = !result.misfit;
  return result;
}

}  // namespace replay
