#pragma once

#include <string>

#include "page/page.hpp"

namespace replay {

/// Markdown for a chart: one or more `xychart-beta` blocks, each under its legend. Names stay in
/// the legend, so no foreign text gets into a block.
std::string to_mermaid(const Chart& chart);

}  // namespace replay
