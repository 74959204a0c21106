#include <algorithm>

#include "serving/router.hpp"

namespace replay::serving {
namespace {

/// SGLang's router keeps 2^26 characters for each worker, at about four a token.
constexpr uint64_t remembered_tokens = 1U << 24U;

/// SGLang's default. It goes by the prompts that it has routed, and does not see evictions.
class CacheAwareRouter : public Router {
 public:
  explicit CacheAwareRouter(uint32_t workers) : routed_(workers, BlockPool(remembered_tokens, 1)) {}

  uint32_t choose(const Request& request, const Fleet& fleet) override {
    const uint32_t worker = best_for(request, fleet);
    routed_[worker].remember(request.tokens, request.prompt_tokens);
    return worker;
  }

 private:
  uint32_t best_for(const Request& request, const Fleet& fleet) {
    const auto [least, most] = std::ranges::minmax(fleet.in_flight);
    if (most - least > 64 && most > 1.5 * least) return least_loaded(fleet);
    // A match of at most 0.3 of the prompt counts as none.
    return cheapest(fleet, [&](uint32_t worker) {
      const int64_t match = routed_[worker].match(request.tokens, request.prompt_tokens).pages;
      return std::pair(10 * match > int64_t{3} * request.prompt_tokens ? -match : 0,
                       fleet.in_flight[worker]);
    });
  }

  std::vector<BlockPool> routed_;
};

}  // namespace

std::unique_ptr<Router> make_cache_aware_router(const Deployment& deployment) {
  return std::make_unique<CacheAwareRouter>(deployment.workers);
}

}  // namespace replay::serving
