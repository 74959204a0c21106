#pragma once

#include <functional>

#include "drive/run_writer.hpp"
#include "drive/servers.hpp"
#include "record/record.hpp"
#include "schedule/lanes.hpp"

namespace replay {

/// Sends the run's warm-up, and returns when that has drained or a signal has come.
/// It loops over the trace's conversations with no delays, and with text from another seed.
void warm_up(const PreparedRun& run, const Servers& servers,
             const std::function<void(Record)>& deliver);

Pacing lane_warmup_pacing(Pacing pacing);
/// Nothing unless this request of the lanes' warm-up failed in a way that ends the run.
std::optional<std::string> why_lanes_cannot_start(const Record& record);

/// Sends the lanes' primers and then their cache pressure. Returns why the run cannot go on, if so.
std::optional<std::string> warm_up_lanes(const PreparedRun& run, const Servers& servers,
                                         Lanes& lanes, RunWriter& writer);

}  // namespace replay
