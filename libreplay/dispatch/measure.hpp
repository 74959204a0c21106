#pragma once

#include "dispatch/reply.hpp"
#include "record/record.hpp"

namespace replay {

/// Completes a record that has its row's fields, due time and start with what `reply` shows.
void measure(Reply reply, Record& record);

}  // namespace replay
