#include "serving/requests.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using serving::Deployment;
using serving::EngineKind;
using serving::Leg;
using serving::Request;

/// A step takes 10 ms, or 0.1 ms a token if that is more. The link takes 0.05 ms a token.
constexpr serving::StepTime step_time{.floor_ms = 10, .token_us = 100};

Deployment pools(EngineKind engine, uint32_t prefill = 1, uint32_t decode = 1) {
  return {.engine = engine,
          .workers = prefill + decode,
          .kv_tokens = 100'000,
          .page_size = 10,
          .batch_tokens = 1000,
          .prefill_workers = prefill,
          .decode_workers = decode,
          .transfer_rate = 20'000};
}

}  // namespace

TEST_CASE("vLLM prefills, then transfers all, and then computes the last token again") {
  ClusterRig rig(pools(EngineKind::vllm), step_time);
  const Request& request = rig.send(0ms, text_of(1), 2000, 3);
  rig.run_to();
  CHECK(request.token_times == std::vector<Nanos>{310ms, 320ms, 330ms});
  CHECK(request.stages.prefill == 200ms);
  CHECK(request.stages.transfer == 100ms);
}

TEST_CASE("SGLang transfers each chunk beside the next, and sends the prefill worker's token on") {
  ClusterRig rig(pools(EngineKind::sglang), step_time);
  const Request& request = rig.send(0ms, text_of(1), 2000, 3);
  rig.run_to();
  CHECK(request.token_times == std::vector<Nanos>{250ms, 260ms, 270ms});
  CHECK(request.stages.transfer == 50ms);
}

TEST_CASE("transfers share one link, and each has a fixed cost beside it") {
  ClusterRig rig(pools(EngineKind::sglang, 2, 2),
                 {.floor_ms = 10, .token_us = 100, .transfer_ms = 7});
  const Request& first = rig.send(0ms, text_of(1), 1000, 1);
  const Request& second = rig.send(0ms, text_of(2), 1000, 1);
  rig.run_to();
  CHECK(first.first_token == 157ms);
  CHECK(second.first_token == 207ms);
}

TEST_CASE("a prefill does not stall the decode worker") {
  ClusterRig rig(pools(EngineKind::vllm), step_time);
  const Request& decoding = rig.send(0ms, text_of(1), 100, 101);
  rig.send(100ms, text_of(2), 5000, 1);
  rig.run_to();
  CHECK(decoding.last_token - decoding.first_token == 1s);
}

TEST_CASE("a full decode worker fills vLLM's prefill worker, and leaves SGLang's idle") {
  for (const EngineKind engine : {EngineKind::vllm, EngineKind::sglang}) {
    Deployment deployment = pools(engine);
    deployment.kv_tokens = 1500;
    deployment.prefill_kv_tokens = 2500;
    ClusterRig rig(deployment, step_time);
    const Request& first = rig.send(0ms, text_of(1), 1000, 101);
    const Request& second = rig.send(200ms, text_of(2), 1000, 1);
    rig.run_to(1s);
    const bool is_vllm = engine == EngineKind::vllm;
    CHECK(rig.cluster.gauges(Leg::prefill).pinned == (is_vllm ? 1 : 0));
    CHECK((rig.cluster.gauges(Leg::prefill).kv_usage > 0.4) == is_vllm);
    rig.run_to();
    // The one is left with its transfer and a step, and the other with its prefill and transfer.
    CHECK(second.first_token - first.last_token == (is_vllm ? 60ms : 150ms));
    CHECK(second.stages.prefill_queue == 0ms);
  }
}

TEST_CASE("vLLM fetches only what its decode worker lacks, while SGLang is sent its hits too") {
  for (const EngineKind engine : {EngineKind::vllm, EngineKind::sglang}) {
    ClusterRig rig(pools(engine), step_time);
    rig.send(0s, text_of(1), 1000, 1);
    const Request& again = rig.send(1s, text_of(1), 1200, 1);
    rig.run_to();
    CHECK(again.cached_tokens == 1000);
    CHECK(again.stages.transfer == (engine == EngineKind::vllm ? 10ms : 60ms));
    CHECK(rig.cluster.counts().gpu_hit_tokens == 1000);
    CHECK(rig.cluster.counts().prompt_tokens == 2200);
  }
}

TEST_CASE("by Dynamo's rule a decode worker prefills what is short and mostly cached there") {
  for (const EngineKind engine : {EngineKind::vllm, EngineKind::sglang}) {
    const auto is_local = [&](uint32_t cached, uint32_t prompt) {
      Deployment deployment = pools(engine, 1, 2);
      deployment.router = serving::RouterKind::kv;
      deployment.local_prefill_tokens = 2048;
      ClusterRig rig(deployment, step_time);
      const Request& cold = rig.send(0s, text_of(1), cached, 1);
      const Request& next = rig.send(10s, text_of(1), prompt, 1);
      rig.run_to();
      CHECK(cold.prefill_worker == 0U);
      CHECK(next.cached_tokens == cached);
      return !next.prefill_worker && next.worker == cold.worker && next.stages.transfer == 0ns;
    };
    CHECK(is_local(5000, 7047));
    CHECK(!is_local(5000, 7048));
    CHECK(is_local(310, 1000));
    CHECK(!is_local(300, 1000));
  }
}

TEST_CASE("after a preemption vLLM's decode worker prefills again, and SGLang's swaps back in") {
  for (const EngineKind engine : {EngineKind::vllm, EngineKind::sglang}) {
    Deployment deployment = pools(engine);
    deployment.kv_tokens = 2000;
    deployment.prefix_caching = false;
    ClusterRig rig(deployment, step_time);
    rig.send(0ms, text_of(1), 100, 1500);
    const Request& victim = rig.send(50ms, text_of(2), 100, 1500);
    rig.run_to();
    CHECK(rig.cluster.counts().preemptions == 1);
    CHECK(victim.has_ended());
    CHECK((victim.prefill_rounds > 1) == (engine == EngineKind::vllm));
  }
}

TEST_CASE("a cancelled request frees the pages that an idle prefill worker was waiting for") {
  Deployment deployment = pools(EngineKind::vllm);
  deployment.kv_tokens = 1500;
  deployment.transfer_rate = 1;
  ClusterRig rig(deployment, step_time);
  Request& stuck = rig.send(0ms, text_of(1), 1000, 1);
  rig.send(200ms, text_of(2), 1000, 1);
  rig.run_to(1s);
  CHECK(rig.cluster.gauges(Leg::prefill).waiting == 1);
  rig.cluster.cancel(stuck, 1s);
  rig.run_to(1101ms);
  CHECK(rig.cluster.gauges(Leg::decode).receiving == 1);
}

}  // namespace replay::test
