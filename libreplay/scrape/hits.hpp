#pragma once

#include <optional>
#include <string>

#include "scrape/counters.hpp"

namespace replay {

/// An engine's prompt tokens and the hits among them. A tier that it does not tell apart is unset.
struct HitCounts {
  Amounts prompt;
  std::optional<Amounts> gpu, cpu, disk, external;
  Amounts storage;  // Hits that may be the disk's or external. If there are any, neither is known.
  Amounts unsplit;  // Hits of no known tier. If there are any, no tier's rate is known.
  std::string gap;  // Why the hits beyond the GPU's are not all known, if so.
  std::string absent;  // Why no hits are known, if so.
};

/// Shares of the prompt tokens, by the server's own counters.
struct ServerHits {
  std::optional<double> gpu, cpu, disk, external, overall;
  std::string reason;  // Why a share is unknown, if one is.
};

/// Whether in each of its domains `part` is a count, and at most `whole`.
bool is_within(const Amounts& part, const Amounts& whole);

/// Checks each domain, and then divides sums.
ServerHits hit_rates_of(const HitCounts& counts, std::optional<bool> kv_offload);

}  // namespace replay
