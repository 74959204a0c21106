#pragma once

#include "protocol/reply.hpp"
#include "record/record.hpp"

// The usual ITL spreads the time from the first chunk to the last over all tokens but one. That is
// too low if more had been made before the first chunk came: reasoning that is never streamed, or
// tokens that a proxy held back.

namespace replay {

/// Notes in the record where the server's count and the text that it streamed disagree. The record
/// has its token counts.
void compare_count_with_text(const Reply& reply, Record& record);

/// Corrects the ITL and the rates that follow from it, or removes them if the chunks cannot show
/// the pace of the tokens. It needs only the record, and can be applied to one again.
void settle_itl(Record& record);

}  // namespace replay
