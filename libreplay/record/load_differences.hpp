#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "record/run_info.hpp"

namespace replay {

/// An option that has one value in a run and another in a second, in words.
struct Difference {
  std::string_view what;
  std::string first;
  std::string second;
};

/// Goes through the trace, its shaping, and each entry of `list_load_options`.
std::vector<Difference> load_differences(const RunInfo& first, const RunInfo& second);

/// Whether the two runs dropped and changed the same rows of their trace.
bool same_shaping(const RunInfo& first, const RunInfo& second);

}  // namespace replay
