// Why requests were slow, in words.

#pragma once

#include <string>
#include <string_view>

#include "results/summary.hpp"

namespace replay {

/// "KV pressure".
std::string_view title_of(SlowCause cause);

/// "prefill queue".
std::string title_of(Stage stage);
/// "on average 12 requests were in the prefill queue, 1.0 in prefill, ...".
std::string describe_stages(const Stages& stages);

/// "from 0:04 to 0:11", or "at 0:04".
std::string describe_time_of(const RunData& run, const Episode& episode);

/// What was seen, and what follows from it. One or two sentences.
std::string describe_evidence(const RunData& run, const Causes& causes, const Episode& episode);

/// Names the cause of `episode`, which must be that cause's largest: "for 80% of the 52 slow
/// requests, the likely cause is ...", with the time and the evidence. It begins in lower case, so
/// that it can follow "In B, ", and ends in a full stop.
std::string describe_cause(const RunData& run, const Causes& causes, const Episode& episode);

/// What to try. Like a check's remedy, it begins in lower case and has no full stop.
std::string advice_for(const RunData& run, const Episode& episode);

/// The check's own remedy or, for a missed objective, the advice for its cause.
std::string remedy_for(const RunData& run, const Summary& summary, const Check& check);

/// The largest episode of each cause that is worth naming, the main one first. At most three.
std::vector<const Episode*> main_episodes(const Causes& causes);

}  // namespace replay
