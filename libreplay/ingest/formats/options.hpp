#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/units.hpp"

namespace replay {

/// How the requests of an agent tree become rows.
struct TreeOptions {
  bool splits_agents = true;      // Otherwise each list of requests is one stream.
  bool uses_think_time = false;   // As a turn's delay, in place of the gap in the timestamps.
  bool allows_global_ids = true;  // Otherwise a trace whose ids span several trees is refused.

  bool operator==(const TreeOptions&) const = default;
};

struct ReadOptions {
  std::optional<Nanos> time_unit;  // Of numeric timestamps, in place of the format's own.
  std::optional<bool> needs_timestamps = true;  // Unset: only if the first row has one.
  std::optional<std::string> format;            // A file in any other is refused.
  bool table_sessions = false;
  std::optional<uint32_t> block_size;  // In place of a Weka trace's own.
  TreeOptions trees;
  std::string file = "LOG";  // For the commands that messages suggest.
};

/// The rows of a table of times and lengths that are not simply its requests.
struct TableCounts {
  uint64_t with_prompt = 0;  // What a lock file counts, whether they failed or have a session.
  uint64_t failed = 0;       // They are left out.
};

}  // namespace replay
