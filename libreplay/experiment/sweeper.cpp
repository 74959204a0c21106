#include "experiment/sweeper.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "drive/run.hpp"
#include "drive/simulated/simulate.hpp"
#include "drive/wait.hpp"
#include "experiment/capacity.hpp"
#include "report/write.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

class Sweeper {
 public:
  Sweeper(const SweepOptions& options, const std::function<void(const FinishedSweep&)>& show)
      : options_(options), show_(show), traces_(check_traces(options)) {}

  FinishedSweep run() {
    open_folder();
    for (const SweepPoint& point : std::vector(state_.sweep.runs)) {
      if (point.finding == SweepPoint::Finding::outage) repeat_after_outage(point.place);
    }
    // In rounds, so that a drift of the server is not taken for an effect of the load.
    for (const uint32_t number : run_numbers()) measure_listed(number);
    search();
    if (options_.model) {
      add_band(*options_.model);
    } else {
      repeat_doubtful_failures();
    }
    state_.sweep.file.interrupted = state_.signal.has_value();
    write_sweep_file(state_.folder, state_.sweep.file);
    return std::move(state_);
  }

 private:
  [[nodiscard]] std::vector<uint32_t> run_numbers() const {
    std::vector<uint32_t> numbers(options_.repeats);
    if (options_.repeats > 1) std::iota(numbers.begin(), numbers.end(), 1);
    return numbers;
  }

  void measure_listed(uint32_t number) {
    const SweptTrace& first = traces_.front();
    if (axis() == LoadAxis::traces) {
      for (const SweptTrace& trace : traces_) measure(trace, place_of(trace), number);
    }
    for (const double load : options_.loads) measure(first, place_at(load), number);
    for (const uint32_t users : options_.concurrencies)
      measure(first, place_at(users, axis()), number);
    if (!options_.find_max) return;
    // Those that an earlier search left with fewer runs.
    for (const SweepPoint& point : std::vector(state_.sweep.points))
      measure(first, point.place, number);
  }

  void add_band(const serving::Model& model) {
    if (!options_.find_max || state_.signal) return;
    state_.sweep.file.band = band_around(state_.sweep, options_, traces_.front(), model);
    state_.signal = deferred_signal();
  }

  void repeat_doubtful_failures() {
    while (const SweepPoint* failure = state_.signal ? nullptr : state_.sweep.doubtful_failure()) {
      SweepFile::Point place = failure->place;
      place.repeated = true;
      const SweptTrace* trace = trace_of(place);
      if (trace == nullptr) break;
      log::notice(
          fmt::format("the failure of {} is out of line with its neighbours, so it is run again",
                      place.folder));
      run_point(*trace, place);
      search();
    }
  }

  [[nodiscard]] LoadAxis axis() const { return axis_of(options_); }

  static SweepFile::Point place_of(const SweptTrace& trace) {
    return {fmt::format("point-{:.12}", trace.identity.sha256), trace.rate};
  }

  /// Null for a point of a resumed sweep whose trace is no longer listed.
  [[nodiscard]] const SweptTrace* trace_of(const SweepFile::Point& place) const {
    if (axis() != LoadAxis::traces) return &traces_.front();
    const auto found = std::ranges::find_if(
        traces_, [&](const SweptTrace& trace) { return place_of(trace).folder == place.folder; });
    return found != traces_.end() ? &*found : nullptr;
  }

  void search() {
    while (options_.find_max && !state_.signal &&
           state_.sweep.points.size() < options_.max_points) {
      const auto load = next_load(state_.sweep.points, options_.precision);
      if (!load) break;
      for (const uint32_t number : run_numbers()) measure(traces_.front(), place_at(*load), number);
    }
  }

