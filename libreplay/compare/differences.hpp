#pragma once

#include <string>
#include <vector>

#include "results/result.hpp"

namespace replay {

/// What, other than the server, could explain a change from one run to the other.
std::vector<std::string> differences_between(const Result& a, const Result& b);

/// One of the options that make a run's workload, in words.
struct Stated {
  std::string_view what;
  std::string value;
};

/// The same ones, in the same order, for every run.
std::vector<Stated> workload_of(const RunInfo& info);

}  // namespace replay
