#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "results/run_data.hpp"

namespace replay {

/// Shares of prompt tokens.
struct HitRates {
  std::optional<double> ideal;      // With unlimited capacity, over the rows that were sent.
  std::optional<double> predicted;  // The same for the tiers that the run was given.
  std::optional<double> reported;
};

HitRates hit_rates(const RunData& run, Records records);

/// The share of prompt tokens that the replies said were cached. If any reply of the run said so,
/// the others count as 0, since vLLM and SGLang leave the field out on a miss.
std::optional<double> reported_hit_rate(const RunData& run, Records records);

/// Successful requests that were reported a block or more short of their ideal.
struct Shortfall {
  uint64_t requests = 0;
  uint64_t tokens = 0;
  std::vector<uint32_t> first_lines;  // Of the trace.
};

struct Shortfalls {
  Shortfall all;
  /// Those of them that started before the request with their prefix had its first token.
  Shortfall in_prefill;
};

/// Nothing if the server reported no cached tokens.
std::optional<Shortfalls> find_shortfalls(const RunData& run);

/// The share of the prompt tokens by which the reported hits exceed what the trace and the chat
/// template can explain; 0 if they do not.
double unexplained_hits(const RunData& run);

/// Whether every reply called most of its prompt cached, so that no request of the run can have
/// brought those tokens. It needs no ideal hits, which a row with its own text lacks.
bool no_prompt_was_new(const RunData& run);

}  // namespace replay