  void open_folder() {
    const OutputOptions& output = options_.run.output;
    if (output.folder) prepare_results_folder({}, *output.folder);
    folder_.emplace(output.folder ? lock_folder(*output.folder) : make_run_folder({}, "sweep"));
    state_.folder = folder_->path;
    const std::string trace = axis() == LoadAxis::traces ? "" : traces_.front().identity.sha256;
    const std::string model = options_.model ? to_yaml(*options_.model) : "";
    const std::string identity = fmt::format(
        "{:016x}",
        hash_text(options_.identity + trace + model + (options_.repeats > 1 ? " repeats" : "")));
    state_.sweep.file = {
        identity, axis() == LoadAxis::traces ? "several traces" : traces_.front().identity.name,
        axis()};
    if (output.folder && is_present(*output.folder / run_file::sweep) && !output.overwrite) {
      const SweepFile earlier = read_sweep_file(*output.folder);
      if (!earlier.points.empty() && (earlier.identity != identity || earlier.axis != axis())) {
        fail(
            "{} holds a sweep of another trace or with other options; repeat its command to resume "
            "it, choose another --out, or pass --overwrite",
            output.folder->string());
      }
      if (!earlier.points.empty()) state_.sweep = load_sweep(*output.folder);
      log::info(
          fmt::format("Resuming, with {} done", count_of(state_.sweep.points.size(), "point")));
    }

    write_sweep_file(state_.folder, state_.sweep.file);
    log::info(fmt::format("The sweep is in {0}; to resume it, repeat the command with --out {0}",
                          state_.folder.string()));
  }

  [[nodiscard]] RunOptions options_for(const SweptTrace& trace,
                                       const SweepFile::Point& place) const {
    RunOptions run = options_at(options_, trace, place.load);
    // A run that is repeated is kept, whatever --overwrite says of earlier sweeps.
    const bool replaces = run.output.overwrite && find_point(place) == nullptr;
    run.output = {
        .folder = state_.folder / place.path(), .overwrite = replaces, .set_aside = !replaces};
    const Pacing& pacing = run.workload.pacing;
    if (pacing.duration != options_.run.workload.pacing.duration) {
      log::notice(fmt::format("at this speed the whole trace lasts only {}",
                              format_duration(pacing.duration.value_or(0ns))));
    }
    return run;
  }

  [[nodiscard]] const SweepPoint* find_point(const SweepFile::Point& place) const {
    const auto& runs = state_.sweep.runs;
    const auto found = std::ranges::find_if(
        runs, [&](const SweepPoint& run) { return run.place.is_same_run(place); });
    return found != runs.end() ? &*found : nullptr;
  }

  /// Runs a point, unless the sweep has it already.
  void measure(const SweptTrace& trace, SweepFile::Point place, uint32_t number) {
    place.run = number;
    if (find_point(place) != nullptr) return;
    run_point(trace, place);
    const SweepPoint* point = find_point(place);
    if (point != nullptr && point->finding == SweepPoint::Finding::outage)
      repeat_after_outage(place);
  }

  /// If the server is still down, the run is refused, and the sweep can be resumed later.
  void repeat_after_outage(const SweepFile::Point& place) {
    const SweptTrace* trace = trace_of(place);
    if (trace == nullptr || state_.signal) return;
    log::notice(fmt::format("the server was down during {}, so it is run again", place.folder));
    run_point(*trace, place);
  }

  void run_point(const SweptTrace& trace, SweepFile::Point place) {
    Sweep& sweep = state_.sweep;
    if (std::exchange(has_run_, true)) wait_until_unix_time(unix_now() + options_.cooldown);
    state_.signal = deferred_signal();
    if (state_.signal) return;
    if (place.run == 1 && options_.run.output.overwrite && find_point(place) == nullptr)
      set_aside_repeats(state_.folder / place.folder);
    const RunOptions run = options_for(trace, place);
    const FinishedRun finished =
        options_.model ? simulate_trace(run, *options_.model) : run_trace(run);
    const Results results = results_of(finished);
    // The rate of a trace whose turns follow the replies is known only now.
    if (axis() == LoadAxis::traces && !results.front().run.info.plan.selected.times_known)
      place.load = results.front().breakdown.offered.requests.value_or(place.load);
    // Only now: until the run has replaced it, the folder may hold that of another sweep.
    std::erase_if(sweep.file.points,
                  [&](const SweepFile::Point& old) { return old.is_same_run(place); });
    sweep.file.points.push_back(place);
    write_sweep_file(state_.folder, sweep.file);

    write_results(finished.folder.path, results);
    if (finished.end.reason == RunEnd::Reason::write_failed) throw Error(finished.end.detail);
    state_.signal = finished.signal;
    sweep.add(place, results.front());
    show_(state_);
  }

  const SweepOptions& options_;
  const std::function<void(const FinishedSweep&)>& show_;
  std::vector<SweptTrace> traces_;
  FinishedSweep state_;
  std::optional<LockedFolder> folder_;
  bool has_run_ = false;
};

}  // namespace

FinishedSweep run_sweep(SweepOptions options,
                        const std::function<void(const FinishedSweep&)>& show) {
  settle_points(options);
  return Sweeper(options, show).run();
}

}  // namespace replay
