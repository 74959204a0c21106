#pragma once

#include <string>

#include "base/terminal.hpp"
#include "experiment/sweep.hpp"
#include "page/page.hpp"

namespace replay {

std::string sweep_text(const Sweep& sweep, Palette palette);
/// Its own warnings and those of its points, to follow that text.
std::string sweep_warnings_text(const Sweep& sweep, Palette palette);
std::string sweep_json(const Sweep& sweep);
Page sweep_page(const Sweep& sweep);

/// The fields `max_load`, `limited_by` and, for a simulation, `band`.
void write_capacity(JsonWriter& json, const Sweep& sweep);

}  // namespace replay
