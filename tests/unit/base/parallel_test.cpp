#include "base/parallel.hpp"

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <vector>

#include <doctest/doctest.h>

namespace replay::test {

TEST_CASE("threads do each piece of work once, and work within it stays on its thread") {
  std::vector<int> calls(200);
  in_parallel(calls.size(), [&](size_t number) {
    const auto thread = std::this_thread::get_id();
    in_parallel(3, [&](size_t /*inner*/) {
      calls[number] += thread == std::this_thread::get_id() ? 1 : 100;
    });
  });
  CHECK(std::ranges::count(calls, 3) == 200);
}

TEST_CASE("what any thread throws reaches the caller") {
  for (size_t faulty = 0; faulty < 8; ++faulty) {
    const auto work = [&](size_t number) {
      if (number == faulty) throw std::range_error("faulty");
    };
    CHECK_THROWS_AS(in_parallel(8, work), std::range_error);
  }
}

}  // namespace replay::test
