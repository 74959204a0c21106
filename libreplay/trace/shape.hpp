#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "trace/scale.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Changes to a trace before it is replayed, in the order in which they are made.
struct Shaping {
  double input_scale = 1;
  double output_scale = 1;
  std::optional<double> from_ms, to_ms;  // Both inclusive, and counted from the trace's first row.
  bool raw_offsets = false;              // They are the file's own timestamps instead.
  bool keep_lead = false;                // Time 0 is `from_ms`, not the first row that is left.
  std::optional<uint32_t>
      max_tree_context;  // Drops each agent tree with a longer prompt and output.
  std::optional<uint64_t> max_trees;
  std::vector<std::string> kinds;
  std::optional<uint32_t> max_input;
  std::optional<uint64_t> max_rows;
  std::optional<uint64_t> max_conversations;
  bool by_conversation = false;  // `max_rows` takes a conversation after another, not by time.
  PromptMultipliers multipliers;
  std::optional<uint32_t> default_output, max_output;
  double output_deviation = 0;  // Around `default_output`.
  Rounding rounding = Rounding::nearest;
  bool spares_subagents = false;        // From `max_output`.
  std::optional<Nanos> max_gap;         // Between rows, and of delays.
  std::optional<Nanos> max_delay;       // Of delays alone.
  std::optional<Nanos> max_turn_delay;  // The same, and also on a fixed schedule.
  bool ignores_tree_delays = false;
  double delay_factor = 1;
  double copies = 1;
  bool aligns_trees = false;  // Each begins at 0, so that they keep the order of the dataset.
};

struct Shaped {
  uint64_t dropped_rows = 0;
  std::vector<std::string> changes;  // In plain words.
  double input_scale = 1;
  double output_scale = 1;
  std::optional<uint64_t> digest;  // Of the rows that are left, if anything was changed.
};

/// Takes and leaves sorted, linked rows. Throws an Error if none is left.
Shaped shape(Trace& trace, const Shaping& shaping);

}  // namespace replay
