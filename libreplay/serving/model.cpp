#include "serving/model.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace replay::serving {

namespace {

void check_pool(std::string_view flag, uint64_t tokens, uint32_t page_size) {
  if (tokens >= uint64_t{2} * page_size) return;
  fail("{}: {} is less than two pages of {}; give the whole pool, in tokens", flag,
       format_count(tokens), format_count(page_size));
}

std::string describe_link(const Deployment& deployment) {
  if (!deployment.is_disaggregated() || deployment.transfer_rate == 0) return "";
  return fmt::format(", and a link of {} tokens/s", format_count(deployment.transfer_rate));
}

}  // namespace

uint32_t Deployment::drafts() const {
  if (speculates() && draft_tokens > 0) return draft_tokens;
  return static_cast<uint32_t>(std::ceil(2 * (accept_length - 1)));
}

StepTime StepTime::times(double factor) const {
  return {floor_ms * factor, token_us * factor, context_ns * factor, attention_ns * factor,
          delay_ms * factor, batch_ms * factor, prefill_ms * factor, transfer_ms * factor};
}

std::string text_of(const StepTime& time) {
  std::string text = fmt::format("{} {} {} {} {}", time.floor_ms, time.token_us, time.context_ns,
                                 time.attention_ns, time.delay_ms);
  // Files of release 0.1.0 have only those five.
  if (time.batch_ms + time.prefill_ms + time.transfer_ms > 0)
    text += fmt::format(" {} {} {}", time.batch_ms, time.prefill_ms, time.transfer_ms);
  return text;
}

double link_rate(const Deployment& deployment, const StepTime& time) {
  if (deployment.transfer_rate > 0) return static_cast<double>(deployment.transfer_rate);
  return 1e7 * deployment.prefill_workers / time.token_us;
}

Model Model::at_edge(double factor) const {
  Model edge = *this;
  edge.step_time = clock().times(factor);
  edge.rivals.pick = factor > 1 ? Rivals::Pick::slowest : Rivals::Pick::fastest;
  for (StepTime& rival : edge.rivals.times) rival = rival.times(factor);
  const double link_factor = calibration ? calibration->link_factor : 1;
  edge.deployment.transfer_rate =
      static_cast<uint64_t>(std::ceil(static_cast<double>(deployment.transfer_rate) / factor *
                                      (factor > 1 ? 1 / link_factor : link_factor)));
  return edge;
}

void check_deployment(const Deployment& deployment) {
  check_pool("--kv-tokens", deployment.kv_tokens, deployment.page_size);
  check_pool("--prefill-kv-tokens", deployment.prefill_pool_tokens(), deployment.page_size);
  if (deployment.workers > limits::workers) {
    fail("--prefill-workers and --decode-workers give over {} workers in all; use fewer",
         format_count(limits::workers));
  }
  if (deployment.accept_length > deployment.drafts() + 1) {
    fail(
        "--accept-length: a step that verifies {} gains {} at most; lower it, or raise "
        "--draft-tokens",
        count_of(deployment.drafts(), "draft token"), deployment.drafts() + 1);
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

std::string describe_workers(const Deployment& deployment) {
  if (!deployment.is_disaggregated()) return count_of(deployment.workers, "worker");
  const uint32_t others =
      deployment.workers - deployment.prefill_workers - deployment.decode_workers;
  return fmt::format("{}{} prefill and {}", others > 0 ? format_count(others) + " whole, " : "",
                     format_count(deployment.prefill_workers),
                     count_of(deployment.decode_workers, "decode worker"));
}

std::string describe(const Deployment& deployment) {
  return fmt::format(
      "{} of {}{}{} with {} KV tokens in pages of {}{}, {} a step and up to {} running{}{}{}{}",
      describe_workers(deployment), name_of(deployment.engine),
      deployment.largest_pool() > 1
          ? fmt::format(" behind the {} router", name_of(deployment.router))
          : "",
      deployment.workers > 1 ? ", each" : "", format_count(deployment.kv_tokens),
      format_count(deployment.page_size),
      deployment.cpu_tokens > 0
          ? fmt::format(", {} more in host memory", format_count(deployment.cpu_tokens))
          : "",
      count_of(deployment.batch_tokens, "token"), format_count(deployment.max_running),
      deployment.queue_order == QueueOrder::priority ? ", by priority" : "",
      deployment.prefix_caching ? "" : ", without prefix caching",
      deployment.speculates()
          ? fmt::format(", gaining {} tokens a step", format_plain(deployment.accept_length))
          : "",
      describe_link(deployment));
}

}  // namespace replay::serving
