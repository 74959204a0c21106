#include "base/hash.hpp"
#include "serving/router.hpp"

namespace replay::serving {
namespace {

class PlainRouter : public Router {
 public:
  explicit PlainRouter(RouterKind kind) : kind_(kind) {}

  uint32_t choose(const Request& request, const Fleet& fleet) override {
    if (kind_ == RouterKind::least_loaded) return least_loaded(fleet);
    const bool has_affinity = kind_ == RouterKind::session && request.session;
    const uint64_t turn = has_affinity ? hash_numbers({*request.session}) : routed_++;
    return static_cast<uint32_t>(turn % fleet.workers.size());
  }

 private:
  RouterKind kind_;
  uint64_t routed_ = 0;
};

}  // namespace

std::unique_ptr<Router> make_plain_router(RouterKind kind) {
  return std::make_unique<PlainRouter>(kind);
}

}  // namespace replay::serving
