#pragma once

#include <cstdint>
#include <optional>

#include "base/enums.hpp"
#include "base/units.hpp"

namespace replay {

/// What decides when a conversation begins. A row with no session is a conversation of one turn.
enum class Timing : uint8_t {
  timestamps,
  closed_loop,  // One begins when another ends.
  rate,
  lanes,  // A closed loop of agent trees, as AgentX plays it.
};
BOOST_DESCRIBE_ENUM(Timing, timestamps, closed_loop, rate, lanes)

BOOST_DEFINE_FIXED_ENUM_CLASS(Arrivals, uint8_t, poisson, constant)

/// The order of the conversations, where their timestamps do not decide it.
enum class Order : uint8_t {
  trace,
  shuffled,  // Anew for each lap.
  random,    // Drawn with replacement.
};
BOOST_DESCRIBE_ENUM(Order, trace, shuffled, random)

/// What `concurrency` counts.
enum class CapUnit : uint8_t {
  requests,
  conversations,  // A conversation keeps its slot between its turns.
};
BOOST_DESCRIBE_ENUM(CapUnit, requests, conversations)

/// Which conversations get the same text for the same hash id.
enum class Prefixes : uint8_t {
  per_lap,
  shared,
  per_conversation,
  synthetic,  // All do, but each lap has other text behind it. It is Trace::laps_share_ids.
};
BOOST_DESCRIBE_ENUM(Prefixes, per_lap, shared, per_conversation, synthetic)

inline constexpr Nanos default_grace_period = 300s;

/// How agent trees are played in lanes. The defaults are AgentX's.
struct LaneOptions {
  uint32_t count = 0;  // Of all shards together.
  // A lane's first tree starts between these shares of its recorded time.
  double earliest_start = 0.25;
  double latest_start = 0.75;
  // After the primers, lanes play on with no delays: each for so many requests, or all for so long.
  uint32_t warmup_requests = 10;
  std::optional<Nanos> warmup_duration;
  Nanos warmup_grace_period = 1800s;
  // How long a tree, and how long the whole run, may have nothing in flight.
  std::optional<Nanos> tree_idle_cap = 300s;
  std::optional<Nanos> idle_cap = 10s;
  bool starts_cold = false;      // No primer puts the context before a start point into the cache.
  bool starts_in_burst = false;  // Every lane sends at once when a phase begins.
  /// AIPerf 0.12.0 differs from AgentX's own harness in two rules: a turn that a join holds loses
  /// its delay, and no idle cap moves a child's first turn.
  bool as_aiperf_0_12 = false;
};

/// When requests are sent, and how long they may take.
struct Pacing {
  Timing timing = Timing::timestamps;
  std::optional<Nanos> duration;  // On the replay's clock, after `speed`.
  bool may_end_early = false;     // A run whose rows run out before `duration` is complete.
  double speed = 1;               // Divides the trace's timestamps and delays, but not `rate`.
  std::optional<double> rate;     // Conversations a second, under Timing::rate.
  Arrivals arrivals = Arrivals::poisson;

  std::optional<uint32_t> concurrency;  // A closed loop always has one.
  CapUnit cap_unit = CapUnit::requests;
  std::optional<Nanos> ramp;  // The concurrency rises from 1 over this time.

  /// The users of a closed loop get out of step after their first conversation.
  bool spreads_users = false;

  // These are for a closed loop or a rate.
  Order order = Order::trace;
  bool loop = false;  // Go round the trace until `duration` or one of the next two.
  std::optional<uint64_t> max_rows;
  std::optional<uint64_t> max_conversations;
  Prefixes prefixes = Prefixes::per_lap;
  std::optional<uint64_t> seed;  // Of the order, the arrivals and the start points, where random.
  std::optional<LaneOptions> lanes;  // Under Timing::lanes.

  Nanos grace_period = default_grace_period;
  Nanos timeout = 1h;

  [[nodiscard]] bool is_closed_loop() const { return timing == Timing::closed_loop || lanes; }
  /// Of a closed loop.
  [[nodiscard]] uint32_t slots() const { return lanes ? lanes->count : concurrency.value_or(1); }
  [[nodiscard]] bool is_random() const {
    return lanes || order != Order::trace ||
           (timing == Timing::rate && arrivals == Arrivals::poisson);
  }
  /// Whether only the server's speed limits the number of rows.
  [[nodiscard]] bool is_endless() const {
    return lanes || (is_closed_loop() && loop && !max_rows && !max_conversations);
  }
  /// Whether a later turn's timestamp is used, if it has one.
  [[nodiscard]] bool uses_timestamps() const { return !is_closed_loop(); }
  /// Plays share prompt text only within one set.
  [[nodiscard]] uint32_t prefix_set_of(uint32_t play, uint32_t lap) const {
    if (prefixes == Prefixes::shared) return 0;
    return prefixes == Prefixes::per_conversation ? play + 1 : lap;
  }
  [[nodiscard]] bool is_over_at(Nanos time) const { return duration && time >= *duration; }
};

/// One of several processes that share a run. It has every `count`th play of a conversation.
struct Shard {
  uint32_t index = 0;
  uint32_t count = 1;

  [[nodiscard]] bool has(uint32_t play) const { return play % count == index; }
  /// How many of the first `total` it has.
  [[nodiscard]] uint64_t share_of(uint64_t total) const {
    return (total + count - 1 - index) / count;
  }
};

}  // namespace replay
