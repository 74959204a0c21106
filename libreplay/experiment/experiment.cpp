#include "experiment/experiment.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/random.hpp"
#include "base/signals.hpp"
#include "drive/servers.hpp"
#include "drive/simulated/simulate.hpp"
#include "drive/wait.hpp"
#include "experiment/probes.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

/// What run.json would say of this run. Throws an Error if the run would be refused.
RunInfo rehearse(const RunSpec& spec) {
  if (spec.backend == Backend::simulation) return prepare_simulation(spec).info;
  PreparedRun run = prepare_run(spec);
  if (spec.backend == Backend::stub) return run.info;
  for (const Target& server : routes_of(spec, spec.urls, run.loaded.trace).servers())
    run.info.server.urls.push_back(recorded_url(server.url));
  return run.info;
}

/// Simulated runs come so fast that hundreds of them could fill the disk unnoticed.
void check_room(const Experiment& experiment, const RunInfo& first_run) {
  constexpr uint64_t bytes_a_row = 5 * limits::kibibyte;
  const fs::path folder = fs::absolute(experiment.output.folder.value_or("."));
  uint64_t runs = 0;
  double copies = 0;  // Of the first run's rows.
  for (const Place& place : experiment.runs) {
    if (is_folder(folder / place.path())) continue;
    ++runs;
    copies +=
        experiment.info.axis == LoadAxis::copies ? place.load / experiment.runs.front().load : 1;
  }
  const auto needed = static_cast<uint64_t>(
      std::min(copies * static_cast<double>(first_run.plan.selected.rows * bytes_a_row), 1e18));
  fs::path existing = folder;
  while (!is_folder(existing)) existing = existing.parent_path();
  const uint64_t available = fs::space(existing).available;
  if (!first_run.plan.selected.times_known || needed <= available) return;
  fail(
      "the folders of {} would take about {} MiB, and {} has {} MiB free; shorten the lists or "
      "--duration, choose another --out, or pass --force",
      count_of(runs, "point"), format_count(needed / limits::mebibyte), existing.string(),
      format_count(available / limits::mebibyte));
}

class Runner {
 public:
  Runner(const Experiment& experiment, const ExperimentObserver& observer)
      : experiment_(experiment), observer_(observer) {}

  FinishedExperiment run() {
    check_setups();
    open_folder();
    std::optional<std::string> error;
    try {
      measure_all();
    } catch (const Error& refusal) {
      if (runs_made_ == 0) throw;
      error = refusal.what();
    }
    results_.info.interrupted = deferred_signal() || error;
    save();
    return {std::move(*folder_), std::move(results_), deferred_signal(), error};
  }

 private:
  [[nodiscard]] const fs::path& folder() const { return folder_->path; }
  [[nodiscard]] std::string_view noun() const {
    return experiment_.info.is_series ? "series" : "sweep";
  }

  [[nodiscard]] std::optional<RunSpec> spec_at(const Place& place) const {
    auto spec = experiment_.spec_at(place);
    // The points then differ in their load and their setup alone. Simulated ones have the schedule
    // of `simulate`.
    if (spec && experiment_.shares_schedule && !spec->seed && !is_simulated_)
      spec->default_schedule_seed = schedule_seed_;

    return spec;
  }

  /// A refusal should come before any GPU time is spent, and leave no folder behind.
  void check_setups() {
    for (const Place& place : experiment_.runs) {
      if (std::ranges::count(setups_, place.labels) > 0) continue;
      setups_.push_back(place.labels);
      if (is_simulated_) continue;
      const RunSpec spec = spec_at(place).value();
      is_simulated_ = spec.backend == Backend::simulation;
      const RunInfo info = rehearse(spec);
      if (is_simulated_ && !spec.force) check_room(experiment_, info);
    }
  }

  // The folder.

  void open_folder() {
    const OutputOptions& output = experiment_.output;
    if (experiment_.info.is_series || !output.folder) {
      check_output(output);
    } else {
      prepare_results_folder({}, *output.folder);
    }
    folder_.emplace(make_run_folder({.folder = output.folder}, noun()));
    if (!resume()) {
      if (experiment_.info.is_series) clear_run_folder(folder(), output);
      set_aside_series(folder());
    }
    for (const Setup& labels : setups_) results_.sweep_of(labels);
    log::info(fmt::format("The {0} is in {1}; to resume it, repeat the command with --out {1}",
                          noun(), folder().string()));
  }

