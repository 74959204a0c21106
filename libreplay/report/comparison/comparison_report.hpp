#pragma once

#include <string>

#include "base/terminal.hpp"
#include "experiment/compare/comparison.hpp"
#include "page/page.hpp"

namespace replay {

// `results` are the two runs, A and B.

std::string comparison_text(const Results& results, const Comparison& comparison, Palette palette);
/// Writes fields into an open object.
void write_comparison(JsonWriter& json, const Results& results, const Comparison& comparison);
/// The changes, and then the two runs' report.
Page comparison_page(const Results& results, const Comparison& comparison);

}  // namespace replay
