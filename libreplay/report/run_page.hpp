#pragma once

#include <string>
#include <vector>

#include "page/page.hpp"
#include "results/result.hpp"

namespace replay {

/// The report of one run or, with a line a run in each panel, of several.
Page run_page(const Results& results);

/// Lets the page of several runs follow another opening: its own gets a title and loses its prose.
void retitle_opening(Page& page, std::string title);

// What other pages say in the same way.

std::string verdict_word(const RunData& run, const Verdict& verdict);
/// A valid run with slow episodes is amber, unless it had objectives and met them.
Tone verdict_tone(const Summary& summary);
/// "96 of 100 rows succeeded, 4 failed".
std::string describe_rows(const RowCounts& rows);
/// How many of several runs are sound, and which of them meet their objectives.
std::string describe_verdicts(const Results& results);

/// What a page shows under the plain name of `metric`. As in an objective, "TTFT" and "latency"
/// count from when a request could first be sent, unless the records have no due times.
std::optional<Distribution> shown_time(const Figures& figures, Metric metric);
std::optional<double> shown_percentile(const Figures& figures, Metric metric, int rank);
/// The metric that those two prefer for TTFT or latency. Any other metric is returned as it is.
Metric from_ready(Metric metric);

/// The lines for those of `slos` that are on `metric`, or on another name for it.
std::vector<Mark> limits_on(const std::vector<Slo>& slos, Metric metric);
/// The objective on `metric` whose percentile a chart should show: a general one before a kind's.
const Slo* leading_objective(const std::vector<Slo>& slos, Metric metric);
/// Whether an objective limits this metric, from whichever start it counts.
bool is_on(const Slo& slo, Metric metric);

/// The hit rate, in percent, against the capacity.
Line curve_line(std::string name, const std::vector<CurvePoint>& curve, uint64_t input_tokens);

/// A percentile in ms, which is infinite where it falls among requests that got no reply.
std::string format_time(std::optional<double> ms);

}  // namespace replay
