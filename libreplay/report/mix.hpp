#pragma once

// The words and tables for mixed traffic, which a run's page and a sweep's share.

#include <string>
#include <vector>

#include "page/page.hpp"
#include "results/summary.hpp"

namespace replay {

/// "chat spends 71% of its TTFT behind the prompts of rag.", for the kinds that lose most. "" if
/// none loses much.
std::string describe_interference(const std::vector<Interference>& pairs);

/// A row for each kind that lost time, and a column for each that it lost to.
Grid interference_grid(const std::vector<Interference>& pairs, std::string_view how_found);

/// What the order of service showed of priorities, unless a warning says so. Otherwise "".
std::string describe_service_order(const Summary& summary);

/// "model lora-a; priority high".
std::string describe_treatment(const KindTreatment& treatment);

}  // namespace replay
