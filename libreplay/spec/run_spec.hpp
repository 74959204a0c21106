#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cache/model_config.hpp"
#include "cache/options.hpp"
#include "http/target.hpp"
#include "record/folder.hpp"
#include "record/run_info.hpp"
#include "scrape/endpoint.hpp"
#include "serving/model_fields.hpp"
#include "spec/command.hpp"
#include "spec/kinds.hpp"
#include "stub/options.hpp"

namespace replay {

/// What answers a run's requests.
enum class Backend : uint8_t { server, stub, simulation };

/// A prefix cache as the flags give it. A capacity may be in GB, which becomes tokens only once all
/// flags are known.
struct CacheSettings {
  std::vector<std::pair<std::string, std::string>> tiers;  // Names and capacities.
  std::optional<std::string> pin;
  bool inclusive = false;
  std::vector<Policy> policies;  // `analyze` compares several.
  std::optional<fs::path> model_config;
  std::optional<uint32_t> bytes_per_value;
  std::optional<KvBytes> token;  // As given, or from the model's config.json.

  /// With the first of the policies. Throws an Error for a capacity that cannot be read.
  [[nodiscard]] CacheOptions options() const;
};

/// Everything about one run. spec/settings.cpp declares the flag of each field.
struct RunSpec {
  // Which rows are sent, and when.
  TraceOptions trace;
  Pacing pacing;
  LaneOptions lanes;             // With a count, they go into the pacing.
  bool may_spread_users = true;  // See Pacing::spreads_users.
  bool allows_wrap = false;      // Two lanes may send the very same prompts.
  Warmup warmup;
  std::optional<uint32_t> max_context;
  std::vector<KindSpec> kinds;  // By name.

  // The requests.
  BodyOptions body;  // With no model, the server's only one is taken.
  std::optional<fs::path> corpus;
  std::optional<uint64_t> seed;
  /// The seed of a random schedule if the pacing has none. Without it, the run's own seed is used.
  std::optional<uint64_t> default_schedule_seed;
  /// The same for the start points of lanes, unless `seed` is pinned. 42 is AgentX's.
  std::optional<uint64_t> default_lane_seed = 42;
  bool fresh_markers = false;  // Cache-busting markers differ between runs that have one seed.

  // What answers them.
  Backend backend = Backend::server;
  std::vector<Url> urls;
  HttpOptions http;
  StubOptions stub;
  bool replaces_stub_log = false;       // An earlier run of the same experiment wrote it.
  std::optional<fs::path> like;         // A run folder or a model file.
  serving::Overrides deployment;        // Changes to the deployment of `like`.
  std::optional<serving::Model> model;  // What those two give, once it has been loaded.
  CacheSettings cache;
  MetricsOptions metrics;

  // Before the first row.
  Nanos wait_ready{};
  Nanos wait_interval = 500ms;
  bool require_ready = false;  // It also waits for the model's name, and never goes on without.
  bool probe = true;
  bool force = false;
  bool objections_only_warn = false;  // As `force`, but for the schedule and the preflight alone.
  bool awaits_idle_server = false;
  std::optional<Shard> shard;
  std::optional<Nanos> start_at;  // The Unix time at which the first row is due.
  std::optional<uint32_t> threads;

  // The verdict and the results.
  Rules rules;
  AiperfRules aiperf;
  bool stops_on_miss = false;  // It ends once an objective can no longer be met.
  OutputOptions output;
  std::string label;
  std::optional<uint32_t> gpus;
  Nanos slice_duration = 1s;

  /// The flags that the user gave. One that has no effect is refused, whereas the same value from a
  /// scenario file is dropped with a notice.
  std::vector<Given> given;
  std::optional<fs::path> scenario_file;  // compat/ has applied it.
  std::optional<std::string> command;     // In place of the one that `given` makes.

  [[nodiscard]] bool has(std::string_view flag) const;
  /// Whether --for brings rows of its own, and whether the mix then has synthetic ones.
  [[nodiscard]] bool adds_kinds() const;
  [[nodiscard]] bool has_kind_rates() const;
  /// What --for says of the kind that results call `name`, or null.
  [[nodiscard]] const KindSpec* find_kind(std::string_view name) const;
  [[nodiscard]] bool goes_on_despite_objections() const { return force || objections_only_warn; }
  /// The first flag that was given of those that only a model of a deployment takes, or null.
  [[nodiscard]] const Given* first_model_flag() const;
};

/// Throws an Error for settings of a run that do not go together, and fills in what follows from
/// several of them or from the environment.
RunSpec settled(RunSpec spec);
/// Throws an Error unless it is clear where the rows come from.
void check_source(const RunSpec& spec);

/// `spec.deployment`, with the pool and the host tier of --tier. Throws an Error for a tier or a
/// policy that the model does not have.
serving::Overrides deployment_overrides(const RunSpec& spec);

/// Adds a header that is to carry the conversation's id. Throws an Error for an unfit name.
void add_session_header(BodyOptions& body, std::string_view name);

}  // namespace replay
