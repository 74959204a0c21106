#include "dispatch/cap.hpp"

#include "base/random.hpp"
#include "dispatch/loop_monitor.hpp"
#include "dispatch/schedule.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("in flight never exceeds the cap, and rows go in order") {
  Random random(11);
  for (uint32_t limit = 1; limit < 40; ++limit) {
    Cap cap(limit, std::nullopt);
    size_t arrived = 0;
    size_t sent = 0;
    size_t in_flight = 0;
    for (Nanos now{}; now < 500ns || in_flight > 0; ++now) {
      if (now < 500ns && (in_flight == 0 || random.chance(0.6))) {
        if (cap.enter(arrived++, now)) {
          REQUIRE(++sent == arrived);
          ++in_flight;
        }
      } else if (const auto next = cap.leave(now)) {
        REQUIRE(next->row == sent++);
      } else {
        --in_flight;
      }
      REQUIRE(in_flight <= limit);
      REQUIRE((cap.waiting() == 0 || in_flight == limit));
    }
    CHECK(sent == arrived);
  }
}

TEST_CASE("ten rows 100 ms apart, at 1 s each under a cap of 1, make the last wait 8.1 s") {
  Cap cap(1, std::nullopt);
  for (size_t row = 0; row < 10; ++row)
    CHECK(cap.enter(row, static_cast<int>(row) * 100ms) == (row == 0));
  for (Nanos now = 1s; now < 9s; now += 1s) cap.leave(now);
  CHECK(9s - cap.leave(9s).value_or(Cap::Waiter()).since == 8100ms);
}

TEST_CASE("no waiting row is let in once the duration is over") {
  Cap cap(1, 2s);
  cap.enter(0, 0s);
  cap.enter(1, 1s);
  CHECK_FALSE(cap.leave(2s).has_value());
  CHECK(cap.waiting() == 1);
}

TEST_CASE("the rows selected are those due before the duration, after the speed") {
  const Trace trace{
      .rows = {{.time = 0s, .input_length = 1}, {.time = 59s, .input_length = 2}, {.time = 60s}}};
  const Selection selected = select_rows(trace, {.duration = 30s, .speed = 2});
  CHECK(selected.rows == 2);
  CHECK(selected.input_tokens == 3);
  CHECK(selected.last_due == 29500ms);
  CHECK(selected.cut);
  CHECK(select_rows(trace, {}).duration == 60s);
}

TEST_CASE("a pause of the client counts as delay, though the newest data is fresh") {
  const Clock::time_point start = Clock::now();
  LoopMonitor attention;
  const Clock::time_point tick = attention.tick(start);
  CHECK(attention.delay(start, start + 30us) == 30us);
  const Clock::time_point back = tick + 200ms;
  CHECK(attention.delay(back, back) == 200ms);  // Whether the read comes before the late tick,
  attention.tick(back);
  CHECK(attention.delay(back, back + 1ms) == 200ms);  // or after it.
  attention.tick(back + LoopMonitor::tick_interval);
  CHECK(attention.delay(back + 15ms, back + 15ms) == 0ms);
}

}  // namespace replay::test
