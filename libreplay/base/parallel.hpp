#pragma once

#include <cstddef>
#include <functional>

namespace replay {

/// Calls `work` with each number below `count`, on up to `most_threads` of the cores, and returns
/// when all calls have. Once one throws, no further call begins, and that is thrown here. Within
/// such work the cores are taken, so a call from there stays on its own thread.
void in_parallel(size_t count, const std::function<void(size_t)>& work, size_t most_threads = 16);

/// The same for jobs that differ. The longest should come first.
void side_by_side(std::initializer_list<std::function<void()>> jobs);

}  // namespace replay
