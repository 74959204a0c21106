#include "results/mix/reading.hpp"

#include <vector>

#include "support.hpp"

namespace replay::test {

TEST_CASE("early tokens bank slack, and a late one misses a deadline for each 50 ms") {
  // Gaps of 80, 20, 20, 300 and 40 ms meet four deadlines and miss four.
  const std::vector<Nanos> chunks{80ms, 100ms, 120ms, 420ms, 460ms};
  CHECK(fluidity_of(chunks, 5) == 0.5);
  // With three tokens in a chunk, the slack covers the pause.
  CHECK(fluidity_of(chunks, 15) == 1);
  // A first token that is 120 ms late misses three.
  CHECK(fluidity_of(std::vector<Nanos>{20ms, 30ms}, 2, 200) == 0.25);
}

}  // namespace replay::test