  /// Takes over the runs that are in the folder, if they are of this experiment. Throws an Error if
  /// the folder holds another, and may not be replaced.
  bool resume() {
    const OutputOptions& output = experiment_.output;
    if (output.overwrite) return false;
    constexpr std::string_view remedy = "choose another --out, or pass --overwrite";
    if (holds_plan_without_runs(folder()) && !output.set_aside)
      fail("{} holds a comparison of setups that kept no runs; {}", folder().string(), remedy);
    auto earlier = read_experiment(folder());
    if (!earlier || earlier->places.empty()) return false;
    if (output.set_aside && !earlier->info.interrupted) return false;
    load_runs(folder(), *earlier);

    const auto why_not = why_not_resumable(*earlier);
    if (why_not && output.set_aside) return false;
    if (why_not) {
      fail("{} already holds runs, with other options ({}); repeat their command to resume it, {}",
           folder().string(), *why_not, remedy);
    }
    // Figures of an earlier day must not pass for a new measurement.
    const auto is_done = [&](const Place& place) { return earlier->find_run(place) != nullptr; };
    if (experiment_.info.is_series && std::ranges::all_of(experiment_.runs, is_done)) {
      if (output.set_aside) return false;
      fail("{} already holds runs, and none is left to make; {}", folder().string(), remedy);
    }
    size_t points = 0;
    for (const Sweep& sweep : earlier->sweeps) points += sweep.points.size();
    const auto runs = static_cast<uint64_t>(std::ranges::count_if(earlier->places, is_done));
    log::info(fmt::format("Resuming, with {} done", experiment_.info.is_series
                                                        ? count_of(runs, "run")
                                                        : count_of(points, "point")));
    results_.places = std::move(earlier->places);
    results_.sweeps = std::move(earlier->sweeps);
    results_.info.interrupted = earlier->info.interrupted;
    if (earlier->info.search != experiment_.info.search) {
      for (Sweep& sweep : results_.sweeps) {
        sweep.searched.reset();
        sweep.search = experiment_.info.search;
        sweep.points = judge_points(sweep.runs, sweep.axis, sweep.search);
      }
    }
    return true;
  }

  /// The runs of an earlier experiment are ours if we would make each of them in the same way.
  std::optional<std::string> why_not_resumable(const ExperimentResults& earlier) {
    const ExperimentInfo& ours = experiment_.info;
    if (earlier.info.kind != ours.kind || earlier.info.is_series != ours.is_series ||
        (earlier.info.axis != ours.axis && !ours.is_series) ||
        !has_same_axes(earlier.places.front().labels, experiment_.runs.front().labels))
      return "they are on other axes";
    if ((earlier.places.front().run > 0) != (experiment_.runs.front().run > 0))
      return "--repeats differs";
    size_t finished = 0;
    size_t compared = 0;
    for (const Place& place : earlier.places) {
      const SweepPoint* run = earlier.find_run(place);
      if (run == nullptr) continue;
      ++finished;
      schedule_seed_ = run->info.load.pacing.seed.value_or(schedule_seed_);
      const auto spec = spec_at(place);
      if (!spec && ours.is_series) return "one of them is not asked for";
      if (!spec) continue;
      if (auto difference = first_difference(run->info, rehearse(*spec))) return difference;
      ++compared;
    }
    if (compared == 0 && finished > 0) return "none of their traces or values is listed";
    return std::nullopt;
  }

  void save() { write_experiment(folder(), results_); }

  // The order of the runs.

  void measure_all() {
    if (is_simulated_) defer_first_signal();
    for (const Place& place : std::vector(results_.places)) repeat_after_outage(place);
    for_each(experiment_.runs, [&](const Place& place) { measure(place); });
    if (experiment_.search_setups)
      experiment_.search_setups([&](const Place& place) { return measure_setup(place); });
    for_each(setups_, [&](const Setup& labels) {
      if (is_simulated_) return search_model(labels);
      search(labels);
      repeat_doubtful_failures(labels);
    });
    if (is_simulated_) sort_places();
  }

  const SweepPoint* measure_setup(const Place& place) {
    if (deferred_signal()) return nullptr;
    if (std::ranges::count(setups_, place.labels) == 0) setups_.push_back(place.labels);
    measure(place);
    lengthen_points(place.labels);
    const std::vector<SweepPoint>& points = results_.sweep_of(place.labels).points;
    const auto is_it = [&](const SweepPoint& point) { return point.place.folder == place.folder; };
    const auto point = std::ranges::find_if(points, is_it);
    return point != points.end() ? &*point : nullptr;
  }

