#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/units.hpp"
#include "serving/block_pool.hpp"

namespace replay::serving {

/// One request on its way through a cluster. Its driver owns it, and keeps it in place until it has
/// ended or is cancelled.
struct Request {
  // What the driver gives.
  uint64_t id = 0;  // No other has it.
  Tokens tokens;
  uint32_t prompt_tokens = 0;  // With the template's.
  uint32_t output_tokens = 0;
  std::optional<uint64_t> session;
  bool keeps_token_times = false;
  // Where a recorded run is played again, what the real servers did.
  std::optional<uint32_t> known_worker;
  std::optional<uint32_t> known_hit;

  // What becomes of it.
  uint32_t worker = 0;
  std::optional<uint32_t>
      cached_tokens;            // As of its first admission, which is what engines report.
  uint32_t prefill_rounds = 0;  // Steps before a token, also those after a preemption.
  uint32_t generated = 0;
  Nanos first_token{};
  Nanos last_token{};
  std::vector<Nanos> token_times;

  // The worker's.
  Nanos queued{};
  Nanos loaded{};  // When its hit in host memory is on the GPU.
  uint32_t computed = 0;
  bool is_decoding = false;
  Hold hold;

  [[nodiscard]] uint32_t known_tokens() const { return prompt_tokens + generated; }
  [[nodiscard]] uint32_t tokens_to_compute() const { return known_tokens() - computed; }
  [[nodiscard]] bool has_ended() const { return generated == output_tokens; }
};

}  // namespace replay::serving
