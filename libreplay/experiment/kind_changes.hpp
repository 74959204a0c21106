#pragma once

// How each kind of traffic fares from setup to setup.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "experiment/ranking.hpp"

namespace replay {

/// Over the runs of a point, for the requests of one kind or, with "", for all.
std::optional<Estimate> estimate_at(
    const SweepPoint& point, const std::string& kind,
    const std::function<std::optional<double>(const Summary&, const Group&)>& value_of);

/// The mean, over a point's runs, of a figure of one kind. Nothing if none of them has it.
std::optional<double> kind_figure(
    const SweepPoint& point, const std::string& kind,
    const std::function<std::optional<double>(const Group&)>& figure_of);

/// The setups at the highest load whose times can be trusted, in the order of the axes.
std::vector<const Candidate*> compared_setups(const Ranking& ranking);

/// For --without-each-kind: what each kind gained when another was left out, the largest share
/// first. A gain may be negative.
std::vector<Interference> measured_interference(const Ranking& ranking);

}  // namespace replay
