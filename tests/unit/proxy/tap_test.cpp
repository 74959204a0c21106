#include "proxy/tap.hpp"

#include "base/limits.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("a tap that nobody reads loses calls, and takes them again once it is read") {
  using Kind = Sighting::Kind;
  Tap tap;
  const std::string half(limits::recording_backlog_bytes / 2, 'x');
  CHECK(tap.note({Kind::request_body, 1}, half));
  CHECK(!tap.note({Kind::request_body, 2}, half));
  CHECK(tap.note({Kind::end, 1}));
  CHECK(tap.lost_calls() == 1);

  Sightings batch;
  CHECK(tap.hand_over());
  CHECK(tap.note({Kind::request_body, 3}, half));
  CHECK(!tap.hand_over());
  tap.take(batch);
  REQUIRE(batch.all.size() == 3);
  CHECK(batch.all[1].kind == Kind::lost);
  CHECK(batch.bytes.size() == half.size());
  CHECK(tap.hand_over());
}

}  // namespace replay::test
