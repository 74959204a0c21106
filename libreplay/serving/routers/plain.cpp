#include "base/hash.hpp"
#include "base/random.hpp"
#include "serving/router.hpp"

namespace replay::serving {
namespace {

class PlainRouter : public Router {
 public:
  PlainRouter(RouterKind kind, uint64_t seed) : kind_(kind), random_(seed) {}

  uint32_t choose(const Request& request, const Fleet& fleet) override {
    if (kind_ == RouterKind::least_loaded) return least_loaded(fleet);
    if (kind_ == RouterKind::random)
      return random_.below(static_cast<uint32_t>(fleet.workers.size()));
    const bool has_affinity = kind_ == RouterKind::session && request.session;
    const uint64_t turn = has_affinity ? hash_numbers({*request.session}) : routed_++;
    return static_cast<uint32_t>(turn % fleet.workers.size());
  }

 private:
  RouterKind kind_;
  Random random_;
  uint64_t routed_ = 0;
};

}  // namespace

std::unique_ptr<Router> make_plain_router(RouterKind kind, uint64_t seed) {
  return std::make_unique<PlainRouter>(kind, seed);
}

}  // namespace replay::serving
