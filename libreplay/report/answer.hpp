#pragma once

#include <string>

#include "page/page.hpp"
#include "results/summary.hpp"

// The sentences with which a run's console text and its report open.

namespace replay {

/// "The server completed 3.52 requests and ...". "" if nothing succeeded or was timed.
std::string describe_performance(const RunData& run, const Summary& summary);

/// "from 0:04 to 0:11", or "at 0:04".
std::string describe_time_of(const RunData& run, const Episode& episode);

/// The slow requests with the cause of this episode, which is its largest: how many they are, when
/// they were slow, and the evidence.
std::string describe_cause_of_tail(const RunData& run, const Causes& causes,
                                   const Episode& episode);

/// The largest episode of each cause that is worth naming, the main one first. At most three.
std::vector<const Episode*> main_episodes(const Causes& causes);

/// A paragraph for each of those. "" if there are none.
std::string causes_text(const RunData& run, const Causes& causes, Palette palette);

}  // namespace replay
