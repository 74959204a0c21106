#include <utility>

#include "serving/router.hpp"

namespace replay::serving {
namespace {

/// Dynamo's KV router. A worker's cost, in blocks, is what it would have to prefill before this
/// request's first token, plus the distinct prompt blocks that it would then decode with. For
/// a decode leg it is the prompt blocks that the worker has already.
class KvRouter : public Router {
 public:
  explicit KvRouter(const Deployment& deployment)
      : page_size_(deployment.page_size),
        loads_(deployment.workers, Load{BlockPool(UINT64_MAX / 2, deployment.page_size)}) {}

  uint32_t choose(const Request& request, const Fleet& fleet) override {
    const uint32_t pages = request.prompt_tokens / page_size_;
    const bool prefills = request.leg != Leg::decode;
    const uint32_t chosen = cheapest(fleet, [&](uint32_t worker) {
      const Load& load = loads_[worker];
      if (!prefills) return static_cast<double>(load.prompts.held_pages());
      const uint64_t decode_pages =
          load.prompts.held_pages() + pages - load.prompts.match(request.tokens, pages).pages;
      const Hit hit = fleet.workers[worker]->look_up(request);
      const double credit = hit.tokens - (0.25 * hit.from_host);
      return ((static_cast<double>(load.pending_tokens + request.prompt_tokens) - credit) /
              page_size_) +
             static_cast<double>(decode_pages);
    });
    const uint32_t uncached =
        prefills ? request.prompt_tokens - fleet.workers[chosen]->look_up(request).tokens : 0;
    loads_[chosen].pending_tokens += uncached;
    live_[&request] = {loads_[chosen].prompts.hold_prefix(request.tokens, pages), uncached, chosen};
    return chosen;
  }

  void note_first_token(const Request& request) override {
    Live& live = live_[&request];
    loads_[live.worker].pending_tokens -= std::exchange(live.pending_tokens, 0);
  }

  void note_end(const Request& request) override {
    note_first_token(request);
    Live& live = live_[&request];
    BlockPool& prompts = loads_[live.worker].prompts;
    prompts.release(live.hold);
    prompts.drop_unheld();
    live_.erase(&request);
  }

 private:
  struct Load {
    BlockPool prompts;  // Of the requests that have not ended.
    uint64_t pending_tokens = 0;
  };
  struct Live {
    Hold hold;
    uint32_t pending_tokens = 0;
    uint32_t worker = 0;  // Within the pool.
  };

  uint32_t page_size_;
  std::vector<Load> loads_;
  boost::unordered_flat_map<const Request*, Live> live_;
};

}  // namespace

std::unique_ptr<Router> make_kv_router(const Deployment& deployment) {
  return std::make_unique<KvRouter>(deployment);
}

}  // namespace replay::serving
