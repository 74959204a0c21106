#pragma once

#include "experiment/sweep.hpp"
#include "page/page.hpp"

namespace replay {

/// Those that have something to show, with the ones of the objectives first.
Charts charts_against_load(const Sweep& sweep);

}  // namespace replay