  /// Live runs come one after another, and simulated ones on all cores.
  void for_each(const auto& items, const auto& work) {
    const auto take_item = [&](size_t place) {
      if (!deferred_signal()) work(items[place]);
    };
    // Each thread holds a whole run, so memory sets the limit on a large machine.
    in_parallel(items.size(), take_item, is_simulated_ ? 8 : 1);
  }

  /// Threads end in any order, and a simulation is to give the same bytes each time.
  void sort_places() {
    const auto rank = [&](const Place& place) {
      const auto is_it = [&](const Place& listed) { return listed.is_same_run(place); };
      return std::ranges::find_if(experiment_.runs, is_it) - experiment_.runs.begin();
    };
    std::ranges::stable_sort(results_.places, {}, rank);
  }

  /// Makes a point again, for longer, if one was too short and its length is ours to choose.
  /// `sweep` is a copy, as each run that is made changes the original.
  bool lengthen_a_point(Sweep sweep) {
    const bool is_of_setups = experiment_.info.kind == ExperimentKind::setups;
    if (experiment_.info.is_series || sweep.points.empty() || deferred_signal()) return false;
    // With nothing to pass, setups are there to be compared, and so keep the same rows.
    const RunInfo& setup = sweep.setup();
    if (is_of_setups && setup.rules.slos.empty() && !setup.load.pacing.is_closed_loop())
      return false;
    if (is_of_setups && is_simulated_) sweep.search.reset();  // Its search keeps no points.
    for (const Place& longer : sweep.longer_places(experiment_.length_is_ours)) {
      if (!spec_at(longer)) continue;
      log::notice(fmt::format("{} was too short, so it is run again for {}", longer.folder,
                              format_duration(longer.duration.value_or(0ns))));
      for (SweepPoint& run : sweep.runs) {
        if (run.place.folder != longer.folder || run.place.duration >= longer.duration) continue;
        run.place.duration = longer.duration;
        make_run(run.place);
      }
      return true;
    }
    return false;
  }

  void lengthen_points(const Setup& labels) {
    while (lengthen_a_point(results_.sweep_of(labels))) {
    }
  }

  void search(const Setup& labels) {
    lengthen_points(labels);
    if (!experiment_.info.search) return;
    const Sweep& sweep = results_.sweep_of(labels);
    const auto measure_point = [&](double load) {
      Place place = place_at(sweep.axis, load, labels);
      for (uint32_t run = 1; run <= experiment_.repeats; ++run) {
        place.run = experiment_.repeats > 1 ? run : 0;
        measure(place);
      }
    };
    // An earlier search may have left its points with fewer runs.
    for (const SweepPoint& point : std::vector(sweep.points)) measure_point(point.place.load);
    while (!deferred_signal() && sweep.points.size() < experiment_.info.search->max_points) {
      const auto load = next_load(sweep.points, experiment_.info.search->precision);
      if (!load) break;
      measure_point(*load);
      lengthen_points(labels);
    }
  }

  /// Beside other setups, a model's search keeps only its answer, and not a folder for each step.
  void search_model(const Setup& labels) {
    const auto& wanted = experiment_.info.search;
    const bool keeps_runs = experiment_.info.kind == ExperimentKind::sweep;
    if (keeps_runs) {
      search(labels);
    } else {
      lengthen_points(labels);
    }
    Sweep& sweep = results_.sweep_of(labels);
    if (!wanted || sweep.searched) return;
    const SpecAt spec_of_setup = [&](Place place) {
      place.labels = labels;
      return spec_at(place);
    };
    std::optional<Sweep> unkept;
    if (!keeps_runs) unkept = search_in_memory(spec_of_setup, *wanted);
    const auto band = band_around(unkept ? *unkept : sweep, spec_of_setup, *wanted);
    if (deferred_signal()) return;
    const std::scoped_lock lock(mutex_);
    if (unkept) sweep.searched = unkept->capacity();
    sweep.band = band;
    save();
  }

  void repeat_doubtful_failures(const Setup& labels) {
    while (!deferred_signal() && !experiment_.info.is_series) {
      const SweepPoint* failure = results_.sweep_of(labels).doubtful_failure();
      if (failure == nullptr || !spec_at(failure->place)) return;
      Place place = failure->place;
      place.repeated = true;
      log::notice(
          fmt::format("the failure of {} is out of line with its neighbours, so it is run again",
                      place.folder));
      make_run(place);
      search(labels);
    }
  }

