// Any bytes are a model that can serve a request and be written again, or an Error.

#include <cstdlib>

#include "base/error.hpp"
#include "serving/cluster.hpp"
#include "serving/model_file.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace replay;
  serving::Model model;
  try {
    model = serving::parse_model("model.yaml", {data, size});
    check_deployment(model.deployment);
  } catch (const Error&) {
    return 0;
  }
  serving::parse_model("again.yaml", to_yaml(model));
  if (model.deployment.longest_request() < 60) return 0;
  serving::Cluster cluster(model.deployment, model.clock());
  serving::Request request{.prompt_tokens = 50, .output_tokens = 10};
  request.tokens.finish(1);
  cluster.submit(request, 0ns);
  if (cluster.run_until(Nanos::max()).size() != 1) std::abort();
  return 0;
}
