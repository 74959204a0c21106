#include <fmt/format.h>

#include "results/analysis.hpp"
#include "support.hpp"

namespace replay::test {

TEST_CASE("a policy's lead ends where the other's begins, or at a tie") {
  PolicyResult lru{.policy = Policy::lru};
  PolicyResult slru{.policy = Policy::slru};
  for (const uint64_t hits :
       {50'000U, 50'200U, 50'100U, 49'000U, 42'300U, 48'000U, 50'099U, 49'900U}) {
    const uint64_t capacity = lru.curve.size() + 1;
    lru.curve.push_back({capacity, 50'000});
    slru.curve.push_back({capacity, hits});
  }
  std::string found;
  for (const Lead& lead : find_leads(slru, lru, 100'000)) {
    found += fmt::format("{} {}-{} {:.2f}@{}; ", name_of(lead.winner), lead.from, lead.to,
                         100 * lead.most, lead.most_at);
  }
  CHECK(found == "slru 2-3 0.20@2; lru 4-6 7.70@5; lru 8-8 0.10@8; ");
  CHECK(find_leads(lru, lru, 100'000).empty());
}

}  // namespace replay::test
