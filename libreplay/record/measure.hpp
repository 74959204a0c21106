#pragma once

#include "protocol/reply.hpp"
#include "record/record.hpp"
#include "schedule/scheduler.hpp"

namespace replay {

/// The record of a dispatch that was sent at `start`, without its reply and its cache hits.
/// `origin` is the Unix time from which the run's times count.
Record begin_record(const Trace& trace, const Dispatch& dispatch, Nanos origin, Nanos start);

/// Completes a record with what `reply` shows.
void measure(Reply reply, Record& record);

/// The failure of a request that was in flight when the scheduler closed the run.
Failure cancellation(Closing why, const Scheduler& scheduler);
Failure timeout_failure(Nanos timeout, uint64_t chunks);

}  // namespace replay
