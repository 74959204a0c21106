#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ingest/load.hpp"
#include "protocol/body.hpp"
#include "schedule/pacing.hpp"

namespace replay {

/// Requests before the measured ones, in a closed loop, until the first of its limits.
struct Warmup {
  std::optional<uint64_t> requests;
  std::optional<Nanos> duration;
  std::optional<uint32_t> concurrency;
  std::optional<Nanos> grace_period;  // In place of the run's.

  [[nodiscard]] bool is_wanted() const { return requests || duration; }
};

/// All that shapes the load of a run. Runs with equal loads ask the same of their servers.
struct Load {
  TraceIdentity trace;
  uint32_t block_size = 0;
  std::optional<uint32_t> trees;  // How many a Weka trace has, after shaping.
  Shaped shaped;
  std::optional<bool> appends_history;  // Absent if no row has an earlier turn.
  std::optional<std::string> corpus_sha256;
  BodyOptions body;
  Pacing pacing;
  Warmup warmup;
};

/// An option's key in run.json, and what a message calls it.
struct Option {
  std::string_view key;
  std::string_view label;

  operator std::string_view() const { return key; }
};

/// The one list of the options that shape the load. run.json is written and read by it, and
/// `compare` and `merge` check each entry. `io` is as in record/fields.hpp.
void list_load_options(auto& io, auto& load) {
  auto& body = load.body;
  io.choice(Option{"endpoint_type", "the endpoint"}, body.endpoint, enum_names<Endpoint>);
  io(Option{"streaming", "streaming"}, body.stream);
  io(Option{"path", "the path"}, body.path);
  io(Option{"include_usage", "include_usage"}, body.include_usage);
  io(Option{"ignore_eos", "ignore_eos"}, body.ignore_eos);
  io(Option{"legacy_max_tokens", "legacy_max_tokens"}, body.legacy_max_tokens);
  io.list(Option{"extra", "--extra"}, body.extra, [](auto& item, auto& field) {
    item("name", field.name);
    item("json", field.json);
  });
  io.or_default(Option{"session_headers", "the session header"}, body.session_headers);
  io.or_default(Option{"shares_system_prompt", "sharing the system prompt"},
                body.shares_system_prompt);
  io(Option{"appends_history", "appending the history"}, load.appends_history);
  io(Option{"corpus_sha256", "the corpus"}, load.corpus_sha256);

  io(Option{"dynamo_session_timeout", "Dynamo's session control"}, body.dynamo_session_timeout);
  auto& pacing = load.pacing;
  io.flag("closed_loop", pacing.timing, Timing::closed_loop);
  io.choice_or_default(Option{"timing", "the timing"}, pacing.timing, enum_names<Timing>);
  io(Option{"duration_ns", "the duration"}, pacing.duration);
  io(Option{"speed", "the speed"}, pacing.speed);
  io(Option{"rate", "the rate"}, pacing.rate);
  io.choice_or_default(Option{"arrivals", "the arrival pattern"}, pacing.arrivals,
                       enum_names<Arrivals>);
  io(Option{"concurrency", "the concurrency limit"}, pacing.concurrency);
  io.flag("caps_conversations", pacing.cap_unit, CapUnit::conversations);
  io.choice_or_default(Option{"cap_unit", "what the limit counts"}, pacing.cap_unit,
                       enum_names<CapUnit>);
  io(Option{"ramp_ns", "the ramp"}, pacing.ramp);
  io.choice_or_default(Option{"order", "the order"}, pacing.order, enum_names<Order>);
  io.or_default(Option{"loop", "looping"}, pacing.loop);
  io(Option{"max_rows", "the limit on rows"}, pacing.max_rows);
  io(Option{"max_conversations", "the limit on conversations"}, pacing.max_conversations);
  io.choice_or_default(Option{"prefixes", "the sharing of prefixes"}, pacing.prefixes,
                       enum_names<Prefixes>);
  io(Option{"schedule_seed", "the schedule's seed"}, pacing.seed);
  io.optional_group("lanes", pacing.lanes, [](auto& group, auto& lanes) {
    group(Option{"count", "the number of lanes"}, lanes.count);
    group(Option{"earliest_start", "the earliest start point"}, lanes.earliest_start);
    group(Option{"latest_start", "the latest start point"}, lanes.latest_start);
    group(Option{"warmup_requests", "the warm-up requests of a lane"}, lanes.warmup_requests);
    group(Option{"warmup_duration_ns", "the lanes' warm-up duration"}, lanes.warmup_duration);
    group(Option{"warmup_grace_period_ns", "the lanes' warm-up grace period"},
          lanes.warmup_grace_period);
    group(Option{"tree_idle_cap_ns", "the idle cap of a tree"}, lanes.tree_idle_cap);
    group(Option{"idle_cap_ns", "the idle cap"}, lanes.idle_cap);
    group(Option{"starts_in_burst", "starting in a burst"}, lanes.starts_in_burst);
    group(Option{"as_aiperf_0_12", "timing as AIPerf 0.12.0"}, lanes.as_aiperf_0_12);
  });
  io(Option{"grace_period_ns", "the grace period"}, pacing.grace_period);
  io(Option{"timeout_ns", "the timeout"}, pacing.timeout);

  auto& warmup = load.warmup;
  io(Option{"warmup_requests", "the number of warm-up requests"}, warmup.requests);
  io(Option{"warmup_duration_ns", "the warm-up's duration"}, warmup.duration);
  io(Option{"warmup_concurrency", "the warm-up's concurrency"}, warmup.concurrency);
  io(Option{"warmup_grace_period_ns", "the warm-up's grace period"}, warmup.grace_period);
}

}  // namespace replay
