#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/terminal.hpp"
#include "ingest/load.hpp"
#include "record/run_info.hpp"

namespace replay {

/// What `replay validate` found.
struct Validation {
  LoadedTrace loaded;  // The preflight's objections are among its faults.
  Pacing pacing;
  bool readable = false;              // The trace itself has no fault, so it can be described.
  std::optional<Selection> selected;  // If options were given that select or pace rows.
};

std::string validation_text(const Validation& validation, Palette palette);
std::string validation_json(const Validation& validation);

// Lines that the plan of a run has too.
std::string describe_pin(const TraceIdentity& identity);
std::string describe_block_size(const LoadedTrace& loaded);
/// "96 rows over 30 s: 3.20 req/s, 11,200 prompt tokens/s".
std::string describe_load(const Selection& selected, const Pacing& pacing = {});
std::string describe_seed(const RunInfo& info);
/// "chat, streamed, speed 1, no cap, 1 thread".
std::string describe_pacing(const RunInfo& info);

}  // namespace replay
