#include "compat/series.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "base/hash.hpp"
#include "base/limits.hpp"
#include "compat/setting_reader.hpp"

namespace replay {
namespace {

struct Variation {
  bool drops_later_warmups = true;
  bool keeps_seed = false;  // From one concurrency to the next.
  bool varies_seed_by_trial = false;
  Nanos cooldown{};
};

std::string name_of_concurrency(uint32_t concurrency) {
  return fmt::format("concurrency_{}", concurrency);
}

fs::path folder_of(const RunSeries& series, size_t variation, uint32_t trial) {
  if (series.concurrencies.empty())
    return series.trials == 1 ? "" : fmt::format("profile_runs/run_{:04}", trial + 1);
  fs::path name = name_of_concurrency(series.concurrencies[variation]);
  if (series.trials == 1) return name;
  const fs::path of_trial = fmt::format("profile_runs/trial_{:04}", trial + 1);
  return series.is_independent ? name / of_trial : of_trial / name;
}

RunSeries::Run plan_run(const RunSeries& series, const Variation& rules, AiperfSettings settings,
                        size_t variation, uint32_t trial) {
  if (!series.concurrencies.empty())
    settings["phase.concurrency"].values = {std::to_string(series.concurrencies[variation])};
  if (trial > 0 && rules.drops_later_warmups) {
    settings.erase("warmup.requests");
    settings.erase("warmup.duration");
  }
  for (const char* key : {"random_seed", "dataset.random_seed"}) {
    if (!settings.contains(key)) continue;
    uint64_t seed = 0;
    SettingReader{settings}(key, seed, parse_seed);
    if (!rules.keeps_seed) seed += variation;
    if (rules.varies_seed_by_trial && trial > 0) seed = json_safe(hash_numbers({seed, trial}));
    settings[key].values = {std::to_string(seed)};
  }
  RunSeries::Run run{std::move(settings), folder_of(series, variation, trial), variation, trial};
  if (!series.runs.empty())
    run.cooldown = series.runs.back().trial < trial ? series.trial_cooldown : rules.cooldown;
  return run;
}

}  // namespace

fs::path RunSeries::aggregate_folder(size_t variation) const {
  if (concurrencies.empty()) return "aggregate";
  const fs::path name = name_of_concurrency(concurrencies[variation]);
  return is_independent ? name / "aggregate" : "aggregate" / name;
}

fs::path RunSeries::sweep_folder() const {
  return trials > 1 && !is_independent ? "aggregate/sweep_aggregate" : "sweep_aggregate";
}

RunSeries plan_series(AiperfSettings settings) {
  const SettingReader read{settings};
  RunSeries series;
  Variation rules;
  read.each_item("phase.concurrency", [&](std::string_view text) {
    const uint32_t concurrency = as_number_of(text);
    if (std::ranges::count(series.concurrencies, concurrency) > 0)
      fail("{} is there twice; give each once, and repeat them with --num-profile-runs",
           concurrency);
    if (series.concurrencies.size() == limits::repeats)
      fail("the list is longer than the limit of {}; shorten it", limits::repeats);
    series.concurrencies.push_back(concurrency);
  });
  if (series.concurrencies.size() == 1) {
    settings["phase.concurrency"].values = {std::to_string(series.concurrencies.front())};
    series.concurrencies.clear();
  }
  read("multi_run.num_runs", series.trials, [](std::string_view text) {
    return static_cast<uint32_t>(parse_count(text, 1, limits::repeats));
  });
  read("multi_run.cooldown_seconds", series.trial_cooldown, as_seconds);
  read("multi_run.confidence_level", series.confidence, [](std::string_view text) {
    const double level = parse_fraction(text);
    if (level <= 0 || level >= 1) fail("give a share between 0 and 1, such as 0.95");
    return level;
  });
  read("multi_run.set_consistent_seed", series.keeps_schedule, as_switch);
  read("multi_run.vary_seed_per_trial", rules.varies_seed_by_trial, as_switch);
  read("multi_run.disable_warmup_after_first", rules.drops_later_warmups, as_switch);
  read("sweep.cooldown_seconds", rules.cooldown, as_seconds);
  read("sweep.same_seed", rules.keeps_seed, as_switch);
  read.allow("sweep.iteration_order", {"repeated", "independent"});
  read("sweep.iteration_order", series.is_independent,
       [](std::string_view text) { return as_choice(text) == "independent"; });
  read.allow("sweep.type", {"grid", "zip"});
  series.keeps_schedule &= !rules.varies_seed_by_trial;
  settings.erase("multi_run.num_runs");

  const size_t variations = std::max<size_t>(series.concurrencies.size(), 1);
  for (size_t place = 0; place < variations * series.trials; ++place) {
    const size_t variation = series.is_independent ? place / series.trials : place % variations;
    const size_t trial = series.is_independent ? place % series.trials : place / variations;
    series.runs.push_back(
        plan_run(series, rules, settings, variation, static_cast<uint32_t>(trial)));
  }
  return series;
}

Experiment as_experiment(const RunSeries& series,
                         std::function<RunSpec(const RunSeries::Run&)> spec_of) {
  const auto specs = std::make_shared<std::map<fs::path, RunSpec>>();
  const RunSpec& first = (*specs)[series.runs.front().folder] = spec_of(series.runs.front());
  if (first.trace.trace == "-")
    fail("each run reads the trace, so it cannot come from standard input; give a file");

  Experiment experiment{.shares_schedule = series.keeps_schedule, .skips_refused = true};
  const bool has_list = !series.concurrencies.empty();
  experiment.info = {.kind = has_list ? ExperimentKind::sweep : ExperimentKind::repeats,
                     .is_series = true,
                     .axis = LoadAxis::concurrency};
  experiment.output = {.folder = first.output.folder, .set_aside = true};
  for (const RunSeries::Run& run : series.runs) {
    Place& place = experiment.runs.emplace_back(
        Place{.run = series.trials > 1 ? run.trial + 1 : 0, .run_folder = run.folder});
    if (!has_list) continue;
    place.load = series.concurrencies[run.variation];
    place.folder = name_of_concurrency(series.concurrencies[run.variation]);
  }
  const auto run_at = [runs = series.runs](const Place& place) {
    const auto run = std::ranges::find(runs, place.path(), &RunSeries::Run::folder);
    return run != runs.end() ? &*run : nullptr;
  };
  experiment.cooldown = [run_at](const Place& place) { return run_at(place)->cooldown; };
  experiment.spec_at =
      [run_at, specs, spec_of = std::move(spec_of)](const Place& place) -> std::optional<RunSpec> {
    const RunSeries::Run* run = run_at(place);
    if (run == nullptr) return std::nullopt;
    if (!specs->contains(run->folder)) specs->emplace(run->folder, spec_of(*run));
    return specs->at(run->folder);
  };
  return experiment;
}

}  // namespace replay
