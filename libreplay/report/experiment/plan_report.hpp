#pragma once

#include <string>

#include "base/terminal.hpp"
#include "experiment/planner.hpp"
#include "page/page.hpp"

namespace replay {

std::string plan_text(const CapacityPlan& plan, Palette palette);
std::string plan_json(const CapacityPlan& plan);
Page plan_page(const CapacityPlan& plan);

/// Whether some candidate meets the objectives at each load, or there are none.
bool has_answer(const CapacityPlan& plan);

}  // namespace replay
