#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/units.hpp"
#include "cache/options.hpp"
#include "serving/model.hpp"

namespace replay {

/// What a client can see of tokens that are not streamed.
enum class Hiding : uint8_t {
  reasoning,     // The usage counts them as reasoning.
  empty_deltas,  // Each has an event with no text, and every event has the usage so far.
  silence,
};

inline constexpr auto hiding_names =
    std::to_array<std::string_view>({"reasoning", "empty-deltas", "silence"});

/// What goes wrong, for rehearsals. Which requests it hits follows from `seed` and their order.
struct StubFaults {
  uint64_t seed = 0;
  double error_rate = 0;
  int error_status = 500;
  double stream_error_rate = 0;
  double cut_rate = 0;
  double abort_rate = 0;
  double hang_rate = 0;
  std::optional<uint32_t> fail_over;  // Output tokens.
  Nanos stall_at{};                   // From the first request.
  Nanos stall_for{};
  std::optional<Nanos> idle_timeout;
  uint32_t tokens_per_chunk = 1;
  uint32_t reasoning_tokens = 0;
  bool omit_usage = false;

  // Ways of doing less work than was asked for, or of seeming faster.
  std::optional<uint32_t> stop_after;
  std::optional<uint32_t> reply_tokens;
  std::optional<uint32_t> truncate_prompts;
  bool pad_usage = false;
  bool claim_cached = false;
  uint32_t buffer = 1;  // Tokens.
  double hidden_share = 0;
  Hiding hiding = Hiding::reasoning;
};

struct StubOptions {
  std::string host = "127.0.0.1";
  uint16_t port = 8000;  // 0: any free one.
  std::string model = "stub";
  std::set<std::string> adapters;  // It lists them beside the model.
  Nanos ttft = 20ms;
  Nanos itl = 2ms;
  std::optional<uint32_t> prefill_rate;  // Uncached tokens a second, shared by all requests.
  std::optional<uint32_t> max_running;
  CacheOptions cache{.tiers = {{"gpu", 4'000'000}}};
  uint32_t page_size = 16;
  bool sglang_metrics = false;         // Otherwise /metrics has vLLM's names.
  std::optional<serving::Model> like;  // If set, this model decides all times and hits.
  std::optional<uint32_t> max_context;
  std::optional<fs::path> log;
  StubFaults faults;

  /// Makes the stub serve a model of a deployment. Probes are then answered at once, and a request
  /// that no KV pool could hold is refused.
  void follow(const serving::Model& deployment_model) {
    like = deployment_model;
    ttft = itl = 0ns;
    max_context = static_cast<uint32_t>(std::min<uint64_t>(max_context.value_or(1'000'000'000),
                                                           like->deployment.longest_request()));
  }
};

}  // namespace replay
