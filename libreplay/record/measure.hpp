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

/// Notes in the record where the server's count and the text that it streamed disagree. The record
/// has its token counts.
void compare_count_with_text(const Reply& reply, Record& record);

/// Corrects the ITL and the rates that follow from it, or removes them if the chunks cannot show
/// the pace of the tokens. It needs only the record, and can be applied to one again.
void settle_itl(Record& record);

}  // namespace replay
