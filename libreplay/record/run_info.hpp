#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/enums.hpp"
#include "base/files.hpp"
#include "cache/curve.hpp"
#include "ingest/load.hpp"
#include "protocol/body.hpp"
#include "protocol/priority.hpp"
#include "record/server_info.hpp"
#include "record/slo.hpp"
#include "schedule/dispatch.hpp"
#include "schedule/pacing.hpp"
#include "serving/model.hpp"

namespace replay {

/// Requests before the measured ones, in a closed loop, until the first of its limits.
struct Warmup {
  std::optional<uint64_t> requests;
  std::optional<Nanos> duration;
  std::optional<uint32_t> concurrency;
  std::optional<Nanos> grace_period;  // In place of the run's.

  [[nodiscard]] bool is_wanted() const { return requests || duration; }
};

/// How --for had one kind treated. It holds no secret: a header has only its name here, and a cache
/// salt its number among the run's.
struct KindTreatment {
  std::string kind;
  std::map<std::string, std::string, std::less<>> settings;  // Under the names that --for takes.

  [[nodiscard]] std::string_view setting(std::string_view name) const {
    const auto found = settings.find(name);
    return found != settings.end() ? found->second : std::string_view();
  }
  [[nodiscard]] bool has_own_servers() const {
    return settings.contains("url") || settings.contains("workers");
  }
};

/// All that shapes the load of a run. Runs with equal loads ask the same of their servers.
struct Load {
  TraceIdentity trace;
  uint32_t block_size = 0;
  std::optional<uint32_t> trees;  // How many a Weka trace has, after shaping.
  Shaped shaped;
  std::optional<bool> appends_history;  // Absent if no row has an earlier turn.
  bool marks_own_text = false;
  std::optional<std::string> corpus_sha256;
  BodyOptions body;
  Pacing pacing;
  Warmup warmup;
};

/// What a run must meet in order to count.
struct Rules {
  double min_coverage = 0.95;
  Nanos stall = 30s;
  double max_error_rate = 0.1;
  Nanos max_lateness = 250ms;
  double max_length_error = 0.1;  // 1 turns the check off.
  std::vector<Slo> slos;

  bool operator==(const Rules&) const = default;
};

/// A corpus on the Hugging Face hub, as AIPerf names it.
struct PublicDataset {
  std::string loader;
  std::string repo;
};

/// What AIPerf's exports state of a run, and the rules by which AIPerf would judge it.
struct AiperfRules {
  bool in_force = false;  // They take the place of our own, as under `replay profile`.
  std::optional<std::string> scenario;
  bool is_overridden = true;  // The run breaks the scenario's rules.
  std::optional<PublicDataset> dataset;
  std::optional<double> failed_request_threshold;
  /// The results leave out the requests that began before this. The pacing's duration includes it.
  std::optional<Nanos> measurement_start;
  std::optional<Nanos> window_interval;  // Between the starts of the summaries in windows/.
};

/// Where a run's records come from.
BOOST_DEFINE_FIXED_ENUM_CLASS(Source, uint8_t, server, stub, simulation, other_tool, recording)

/// What is known of a run's rows before it starts.
struct Plan {
  Selection selected;  // The shard's rows, with the times of the whole run.
  Shard shard;
  Selection whole;                         // Of all shards.
  std::vector<CurvePoint> capacity_curve;  // Of one LRU tier, if the order is known ahead.
};

/// What a folder that joins shards knows of them.
struct Merged {
  uint32_t shards = 0;              // 0 in any other folder.
  std::optional<Nanos> start_skew;  // Between the shards' delays in sending their first rows.
};

/// The time of a simulation's steps by the fastest and the slowest of the model's rivals, as a
/// multiple of that by its fitted constants.
struct StepTimeBand {
  double low = 1;
  double high = 1;
};

/// What a simulated run was made with.
struct SimulationInfo {
  serving::Deployment deployment;
  std::optional<serving::StepTime> step_time;  // Without one, the run has no latencies.
  std::optional<std::string> calibrated_on;
  std::optional<double> fit_error;
  bool fitted_to_curve = false;
  std::optional<StepTimeBand> band;
  std::vector<std::string> caveats;  // What lies outside the calibration.
  std::string real_command;          // That sends the same load to a server.
};

/// run.json: all that a rebuild of the results needs besides the records. It holds no secret.
struct RunInfo {
  std::string replay_version;
  std::string id;
  std::string command;  // That repeats the run with a fresh seed.
  std::string label;    // The user's name for it, if any.
  Source source = Source::server;
  Nanos start{};  // The Unix time from which the schedule counts.
  uint64_t seed = 0;
  std::optional<bool> seed_pinned;  // The user chose it. Older folders do not say.
  uint32_t threads = 1;
  Nanos slice_duration = 1s;
  std::optional<uint32_t> gpus;  // Of the whole deployment, as the user said.

  Load load;
  std::vector<KindTreatment> kinds;  // By name.
  Plan plan;
  ServerInfo server;
  Rules rules;
  AiperfRules aiperf;
  Merged merged;
  std::optional<SimulationInfo> simulation;  // Under Source::simulation.
  std::vector<std::string> warnings;         // From before the run.

  /// All runs have latencies and rates, but for a simulation that gives only cache figures.
  [[nodiscard]] bool has_times() const { return !simulation || simulation->step_time; }

  [[nodiscard]] Priority priority_of(std::string_view kind) const {
    for (const KindTreatment& one : kinds) {
      if (one.kind == kind)
        return enum_named<Priority>(one.setting("priority")).value_or(Priority::normal);
    }
    return Priority::normal;
  }

  /// In AgentX a context overflow is neither a success nor an error, and has a limit of its own.
  [[nodiscard]] bool sets_overflows_apart() const { return aiperf.in_force && load.pacing.lanes; }

  /// Of all the shards that the folder joins.
  [[nodiscard]] uint64_t total_concurrency() const {
    if (const auto& lanes = load.pacing.lanes) return plan.shard.share_of(lanes->count);
    return uint64_t{load.pacing.concurrency.value_or(1)} * std::max(merged.shards, 1U);
  }
};

/// end.json.
struct RunEnd {
  enum class Reason : uint8_t { finished, interrupted, stopped_early, write_failed };
  BOOST_DESCRIBE_NESTED_ENUM(Reason, finished, interrupted, stopped_early, write_failed)

  Nanos time{};
  Reason reason = Reason::finished;
  std::string detail;
  uint64_t started = 0;  // Requests. More than there are records if some could not be written.

  // As in Accounts. Other tools and format 1 do not tell these.
  std::optional<Selection> due;
  std::optional<uint64_t> never_due;
  uint64_t skipped = 0;
  std::vector<CurvePoint> capacity_curve;  // In the real order, if run.json has none.

  void note(const Accounts& accounts) {
    started = accounts.sent;
    due = accounts.due;
    never_due = accounts.never_due;
    skipped = accounts.skipped;
  }
};

}  // namespace replay
