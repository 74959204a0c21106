#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "record/run_info.hpp"
#include "spec/run_spec.hpp"

// Reasons to expect that a run will not count, found before any of it is sent.

namespace replay {

struct Advice {
  std::vector<std::string> objections;  // The run would fail. --force makes warnings of them.
  std::vector<std::string> warnings;
};

struct ContextLimit {
  uint32_t tokens = 0;
  int64_t template_tokens = 0;
  bool shortens_replies = false;     // As llama.cpp does, where others refuse the request.
  bool needs_whole_replies = false;  // The run asks for exact lengths.

  auto operator<=>(const ContextLimit&) const = default;
};

/// Throws an Error that refuses the run or, with `force`, keeps the objections as warnings.
void apply_advice(const Advice& advice, bool force, std::vector<std::string>& warnings);

/// Objects to a --duration that the trace cannot fill, and to more rows than memory can sum up.
void advise_on_schedule(const Selection& selected, const Pacing& pacing, const Rules& rules,
                        Advice& advice);

/// Objects if the rows over the limit would alone fail the run, and otherwise warns of them. With
/// `kinds`, the limit is on those alone.
void advise_on_context(const LoadedTrace& loaded, const Pacing& pacing, const Rules& rules,
                       const ContextLimit& limit, Advice& advice,
                       const std::set<uint32_t>& kinds = {});

/// What `replay validate` found.
struct Validation {
  LoadedTrace loaded;  // The preflight's objections are among its faults.
  Pacing pacing;
  bool readable = false;              // The trace itself has no fault, so it can be described.
  std::optional<Selection> selected;  // If options were given that select or pace rows.
};

/// Loads a trace and raises all that can be raised with no server.
Validation validate(const RunSpec& spec);

}  // namespace replay
