#pragma once

#include <optional>
#include <span>

#include "base/units.hpp"
#include "scrape/prometheus.hpp"

namespace replay {

/// What one scrape says of whether an engine is at work. What it does not say is unset.
struct Snapshot {
  std::optional<double> requests;  // That run or wait.
  std::optional<double> prompt_tokens, output_tokens;
  std::optional<double>
      kv_usage;  // It moves while requests decode, where tokens are counted only at their ends.
  bool is_frontend = false;
  Nanos publishing_delay{};

  bool operator==(const Snapshot&) const = default;
};

Snapshot snapshot_of(const Exposition& scrape);

/// The output tokens that the same endpoints have counted between two moments. Frontends count
/// only if no worker does. Nothing if no endpoint has such a counter.
std::optional<double> output_between(std::span<const Snapshot> before,
                                     std::span<const Snapshot> after);

}  // namespace replay
