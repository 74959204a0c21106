#include "stub/engine.hpp"

#include "support.hpp"

namespace replay::test {

TEST_CASE("the stub caches whole pages of the text that it gets") {
  TextCache cache({.tiers = {{"gpu", 6}}}, 2);
  CHECK(count_words(" a  b\nc ") == 3);
  CHECK(cache.serve("a b c d e") == 0);
  CHECK(cache.serve("a b c d e") == 4);
  CHECK(cache.serve("a b c d") == 4);
  CHECK(cache.serve("a b c dd") == 2);
  CHECK(cache.serve("c d") == 0);  // The same page under another parent, which evicts "a b c d".
  CHECK(cache.serve("x y") == 0);  // It takes that page's number, and not its hits.
  CHECK(cache.serve("a b c d") == 2);
}

TEST_CASE("requests share the prefill rate, and queue for a place") {
  const Clock::time_point zero = Clock::now();
  const StubOptions slow_prefill{.ttft = 20ms, .prefill_rate = 1000};
  StubQueue prefill(slow_prefill);
  CHECK(prefill.admit(zero, 500, 1).first_token - zero == 520ms);
  CHECK(prefill.admit(zero + 100ms, 100, 1).first_token - zero == 620ms);
  CHECK(prefill.admit(zero + 1s, 0, 1).first_token - zero == 1020ms);

  const StubOptions two_places{.ttft = 20ms, .itl = 10ms, .max_running = 2};
  StubQueue places(two_places);
  CHECK(places.admit(zero, 9, 101).first_token - zero == 20ms);
  CHECK(places.admit(zero, 9, 11).first_token - zero == 20ms);
  CHECK(places.admit(zero, 9, 1).first_token - zero == 140ms);
}

}  // namespace replay::test
