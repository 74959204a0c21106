#pragma once

#include <string>

#include "ingest/load.hpp"

namespace replay {

struct Pinned {
  LockEntry entry;
  bool added = false;  // False if the lock file had the same pin already.
};

/// Checks the file `options.trace` and pins it as `name`: in the lock file that governs it or, if
/// there is none, in a new one beside it. An existing pin is never changed.
Pinned pin_trace(TraceOptions options, const std::string& name);

}  // namespace replay
