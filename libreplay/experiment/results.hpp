#pragma once

// What an experiment has found, and the file in its folder that lists its runs.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "experiment/sweep.hpp"

namespace replay {

/// The question that an experiment answers, and so the page that it gets.
BOOST_DEFINE_FIXED_ENUM_CLASS(ExperimentKind, uint8_t,
                              sweep,    // How does one setup behave across loads?
                              setups,   // Which of several setups meet the objectives?
                              repeats)  // How much does one run vary?

struct ExperimentInfo {
  ExperimentKind kind = ExperimentKind::sweep;
  /// Repeats, and the jobs of `profile`. Their runs stand by themselves, and none is made again for
  /// what it found. They are listed in series.json, and the runs of a sweep in sweep.json.
  bool is_series = false;
  std::string trace;
  LoadAxis axis = LoadAxis::speed;
  /// What a load of 1 is as a multiple of the trace's own, by --speed and --copies.
  std::optional<double> base_load;
  std::optional<Search> search;
  std::optional<double> gpu_price;  // Of an hour.
  bool interrupted = false;         // Or still going.
};

struct ExperimentResults {
  ExperimentInfo info;
  std::vector<Place> places;  // Of the runs so far, whether or not they reached their end.
  std::vector<Sweep> sweeps;  // One for each setup.

  /// Adds the sweep of this setup if there is none yet.
  Sweep& sweep_of(const Setup& labels);
  /// Judges a run, which replaces an earlier one in its place.
  void add(const Place& place, const Result& result);
  /// Null unless a run in this place has reached its end.
  [[nodiscard]] const SweepPoint* find_run(const Place& place) const;
};

void write_experiment(const fs::path& folder, const ExperimentResults& results);
/// The experiment of any release in `folder`, if there is one, with none of its runs loaded yet.
/// Throws an Error that names the file and the field.
std::optional<ExperimentResults> read_experiment(const fs::path& folder);
/// With `gpus`, if given, in place of the runs' own.
void load_runs(const fs::path& folder, ExperimentResults& results,
               std::optional<uint32_t> gpus = std::nullopt);

/// The runs in a folder of repeats, ours or AIPerf's, in their order. None in any other folder.
std::vector<fs::path> repeats_in(const fs::path& folder);
/// The runs of the experiment in `folder` that measured the server, or else `folder` itself. Throws
/// an Error for an experiment that has none.
std::vector<fs::path> measured_runs_in(const fs::path& folder);
/// The runs of each setup, round by round. Throws an Error unless the experiment in `folder` has
/// ended, and has two setups at one load.
std::array<std::vector<fs::path>, 2> sides_in(const fs::path& folder,
                                              const ExperimentResults& results);

/// Moves the runs of an earlier series out of the way, so that they are not taken for the next's.
void set_aside_series(const fs::path& folder);

/// Whether the folder holds a comparison of setups by release 0.1.0, which kept only its report.
bool holds_plan_without_runs(const fs::path& folder);

}  // namespace replay
