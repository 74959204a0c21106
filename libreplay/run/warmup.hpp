#pragma once

#include <functional>

#include "record/record.hpp"
#include "run/plan.hpp"

namespace replay {

/// Sends the plan's warm-up, if it has one, and returns when that has drained or a signal has come.
/// Its requests have the shapes of the trace's first rows, and text from another seed.
void warm_up(const Plan& plan, const std::function<void(Record)>& deliver);

}  // namespace replay
