// A real run, reduced to what the model needs, and played through the model.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "results/run_data.hpp"
#include "serving/tokens.hpp"
#include "serving/worker.hpp"
#include "trace/trace.hpp"

namespace replay {

/// What one request took, in ms.
struct Latencies {
  std::optional<double> ttft, itl;
};

/// A request of a real run, with what it takes to play it through the model.
struct PastRequest {
  Nanos start{};  // From the first.
  Nanos end{};
  uint32_t prompt_tokens = 0;
  uint32_t output_tokens = 0;
  serving::Tokens tokens;
  uint64_t session = 0;
  Tenant tenant;  // Its priority is 0 for normal, and lower for more urgent.
  uint32_t url_index = 0;
  std::optional<uint32_t> hit;  // As its reply reported it.
  Latencies measured;

  // Its place among the other requests.
  uint32_t ended_before = 0;
  Nanos pause{};           // Since the last start or end before it.
  uint32_t in_flight = 0;  // Other requests, when this one started.
  uint64_t tokens_in_flight = 0;
};

/// What a curve says of a load, in place of each request's latencies.
struct Means {
  double ttft_ms = 0;
  double tpot_ms = 0;
  std::optional<double> ttft_p50_ms, output_tokens_per_s;
};

struct PastRun {
  std::vector<PastRequest> requests;  // By start.
  uint32_t template_tokens = 0;
  bool knows_prefixes = false;
  bool knows_hits = false;
  bool knows_workers = false;   // Each URL is one.
  bool is_closed_loop = false;  // Or was held at a cap.
  std::optional<Means> means;   // If it stands for a row of a curve.
};

/// Whether each record has a row of the same length at its place in the trace.
bool is_run_of(const RunData& run, const Trace& trace);

/// Whether the records say which prefixes they share, as ours do.
bool records_hold_prefixes(const RunData& run);

/// `trace`, if there is one, has passed `is_run_of`.
PastRun past_run_of(const RunData& run, const Trace* trace,
                    std::optional<uint32_t> template_tokens);

/// How a recorded run is played through the model.
struct PlaybackRules {
  /// Only the requests that had ended by then are measured.
  Nanos until = Nanos::max();
  /// Each request waits until as many others have ended as had in the run, so the load stays the
  /// run's however wrong the step time is. Otherwise each is sent at its recorded time.
  bool is_paced = false;
  /// A request hits what its reply said, whatever the model's cache holds.
  bool forces_hits = false;
};

struct Playback {
  std::vector<Latencies> latencies;  // Indexed like `PastRun::requests`, as is `hits`.
  std::vector<uint32_t> hits;
  serving::Counts counts;

  /// With all four figures.
  [[nodiscard]] Means means() const;
};

/// Each of the requests fits into a pool.
Playback play_back(const PastRun& run, const PlaybackRules& rules,
                   const serving::Deployment& deployment, const serving::StepTime& step_time);

}  // namespace replay