  /// If the server is still down, the run is refused, and the experiment can be resumed later.
  void repeat_after_outage(const Place& place) {
    if (experiment_.info.is_series || is_simulated_ || deferred_signal()) return;
    const SweepPoint* run = results_.find_run(place);
    if (run == nullptr || run->finding != PointFinding::outage || !spec_at(place)) return;
    log::notice(fmt::format("the server was down during {}, so it is run again", place.folder));
    make_run(place);
  }

  // One run.

  [[nodiscard]] bool has_run(const Place& place) {
    const std::scoped_lock lock(mutex_);
    return results_.find_run(place) != nullptr;
  }

  /// All runs of a point have one length.
  [[nodiscard]] std::optional<Nanos> duration_of_point(const Place& place) {
    const std::scoped_lock lock(mutex_);
    std::optional<Nanos> duration;
    for (const Place& other : results_.places) {
      if (other.folder == place.folder) duration = std::max(duration, other.duration);
    }
    return duration;
  }

  void measure(const Place& place) {
    if (has_run(place)) return;
    try {
      make_run(place);
    } catch (const Error& refusal) {
      if (!experiment_.skips_refused || runs_made_ == 0) throw;
      log::error(refusal.what());
    }
    repeat_after_outage(place);
  }

  void make_run(Place place) {
    if (runs_made_ > 0) wait_until_unix_time(unix_now() + experiment_.cooldown(place));
    if (deferred_signal()) return;
    if (!place.duration) place.duration = duration_of_point(place);
    RunSpec spec = spec_at(place).value();
    // A measured run that is made again is kept, whatever --overwrite says of earlier experiments.
    const bool replaces = has_run(place) ? is_simulated_ : experiment_.output.overwrite;
    if (replaces && place.run == 1 && !experiment_.info.is_series)
      set_aside_series(folder() / place.folder);
    spec.output.folder = folder() / place.path();
    spec.output.overwrite = replaces;
    spec.output.set_aside = !replaces;
    spec.replaces_stub_log = !is_simulated_ && !results_.places.empty();

    FinishedRun finished = run_trace(spec, [&](const auto&... run) {
      note_start();
      observer_.announce(run...);
    });
    ++runs_made_;
    const Results results = results_of(finished);
    const Result& result = results.front();
    // The rate of a trace whose turns follow the replies is known only now.
    if (experiment_.info.axis == LoadAxis::traces && !result.run.info.plan.selected.times_known)
      place.load = result.breakdown.offered.requests.value_or(place.load);
    if (is_simulated_ && experiment_.info.kind == ExperimentKind::setups) {
      place.holds_when_slower = holds_when_slower(spec, result);
      if (deferred_signal()) return;
    }
    note_end(place, spec, result);
    observer_.run_ended(finished, spec, results);
    if (finished.end.reason == RunEnd::Reason::write_failed) throw Error(finished.end.detail);
    const std::scoped_lock lock(mutex_);
    if (observer_.progressed) observer_.progressed(folder(), results_);
  }

  /// From here on the folder says that it is unfinished, in case we are killed.
  void note_start() {
    const std::scoped_lock lock(mutex_);
    if (!std::exchange(results_.info.interrupted, true)) save();
  }

  /// A run is listed only once it has ended: until then, its folder may hold another experiment's.
  void note_end(const Place& place, const RunSpec& spec, const Result& result) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(results_.places, [&](const Place& old) { return old.is_same_run(place); });
    results_.places.push_back(place);
    results_.add(place, result);
    if (is_simulated_) {
      auto& error = results_.sweep_of(place.labels).step_time_error;
      error = std::max(error.value_or(0), slower_by(*spec.model, result.run.info));
    }
    save();
  }

  const Experiment& experiment_;
  const ExperimentObserver& observer_;
  std::vector<Setup> setups_;
  bool is_simulated_ = false;
  uint64_t schedule_seed_ = fresh_seed();

  std::optional<LockedFolder> folder_;
  std::atomic<size_t> runs_made_ = 0;
  std::mutex mutex_;  // Guards `results_` while simulated runs go on in several threads.
  ExperimentResults results_{experiment_.info};
};

}  // namespace

FinishedExperiment run_experiment(const Experiment& experiment,
                                  const ExperimentObserver& observer) {
  return Runner(experiment, observer).run();
}

}  // namespace replay
