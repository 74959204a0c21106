#pragma once

#include <string>

#include "ingest/load.hpp"
#include "page/page.hpp"
#include "results/analysis.hpp"

namespace replay {

std::string analysis_json(const LoadedTrace& loaded, const Analysis& analysis);
Page analysis_page(const LoadedTrace& loaded, const Analysis& analysis);

}  // namespace replay
