#include "base/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>
#include <vector>

#include "base/system.hpp"

namespace replay {

void in_parallel(size_t count, const std::function<void(size_t)>& work, size_t most_threads) {
  static const size_t cores = usable_cores();
  thread_local bool is_shared_work = false;
  const size_t threads = is_shared_work ? 1 : std::min({cores, most_threads, count});
  if (threads <= 1) {
    for (size_t number = 0; number < count; ++number) work(number);
    return;
  }
  std::atomic<size_t> next = 0;
  const auto take_numbers = [&] {
    is_shared_work = true;
    try {
      for (size_t number = 0; (number = next++) < count;) work(number);
    } catch (...) {
      next = count;
      is_shared_work = false;
      throw;
    }
    is_shared_work = false;
  };
  std::vector<std::future<void>> helpers(threads - 1);
  // Where no thread can be had, `get` finds that the work is done.
  for (auto& helper : helpers)
    helper = std::async(std::launch::async | std::launch::deferred, take_numbers);
  take_numbers();
  for (auto& helper : helpers) helper.get();
}

void side_by_side(std::initializer_list<std::function<void()>> jobs) {
  in_parallel(jobs.size(), [&](size_t number) { std::data(jobs)[number](); });
}

}  // namespace replay
