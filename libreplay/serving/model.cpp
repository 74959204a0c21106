#include "serving/model.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace replay::serving {

Nanos StepTime::of(const StepSize& step) const {
  constexpr double longest_ns = 1e14;  // About a day, which keeps sums of steps from overflowing.
  const double ns = std::max(floor_ms * 1e6, token_us * 1e3 * static_cast<double>(step.tokens)) +
                    (context_ns * static_cast<double>(step.context_tokens)) +
                    (attention_ns * step.attention_pairs);
  return Nanos(static_cast<int64_t>(std::clamp(ns, 1.0, longest_ns)));
}

StepTime StepTime::times(double factor) const {
  return {floor_ms * factor, token_us * factor, context_ns * factor, attention_ns * factor,
          delay_ms * factor};
}

std::string text_of(const StepTime& time) {
  return fmt::format("{} {} {} {} {}", time.floor_ms, time.token_us, time.context_ns,
                     time.attention_ns, time.delay_ms);
}

void check_deployment(const Deployment& deployment) {
  if (deployment.kv_tokens < uint64_t{2} * deployment.page_size) {
    fail("--kv-tokens: {} is less than two pages of {}; give the whole pool, in tokens",
         format_count(deployment.kv_tokens), format_count(deployment.page_size));
  }
  if (deployment.cpu_tokens > 0 && deployment.cpu_tokens < deployment.page_size) {
    fail("--tier: cpu={} is less than one page of {}; give the host cache in tokens",
         deployment.cpu_tokens, format_count(deployment.page_size));
  }
  if (deployment.engine == EngineKind::vllm) {
    if (deployment.queue_order == QueueOrder::lpm || deployment.mixed_chunk)
      fail("--queue-order lpm and --mixed-chunk on are SGLang's; for vLLM, give fcfs and off");
    return;
  }
  if (deployment.long_prefill_tokens > 0)
    fail("--long-prefill-tokens is vLLM's; for SGLang, leave it out or give 0");
  if (deployment.batch_tokens < deployment.page_size) {
    fail("--batch-tokens: SGLang splits a prompt between pages, so give at least the page size, {}",
         format_count(deployment.page_size));
  }
}

std::string describe(const Deployment& deployment) {
  const bool several = deployment.workers > 1;
  return fmt::format(
      "{} of {}{} with {} KV tokens in pages of {}{}, {} a step and up to {} running{}{}",
      count_of(deployment.workers, "worker"), name_of(deployment.engine),
      several ? fmt::format(" behind the {} router, each", name_of(deployment.router)) : "",
      format_count(deployment.kv_tokens), format_count(deployment.page_size),
      deployment.cpu_tokens > 0
          ? fmt::format(", {} more in host memory", format_count(deployment.cpu_tokens))
          : "",
      count_of(deployment.batch_tokens, "token"), format_count(deployment.max_running),
      deployment.queue_order == QueueOrder::priority ? ", by priority" : "",
      deployment.prefix_caching ? "" : ", without prefix caching");
}

}  // namespace replay::serving
