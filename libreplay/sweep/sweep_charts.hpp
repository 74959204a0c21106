#pragma once

#include "page/page.hpp"
#include "sweep/sweep.hpp"

namespace replay {

/// Those that have something to show, with the ones of the objectives first.
Charts charts_against_load(const Sweep& sweep);

}  // namespace replay
