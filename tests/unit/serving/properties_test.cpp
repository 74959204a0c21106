#include <algorithm>

#include "serving/requests.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using serving::Admission;
using serving::Deployment;
using serving::EngineKind;
using serving::Request;

Deployment random_deployment(Random& random) {
  Deployment deployment;
  deployment.engine = static_cast<EngineKind>(random.below(2));
  deployment.workers = 1 + random.below(3);
  deployment.router = static_cast<serving::RouterKind>(random.below(6));
  deployment.page_size = 1 + random.below(16);
  deployment.kv_tokens = 100 + random.below(600);
  deployment.batch_tokens = deployment.page_size + random.below(150);
  deployment.max_running = 1 + random.below(12);
  deployment.cpu_tokens = random.chance(0.5) ? 16 + random.below(2000) : 0;
  deployment.load_back_rate = 1 + random.below(5000);
  deployment.prefix_caching = random.chance(0.9);
  deployment.async_scheduling = random.chance(0.5);
  if (deployment.engine == EngineKind::vllm) {
    deployment.admission = static_cast<Admission>(random.below(2));
    deployment.long_prefill_tokens = random.chance(0.3) ? 1 + random.below(50) : 0;
  } else {
    deployment.queue_order = static_cast<serving::QueueOrder>(random.below(2));
    deployment.mixed_chunk = random.chance(0.5);
  }
  if (random.chance(0.4)) deployment.queue_order = serving::QueueOrder::priority;
  deployment.max_loras = random.below(3);
  if (random.chance(0.3)) deployment.accept_length = 1 + (3 * random.uniform());
  if (random.chance(0.3)) return deployment;
  deployment.prefill_workers = 1 + random.below(3);
  deployment.decode_workers = deployment.workers;
  deployment.workers += deployment.prefill_workers;
  deployment.prefill_kv_tokens = random.chance(0.5) ? 100 + random.below(600) : 0;
  deployment.transfer_rate = random.chance(0.8) ? 100 + random.below(20'000) : 0;
  deployment.local_prefill_tokens = random.chance(0.4) ? random.below(100) : 0;
  // SGLang keeps 512 tokens free for each request, so a small pool runs only one at a time.
  if (random.chance(0.5)) deployment.kv_tokens += 2000;
  return deployment;
}

/// Sends 40 requests, and cancels about a tenth. Returns which.
std::vector<bool> send_random_requests(ClusterRig& rig, Random& random) {
  const auto room = static_cast<uint32_t>(rig.cluster.deployment().longest_request());
  const uint32_t longest_reply = random.chance(0.8) ? 60 : 1500;
  std::vector<bool> cancelled(40);
  Nanos now{};
  for (uint32_t sent = 1; sent <= cancelled.size(); ++sent) {
    now += from_ms(random.exponential(30));
    const uint32_t prompt = 1 + random.below(std::min(room - 1, 200U));
    const uint32_t output = 1 + random.below(std::min(room - prompt, longest_reply));
    rig.send(now, random_tokens(random), prompt, output, prompt % 4,
             {.adapter = output % 4, .priority = 100 * (prompt % 3)});
    REQUIRE(rig.cluster.gauges().kv_usage <= 1);
    Request& other = rig.requests[random.below(sent)];
    if (!random.chance(0.1) || other.has_ended() || cancelled[other.id]) continue;
    cancelled[other.id] = true;
    rig.cluster.cancel(other, now);
  }
  return cancelled;
}

void check_ended(const Request& request, const Deployment& deployment) {
  REQUIRE(request.cached_tokens.value_or(UINT32_MAX) < request.prompt_tokens);
  REQUIRE(request.token_times.size() == request.output_tokens);
  REQUIRE(std::ranges::is_sorted(request.token_times));
  if (!deployment.speculates())
    REQUIRE(std::ranges::adjacent_find(request.token_times) == request.token_times.end());
  const auto [prefill_queue, prefill, transfer] = request.stages;
  REQUIRE(std::min({prefill_queue, prefill, transfer}) >= 0ns);
  REQUIRE(prefill_queue + prefill + transfer <= request.first_token);
}

}  // namespace

TEST_CASE("with any pools and link each request ends, and all tokens and pages are accounted for") {
  uint64_t preemptions = 0;
  uint64_t loaded_back = 0;
  uint64_t swapped_or_recomputed = 0;
  uint64_t prefilled_locally = 0;
  for (uint64_t seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Deployment deployment = random_deployment(random);
    ClusterRig rig(
        deployment,
        {.floor_ms = 5, .token_us = 100, .delay_ms = 2, .transfer_ms = 5.0 * random.below(2)});
    const std::vector<bool> cancelled = send_random_requests(rig, random);
    rig.run_to(10h);
    REQUIRE(rig.cluster.next_event() == Nanos::max());

    serving::Counts sums;
    uint64_t prompts_cut_short = 0;
    for (const Request& request : rig.requests) {
      REQUIRE(request.has_ended() != cancelled[request.id]);
      sums.output_tokens += request.generated;
      (request.has_ended() ? sums.prompt_tokens : prompts_cut_short) += request.prompt_tokens;
      if (!request.has_ended()) continue;
      check_ended(request, deployment);
      sums.gpu_hit_tokens += request.cached_tokens.value_or(0);
      if (deployment.is_disaggregated() && !request.prefill_worker) ++prefilled_locally;
    }
    // Each prompt and each hit counts once, at whichever worker.
    const serving::Counts& counts = rig.cluster.counts();
    REQUIRE(counts.output_tokens == sums.output_tokens);
    REQUIRE(counts.prompt_tokens - sums.prompt_tokens <= prompts_cut_short);
    REQUIRE(counts.gpu_hit_tokens + counts.cpu_hit_tokens - sums.gpu_hit_tokens <=
            prompts_cut_short);
    const serving::Gauges left = rig.cluster.gauges();
    REQUIRE(left.running + left.waiting + left.awaiting_room + left.receiving + left.pinned == 0);
    REQUIRE(left.kv_usage == 0);
    (deployment.is_disaggregated() ? swapped_or_recomputed : preemptions) += counts.preemptions;
    loaded_back += counts.loaded_back_tokens;
  }
  CHECK(preemptions > 200);
  CHECK(swapped_or_recomputed > 200);
  CHECK(prefilled_locally > 100);
  CHECK(loaded_back > 1000);
}

TEST_CASE("a cluster gives the same times whether it is watched at each step or left to run") {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Deployment deployment = random_deployment(random);
    const auto play = [&](bool interrupts) {
      ClusterRig rig(deployment, {.floor_ms = 5, .token_us = 100, .context_ns = 700});
      Random same(seed);
      send_random_requests(rig, same);
      while (interrupts && rig.cluster.next_event() < Nanos::max()) {
        rig.cluster.run_until(rig.cluster.next_event());
        rig.cluster.count_until(0ns);
      }
      rig.run_to();
      std::vector<std::vector<Nanos>> times(rig.requests.size());
      std::ranges::transform(rig.requests, times.begin(), &Request::token_times);
      return times;
    };
    REQUIRE(play(true) == play(false));
  }
}

}  // namespace replay::test
