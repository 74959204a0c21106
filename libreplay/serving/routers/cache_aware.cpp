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
    routed_[worker].remember(request.tokens, request.prompt_tokens, ++routed_count_);
    return worker;
  }

 private:
  uint32_t best_for(const Request& request, const Fleet& fleet) {
    const auto [least, most] = std::ranges::minmax(fleet.in_flight);
    if (most - least > 64 && most > 1.5 * least) return least_loaded(fleet);
    // Of workers with the same match, the first that got that text owns it, whatever its load.
    uint32_t owner = 0;
    BlockPool::Match best;
    for (uint32_t worker = 0; worker < routed_.size(); ++worker) {
      const BlockPool::Match match = routed_[worker].match(request.tokens, request.prompt_tokens);
      if (match.pages < best.pages || (match.pages == best.pages && match.stamp >= best.stamp))
        continue;
      best = match;
      owner = worker;
    }
    const bool is_enough = uint64_t{10} * best.pages > uint64_t{3} * request.prompt_tokens;
    return is_enough ? owner : least_loaded(fleet);
  }

  uint32_t routed_count_ = 0;
  std::vector<BlockPool> routed_;
};

}  // namespace

std::unique_ptr<Router> make_cache_aware_router(const Deployment& deployment) {
  return std::make_unique<CacheAwareRouter>(deployment.workers);
}

}  // namespace replay::serving
