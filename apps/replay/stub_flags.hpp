#pragma once

#include "command.hpp"
#include "stub/options.hpp"

namespace replay {

/// Its timing and its faults.
Flags stub_flags(StubOptions& options);
/// The ways in which it can do less than it is asked, or seem faster than it is.
Flags stub_shortcut_flags(StubFaults& faults);

}  // namespace replay
