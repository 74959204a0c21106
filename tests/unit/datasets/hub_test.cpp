#include "datasets/hub.hpp"

#include "support.hpp"

namespace replay::test {

TEST_CASE("a RateLimit header gives the wait for the quotas that are used up") {
  CHECK(rate_limit_reset(R"("resolvers";r=0;t=55)") == 56s);
  CHECK(rate_limit_reset(R"("a"; r = 0; t = 5, "b";r=9;t=900, "c";t=7;r=0)") == 8s);
  CHECK(rate_limit_reset(R"("api";r=0;t=1e300)") == longest_time);
  for (const char* header :
       {"", R"("api";r=0)", R"("api";r=0;t=-1)", R"("api";r=0;t=soon)", R"("api";r=3;t=5)"})
    CHECK_FALSE(rate_limit_reset(header).has_value());
}

}  // namespace replay::test
