#pragma once

// What setups are called, and the sentences that say which of them to choose.

#include <optional>
#include <string>
#include <vector>

#include "experiment/ranking.hpp"
#include "page/page.hpp"

namespace replay {

// These take a ranking that has candidates.

const RunInfo& first_run(const Ranking& ranking);
/// Whether the question is how few workers will do.
bool counts_workers(const Ranking& ranking);
/// The labels that have a column of their own, beside the workers and the router.
Setup other_labels(const Ranking& ranking, const Candidate& candidate);
/// "none" where there is no choice of worker.
std::string router_of(const Candidate& candidate);
/// "4 workers behind the kv router", or "kv-tokens=400k".
std::string setup_name(const Ranking& ranking, const Candidate& candidate);
std::string load_name(const Candidate& candidate);
/// " at 2x" if the sweep has several loads, and otherwise "".
std::string at_highest_load(const Ranking& ranking);
/// "$0.42".
std::string format_cost(double cost);

/// Each objective that some setup has.
std::vector<Slo> objectives_of(const Ranking& ranking);
std::optional<double> capacity_of(const Ranking& ranking, const Candidate& candidate);
/// The one that answers the question at the highest load, or else the last.
const Candidate& leading_candidate(const Ranking& ranking);
Banner setups_banner(const Ranking& ranking);

struct DisaggregationVerdict {
  std::optional<bool> pays;  // Nothing if no setup meets the objectives.
  std::string sentence;
};

/// At the highest load. Nothing unless setups with and without pools were judged.
std::optional<DisaggregationVerdict> judge_disaggregation(const Ranking& ranking);

}  // namespace replay
