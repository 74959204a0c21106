#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/random.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Stretches the shared prefix of each prompt and its rest separately. A row's prefix is its
/// leading ids that the trace has more than once.
struct PromptMultipliers {
  double prefix = 1;
  double rest = 1;
  uint32_t roots = 1;  // Each row draws one of these, and shares only with rows of the same root.

  bool operator==(const PromptMultipliers&) const = default;
};

/// Changes to a trace before it is replayed.
struct Shaping {
  double input_scale = 1;
  double output_scale = 1;

  // Which rows are kept.
  std::optional<double> from_ms, to_ms;  // Both inclusive, and counted from the trace's first row.
  bool raw_offsets = false;  // `from_ms` and `to_ms` are timestamps of the file instead.
  bool keep_lead = false;    // Time 0 is `from_ms`, not the first row that is kept.
  /// Drops each agent tree in which a request's prompt plus output is longer.
  std::optional<uint32_t> max_tree_context;
  std::optional<uint64_t> max_trees;
  std::vector<std::string> kinds;
  std::optional<uint32_t> max_input;
  std::optional<uint64_t> max_rows;
  bool by_conversation = false;  // `max_rows` counts conversation by conversation, not by time.

  // Their lengths.
  PromptMultipliers multipliers;
  std::optional<uint32_t> default_output;  // For rows with no output_length.
  std::optional<uint32_t> max_output;
  double output_deviation = 0;  // Around `default_output`.
  Rounding rounding = Rounding::nearest;
  bool spares_subagents = false;  // `max_output` does not apply to a sub-agent's requests.

  // Their times.
  std::optional<Nanos> max_gap;         // Caps the gaps between rows, and the delays of turns.
  std::optional<Nanos> max_delay;       // Caps the delays, and the gaps within an agent tree.
  std::optional<Nanos> max_turn_delay;  // Caps the delays alone.
  bool ignores_tree_delays = false;     // The turns of agent trees get no delay.
  double delay_factor = 1;

  double copies = 1;
  /// Factors on `copies` for the conversations that begin with these kinds. 0 leaves a kind out.
  std::map<std::string, double> kind_copies;
  uint32_t laps = 1;            // The trace, with its copies, is played so often in a row.
  bool marks_own_text = false;  // See Trace.
  bool aligns_trees = false;    // Each agent tree begins at 0, so they keep the dataset's order.
};

struct Shaped {
  uint64_t dropped_rows = 0;
  std::vector<std::string> changes;  // In plain words.
  double input_scale = 1;
  double output_scale = 1;
  std::optional<uint64_t> digest;  // Of the rows that are left, if anything was changed.
};

/// Takes and leaves sorted, linked rows. Throws an Error if none is left. The changes are added to
/// `so_far`, the reader's own.
Shaped shape(Trace& trace, const Shaping& shaping, Shaped so_far = {});

}  // namespace replay
