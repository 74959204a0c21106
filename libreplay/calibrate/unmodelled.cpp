#include "calibrate/unmodelled.hpp"

#include "base/error.hpp"
#include "scrape/deployment.hpp"

namespace replay {

void refuse_unmodelled(const RunData& run, std::string_view name, bool engine_was_given) {
  const Deployment deployment(run.scrapes);
  if (deployment.is_disaggregated() || run.info.server.claims_fresh_hits) {
    fail(
        "{} is a run of prefill/decode disaggregation ({}), which is not simulated; calibrate on a "
        "run against workers that do both",
        name,
        deployment.is_disaggregated() ? "its metrics are of prefill or decode workers"
                                      : "the server called a new prompt cached, as a decode "
                                        "worker does");
  }
  const Engine* engine = deployment.engine();
  if (engine_was_given || run.info.simulation || engine == nullptr || engine->is_frontend ||
      engine == &vllm_engine() || engine == &sglang_engine())
    return;
  fail(
      "{} is a run of {}, and only the schedulers of vLLM and SGLang are simulated; to try one of "
      "those in its place, give --engine",
      name, engine->name);
}

}  // namespace replay
