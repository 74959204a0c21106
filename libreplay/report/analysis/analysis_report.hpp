#pragma once

#include <string>

#include "base/terminal.hpp"
#include "ingest/load.hpp"
#include "page/page.hpp"
#include "results/analysis.hpp"

namespace replay {

/// Which order of the requests the analysis took.
std::string describe_order(const Analysis& analysis);

/// "3M tokens" or, where the bytes of a token are known, "3M tokens (442 GB)".
std::string describe_capacity(const Analysis& analysis, uint64_t tokens);
/// What a cache could save, which size to choose, and how the given tiers compare.
std::string describe_answer(const Analysis& analysis);

std::string analysis_text(const LoadedTrace& loaded, const Analysis& analysis, Palette palette);
std::string analysis_json(const LoadedTrace& loaded, const Analysis& analysis);
Page analysis_page(const LoadedTrace& loaded, const Analysis& analysis);

}  // namespace replay
