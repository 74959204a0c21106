#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "experiment/axes.hpp"

namespace replay {

/// Synthetic rows with no end are the only load whose length the user has left to us.
bool lacks_end(const RunSpec& spec);

/// What a sweep must know of a trace before its first point.
struct SweptTrace {
  std::string name;
  TraceIdentity identity;
  std::optional<Nanos> span;            // At a load of 1, if its timestamps alone decide that.
  std::optional<Nanos> last_timestamp;  // At a load of 1, if it is played at its timestamps.
  bool has_own_text = false;
  double rate = 0;  // Of the rows that a run selects.
};

/// Makes the spec of each point of a sweep. It reads a trace or a model once for all setups that
/// share it. Several threads may ask for the specs of setups that `places_of` has seen.
class PointMaker {
 public:
  PointMaker(SweepOptions options, LoadAxis axis, bool has_load_axis)
      : options_(std::move(options)), axis_(axis), has_load_axis_(has_load_axis) {}

  ExperimentKind kind = ExperimentKind::sweep;

  [[nodiscard]] std::vector<double> listed_loads() const;
  /// The listed points of a setup. Throws an Error if it cannot be run.
  std::vector<Place> places_of(const Setup& labels);
  /// As `Experiment::spec_at`.
  std::optional<RunSpec> spec_at(const Place& place);
  [[nodiscard]] const std::string& trace_name() const {
    return traces_.begin()->second.front().identity.name;
  }

 private:
  struct PreparedSetup {
    RunSpec spec;
    const std::vector<SweptTrace>* traces = nullptr;
  };

  /// Null if a label stands for a secret that is no longer listed.
  const PreparedSetup* setup_of(const Setup& labels);
  void add_model(RunSpec& spec, const Setup& of_model);
  void notice_once(const std::string& notice);
  [[nodiscard]] RunSpec at_load(RunSpec spec, const std::string& trace, double load) const;
  /// The load at which a trace is checked.
  [[nodiscard]] double reference_load() const;
  [[nodiscard]] std::vector<SweptTrace> read_traces(const RunSpec& spec) const;

  SweepOptions options_;
  LoadAxis axis_;
  bool has_load_axis_;
  std::map<Setup, PreparedSetup> setups_;
  std::map<Setup, std::vector<SweptTrace>> traces_;
  std::map<Setup, serving::Model> models_;
  std::shared_ptr<TraceMemo> trace_memo_ = make_trace_memo();
  std::set<std::string> notices_;
};

}  // namespace replay
