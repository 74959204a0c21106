#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "datasets/fixed_load.hpp"
#include "datasets/lock.hpp"
#include "ingest/formats/options.hpp"
#include "trace/findings.hpp"
#include "trace/shape.hpp"
#include "trace/trace.hpp"

namespace replay {

/// Whether each conversation's first turn must have a timestamp.
enum class Timestamps : uint8_t { required, optional, as_first_row };

struct TraceMemo;

/// Keeps the last file that was read through it, for runs that would each read it anew.
std::shared_ptr<TraceMemo> make_trace_memo();

struct TraceOptions {
  std::string trace;                       // A path, "-", or a name in a lock file.
  FixedLoad synthetic;                     // In place of a trace.
  std::optional<std::string> inline_rows;  // Read in place of a file; `trace` only names them.
  std::optional<fs::path> lock;
  std::optional<std::string> sha256;
  std::optional<uint32_t> block_size;
  std::optional<Nanos> time_unit;
  std::optional<std::string> format;  // Such as "mooncake_trace". Any other is refused.
  bool infer_block_size = true;       // Otherwise it is the format's own, or 512.
  std::optional<bool> append_history;
  Timestamps timestamps = Timestamps::required;
  Shaping shaping;
  bool table_sessions = false;  // A table's rows with one session id are a conversation.
  TreeOptions trees;
  std::optional<std::string> hub_repo;  // Read this Hugging Face dataset; `trace` only names it.
  std::shared_ptr<TraceMemo> memo;
};

/// What identifies a trace in a run's results.
struct TraceIdentity {
  std::string name;  // Its name in the lock file, or else its path.
  std::string file;
  std::string sha256;  // Of the file as stored. Empty if it could not be read to its end.
  bool verified = false;
};

struct LoadedTrace {
  TraceIdentity identity;
  Trace trace;
  std::string block_size_origin;  // Such as "inferred".
  Findings findings;
  std::optional<TableCounts> table;
  uint64_t conversations = 0;  // As a lock file counts them, before any shaping.
  Shaped shaped;
  bool is_synthetic = false;
  std::map<uint32_t, std::string> added_files;  // Where the kinds that were added came from.

  /// "trace.jsonl:12".
  [[nodiscard]] std::string place_of(const Row& row) const;
  /// Throws an Error that lists the faults, if there are any.
  void require_sound() const;
};

/// Finds a trace, reads it once, and checks the bytes that it parsed against every pin that
/// applies. A file that is not there throws; what is wrong with its content is in the findings.
LoadedTrace read_checked_trace(const TraceOptions& options);

/// Applies the shaping and the history option to a trace with no fault.
void apply_options(const TraceOptions& options, LoadedTrace& loaded);

/// `read_checked_trace` and, if that finds no fault, `apply_options`.
LoadedTrace load_trace(const TraceOptions& options);

/// Checks a file's rows each by itself, and returns how many are sound.
size_t check_rows(const fs::path& file, Findings& findings);

}  // namespace replay
