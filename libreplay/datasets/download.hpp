#pragma once

#include "datasets/lock.hpp"

namespace replay {

/// Where a remote entry's file is kept, whether or not it is there yet.
fs::path cached_file(const LockEntry& entry);

/// Downloads a remote entry to that place, showing its progress. The file gets its name only once
/// its hash is right. Throws an Error.
void download(const LockEntry& entry);

}  // namespace replay
