#pragma once

// The answer of an experiment that compares setups: deployments, or the values of --vary.

#include <string>

#include "base/json_reader.hpp"
#include "experiment/ranking.hpp"
#include "page/page.hpp"

namespace replay {

std::string setups_json(const Ranking& ranking);
Page setups_page(const Ranking& ranking);

/// From the data.json of a comparison that kept no runs.
Page setups_page(Json data);

}  // namespace replay
