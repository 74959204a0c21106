#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/json_writer.hpp"
#include "base/units.hpp"
#include "cache/curve.hpp"
#include "cache/options.hpp"
#include "prompt/body.hpp"
#include "record/slo.hpp"
#include "trace/load.hpp"

namespace replay {

/// When requests are sent, and how long they may take.
struct Pacing {
  std::optional<Nanos> duration;  // On the replay's clock, after `speed`.
  double speed = 1;
  std::optional<uint32_t> concurrency;
  Nanos grace_period = 300s;
  Nanos timeout = 1h;
  bool closed_loop = false;         // A conversation begins when another ends.
  bool caps_conversations = false;  // One keeps its place under `concurrency` between its turns.
};

/// Requests before the measured ones, in a closed loop, until the first of its limits.
struct Warmup {
  std::optional<uint64_t> requests;
  std::optional<Nanos> duration;
  std::optional<uint32_t> concurrency;
};

/// What AIPerf's flags and scenarios add.
struct AiperfRules {
  bool decide_exit = false;  // The run is `replay profile`'s.
  std::optional<std::string> scenario;
  std::optional<double> failed_request_threshold;
};

/// What a run must meet in order to count.
struct Rules {
  double min_coverage = 0.95;
  Nanos stall = 30s;
  double max_error_rate = 0.1;
  Nanos max_lateness = 250ms;
  std::vector<Slo> slos;
};

struct KindRows {
  std::string kind;  // As results name it.
  uint64_t rows = 0;
};

/// The rows that a run sends: the first ones of its trace.
struct Selection {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
  Nanos last_due{};
  Nanos duration{};                       // --duration, or else the last due time.
  bool cut = false;                       // The trace has later rows.
  std::optional<uint64_t> output_tokens;  // Unknown if a row has no limit.
  std::vector<KindRows> kinds;

  /// The time over which the rows are offered.
  [[nodiscard]] Nanos length() const { return cut ? duration : last_due; }
};

/// One of several processes that share a run. It has every `count`th conversation.
struct Shard {
  uint32_t index = 0;
  uint32_t count = 1;

  [[nodiscard]] bool has(const Row& row) const { return row.conversation % count == index; }
};

/// What a folder that joins shards knows of them.
struct Merged {
  uint32_t shards = 0;              // 0 in any other folder.
  std::optional<Nanos> start_skew;  // Between the shards' delays in sending their first rows.
};

/// What the preflight learned about the server.
struct ServerFacts {
  bool is_stub = false;
  std::optional<uint32_t> context_limit;
  std::optional<int64_t> template_tokens;  // What the server adds to a prompt.
  std::optional<bool> reports_usage;
};

/// What a scraped endpoint is, in the order of `role_names`.
enum class Role : uint8_t { none, unified, prefill, decode, several, gpu };

inline constexpr auto role_names =
    std::to_array<std::string_view>({"none", "unified", "prefill", "decode", "several", "gpu"});

struct MetricsSource {
  std::string url;
  Role role = Role::none;
};

struct MetricsInfo {
  std::vector<MetricsSource> sources;
  Nanos interval = 1s;
  std::optional<bool> kv_offload;  // Not declared is not the same as off.
};

/// run.json: all that a rebuild of the results needs besides the records. It holds no secret.
struct RunInfo {
  std::string replay_version;
  std::string id;
  std::string command;  // That repeats the run with a fresh seed.
  TraceIdentity trace;
  uint32_t block_size = 0;
  Shaped shaped;
  std::optional<bool> appends_history;  // Absent if no row has an earlier turn.
  std::optional<std::string> corpus_sha256;
  uint64_t seed = 0;
  std::vector<std::string> urls;
  BodyOptions body;
  Pacing pacing;
  Rules rules;
  Warmup warmup;
  AiperfRules aiperf;
  CacheOptions cache;  // With tiers, what the run predicts hits for.
  Nanos slice_duration = 1s;
  uint32_t threads = 1;
  Selection selected;
  Shard shard;
  Selection whole;  // Of all shards. In `selected`, the times are the whole run's too.
  Merged merged;
  std::vector<CurvePoint> capacity_curve;  // Of one LRU tier, for the selected rows.
  ServerFacts server;
  MetricsInfo metrics;
  std::vector<std::string> warnings;  // From before the run.
  Nanos start{};                      // The Unix time at which the first row was due.
};

/// end.json.
struct RunEnd {
  enum class Reason : uint8_t { finished, interrupted, stopped_early, write_failed };

  Nanos time{};
  Reason reason = Reason::finished;
  std::string detail;
  uint64_t started = 0;  // Requests. More than there are records if some could not be written.
};

std::string to_json(const RunInfo& info);
std::string to_json(const RunEnd& end);
/// The `options` object of run.json.
void write_options(JsonWriter& json, const RunInfo& info);

// These throw an Error that names the file and the field.
RunInfo read_run_info(const fs::path& file);
RunEnd read_run_end(const fs::path& file);

}  // namespace replay
