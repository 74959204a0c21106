#pragma once

#include <memory>
#include <optional>

#include "schedule/virtual_run.hpp"

namespace replay {

/// The order of a run's requests where the real one cannot be seen: in `analyze`, and in a shard,
/// which does not see the others. In an open loop, each row comes at its earliest time. In a closed
/// loop, every request takes one second, and in lanes as long as it was recorded to.
/// The lanes' warm-up comes first.
class AssumedOrder {
 public:
  /// For all `shards` of a run together.
  AssumedOrder(const Trace& trace, const Pacing& pacing, uint32_t shards = 1);

  std::optional<Dispatch> next();

 private:
  void begin_lanes(bool is_warmup);

  const Trace& trace_;
  Pacing pacing_;
  size_t next_row_ = 0;  // By timestamps, the order is simply that of the rows.
  std::unique_ptr<Lanes> lanes_;
  bool is_warmup_ = false;
  std::unique_ptr<Scheduler> scheduler_;
  std::optional<VirtualRun> run_;
};

/// Whether a run is sure to send its rows in that order, however fast the server is.
inline bool order_is_certain(const Trace& trace, const Pacing& pacing) {
  return trace.edges.empty() && !pacing.is_closed_loop();
}

}  // namespace replay
