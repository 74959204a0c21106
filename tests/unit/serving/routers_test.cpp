#include <set>

#include "serving/requests.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using serving::RouterKind;

serving::Deployment behind(RouterKind router, uint32_t workers, uint64_t kv_tokens = 160'000) {
  return {.workers = workers, .router = router, .kv_tokens = kv_tokens, .page_size = 16};
}

/// Its first `shared` tokens are those of all others.
serving::Tokens after_shared(uint32_t shared, uint64_t own) {
  serving::Tokens tokens;
  tokens.add(1, shared);
  tokens.finish(own);
  return tokens;
}

}  // namespace

TEST_CASE("round-robin takes turns whatever the load, and least-loaded goes by it") {
  for (const auto& [router, expected] :
       {std::pair(RouterKind::round_robin, "01010"), {RouterKind::least_loaded, "01111"}}) {
    ClusterRig rig(behind(router, 2));
    std::string workers;
    for (uint32_t i = 0; i < 5; ++i)
      workers += std::to_string(rig.send(i * 1s, text_of(i), 10, i == 0 ? 1000 : 1).worker);
    CHECK(workers == expected);
  }
}

TEST_CASE("the session router keeps each conversation on one worker, and uses them all") {
  ClusterRig rig(behind(RouterKind::session, 4));
  std::set<std::pair<uint64_t, uint32_t>> places;
  std::set<uint32_t> workers;
  for (uint32_t i = 0; i < 150; ++i) {
    const uint32_t worker = rig.send(i * 1s, text_of(i), 10, 1, i % 49).worker;
    places.emplace(i % 49, worker);
    workers.insert(worker);
  }
  CHECK(places.size() == 49);
  CHECK(workers.size() == 4);
}

TEST_CASE("cache-aware follows a match of over 30% until its worker is 65 requests ahead") {
  ClusterRig rig(behind(RouterKind::cache_aware, 2));
  for (uint64_t own = 2; own < 67; ++own)
    REQUIRE(rig.send(0s, after_shared(31, own), 100, 1).worker == 0);
  CHECK(rig.send(0s, after_shared(31, 67), 100, 1).worker == 1);
  // Both have the shared text now. Its first owner keeps it, though the other is nearly idle.
  CHECK(rig.send(0s, after_shared(31, 68), 100, 1).worker == 0);

  ClusterRig weak_match(behind(RouterKind::cache_aware, 2));
  CHECK(weak_match.send(0s, after_shared(30, 2), 100, 1).worker == 0);
  CHECK(weak_match.send(0s, after_shared(30, 3), 100, 1).worker == 1);
}

TEST_CASE("cache-aware gives a tie to the worker that got the text first, whatever its number") {
  ClusterRig rig(behind(RouterKind::cache_aware, 2));
  REQUIRE(rig.send(0s, text_of(99), 100, 1).worker == 0);
  for (uint64_t own = 2; own < 68; ++own)
    REQUIRE(rig.send(0s, after_shared(50, own), 100, 1).worker == 1);
  REQUIRE(rig.send(0s, after_shared(50, 68), 100, 1).worker == 0);
  CHECK(rig.send(0s, after_shared(50, 69), 100, 1).worker == 1);
}

TEST_CASE("the kv router sees evictions, and cache-aware does not") {
  for (const RouterKind router : {RouterKind::kv, RouterKind::cache_aware}) {
    ClusterRig rig(behind(router, 2, 176));
    REQUIRE(rig.send(0s, text_of(1), 150, 1).worker == 0);
    REQUIRE(rig.send(1s, text_of(1), 150, 1).worker == 0);
    REQUIRE(rig.send(2s, text_of(2), 150, 1).worker == 1);
    REQUIRE(rig.send(3s, text_of(3), 150, 1).worker == 0);
    CHECK(rig.send(4s, text_of(1), 150, 1).worker == (router == RouterKind::kv ? 1 : 0));
  }
}

TEST_CASE("the kv router weighs a hit against the blocks that a worker decodes with") {
  for (const auto& [busy_with, expected] : {std::pair(1600U + 1584, 0U), {1600U + 1616, 1U}}) {
    ClusterRig rig(behind(RouterKind::kv, 2));
    REQUIRE(rig.send(0s, after_shared(1600, 2), busy_with, 1000).worker == 0);
    CHECK(rig.send(1s, after_shared(1600, 3), 1700, 1).worker == expected);
  }
}

}  // namespace replay::test
