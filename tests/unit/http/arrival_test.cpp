#include "http/arrival.hpp"

#include "support.hpp"

namespace replay::test {
namespace {

constexpr ClockPair request_sent{1'700'000'000s, Clock::time_point(50s)};

/// For a read 300 ms after the request. All times count from the request.
Nanos arrival_after(std::optional<Nanos> stamp, Nanos step = 0ns) {
  if (stamp) *stamp += request_sent.wall;
  const ClockPair read{request_sent.wall + 300ms + step, request_sent.steady + 300ms};
  return arrival_time(stamp, request_sent, read) - request_sent.steady;
}

}  // namespace

TEST_CASE("data arrived when the kernel says, however long it then waited") {
  CHECK(arrival_after(200ms) == 200ms);
  CHECK(arrival_after(1us) == 1us);
  CHECK(arrival_after(200ms, -20us) == 200ms + 20us);
  const ClockPair read = request_sent;
  CHECK(arrival_time(read.wall - 5s, std::nullopt, read) == read.steady - 5s);
}

TEST_CASE("with no stamp, or after a step of the wall clock, data arrived when it was read") {
  CHECK(arrival_after(std::nullopt) == 300ms);
  for (const Nanos step : std::initializer_list<Nanos>{1h, 50ms, 1ms, -50ms, -1h}) {
    CHECK(arrival_after(200ms, step) == 300ms);
    CHECK(arrival_after(200ms + step, step) == 300ms);
  }
  // Stamps on another clock than ours: before the request, or after the read.
  CHECK(arrival_after(-10s) == 300ms);
  CHECK(arrival_after(10s) == 300ms);
}

}  // namespace replay::test
