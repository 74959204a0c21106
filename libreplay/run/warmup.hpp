#pragma once

#include <functional>

#include "record/record.hpp"
#include "run/servers.hpp"

namespace replay {

/// Sends the run's warm-up, and returns when that has drained or a signal has come.
/// It loops over the trace's conversations with no delays, and with text from another seed.
void warm_up(const PreparedRun& run, const Servers& servers,
             const std::function<void(Record)>& deliver);

}  // namespace replay
