#include <algorithm>

#include "serving/requests.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using serving::Admission;
using serving::Deployment;
using serving::EngineKind;
using serving::Request;

Deployment vllm_with(uint32_t pages, uint32_t budget = 1000) {
  return {.kv_tokens = (pages + 1) * uint64_t{16}, .page_size = 16, .batch_tokens = budget};
}

Deployment sglang_with(uint32_t tokens, uint32_t budget = 1000) {
  return {
      .engine = EngineKind::sglang, .kv_tokens = tokens, .page_size = 1, .batch_tokens = budget};
}

}  // namespace

TEST_CASE("a step costs its floor or its tokens, and then its context and its attention") {
  const serving::StepTime time{
      .floor_ms = 10, .token_us = 50, .context_ns = 100, .attention_ns = 2};
  CHECK(time.of({.tokens = 100}) == 10ms);
  CHECK(time.of({.tokens = 1000, .context_tokens = 20'000, .attention_pairs = 500'000}) == 53ms);
}

TEST_CASE("vLLM: a long prompt is chunked beside a decode, and its token comes with the last") {
  ClusterRig rig(vllm_with(100, 101));
  const Request& decoding = rig.send(0ms, text_of(1), 10, 6);
  const Request& chunked = rig.send(5ms, text_of(2), 300, 1);
  rig.run_to();
  CHECK(decoding.token_times == std::vector<Nanos>{10ms, 20ms, 30ms, 40ms, 50ms, 60ms});
  CHECK(chunked.first_token == 40ms);
  CHECK(chunked.prefill_rounds == 3);
}

TEST_CASE("by priority the most urgent starts first, which is the lowest in vLLM alone") {
  for (Deployment deployment : {vllm_with(100, 16), sglang_with(1600, 16)}) {
    const auto first_tokens = [&] {
      ClusterRig rig(deployment);
      rig.send(0ms, text_of(0), 32, 1, {}, {.priority = 0});  // Nothing passes one that has begun.
      for (const auto priority : {std::optional<int64_t>(), {5}, {-5}, {5}})
        rig.send(5ms, text_of(rig.requests.size()), 16, 1, {}, {.priority = priority});
      rig.run_to();
      std::vector<Nanos> times(rig.requests.size());
      std::ranges::transform(rig.requests, times.begin(), &Request::first_token);
      return times;
    };
    CHECK(first_tokens() == std::vector<Nanos>{20ms, 30ms, 40ms, 50ms, 60ms});
    deployment.queue_order = serving::QueueOrder::priority;
    CHECK(first_tokens() == (deployment.engine == EngineKind::vllm
                                 ? std::vector<Nanos>{20ms, 40ms, 50ms, 30ms, 60ms}
                                 : std::vector<Nanos>{20ms, 60ms, 30ms, 50ms, 40ms}));
  }
}

TEST_CASE("an urgent request takes a running one's place only in SGLang, and from over 10 above") {
  const auto first_token_of = [](Deployment deployment, int64_t priority) {
    deployment.queue_order = serving::QueueOrder::priority;
    deployment.max_running = 1;
    ClusterRig rig(deployment);
    rig.send(0ms, text_of(1), 16, 10, {}, {.priority = 0});
    const Request& urgent = rig.send(25ms, text_of(2), 16, 1, {}, {.priority = priority});
    rig.run_to();
    CHECK(rig.requests.front().has_ended());
    return urgent.first_token;
  };
  CHECK(first_token_of(vllm_with(100), -100) == 110ms);
  CHECK(first_token_of(sglang_with(1600), 10) == 110ms);
  CHECK(first_token_of(sglang_with(1600), 11) == 40ms);
}

TEST_CASE("vLLM: when blocks run out the least urgent is preempted, and not the last to start") {
  Deployment deployment = vllm_with(4);
  for (const auto order : {serving::QueueOrder::fcfs, serving::QueueOrder::priority}) {
    deployment.queue_order = order;
    ClusterRig rig(deployment);
    const Request& early = rig.send(0ms, text_of(1), 20, 30, {}, {.priority = 100});
    const Request& urgent = rig.send(5ms, text_of(2), 20, 30, {}, {.priority = -100});
    rig.run_to();
    CHECK(rig.cluster.counts().preemptions == 1);
    CHECK((order == serving::QueueOrder::fcfs ? early.last_token == 300ms
                                              : urgent.last_token == 310ms));
  }
}

TEST_CASE("a request whose adapter has no room in the batch is passed, whatever its priority") {
  const auto first_tokens = [](Deployment deployment, uint32_t max_loras) {
    deployment.queue_order = serving::QueueOrder::priority;
    deployment.max_loras = max_loras;
    ClusterRig rig(deployment);
    rig.send(0ms, text_of(1), 16, 10, {}, {.adapter = 1, .priority = 0});
    const int64_t urgent = deployment.engine == EngineKind::vllm ? -1 : 1;
    const Request& other = rig.send(5ms, text_of(2), 16, 1, {}, {.adapter = 2, .priority = urgent});
    const Request& base = rig.send(5ms, text_of(3), 16, 1, {}, {.priority = 0});
    rig.run_to();
    return std::vector{other.first_token, base.first_token};
  };
  CHECK(first_tokens(vllm_with(100), 0) == std::vector<Nanos>{110ms, 20ms});
  CHECK(first_tokens(vllm_with(100), 2) == std::vector<Nanos>{20ms, 20ms});
  // In SGLang the base model takes a place too.
  CHECK(first_tokens(sglang_with(1600), 2) == std::vector<Nanos>{20ms, 30ms});
  CHECK(first_tokens(sglang_with(1600), 0) == std::vector<Nanos>{20ms, 20ms});
}

TEST_CASE("vLLM: a repeat of 64 tokens hits 48, also within the step that computes them") {
  ClusterRig rig(vllm_with(100));
  rig.send(0ms, text_of(9), 1, 1);
  const Request& first = rig.send(5ms, text_of(1), 64, 2);
  const Request& repeat = rig.send(5ms, text_of(1), 64, 2);
  rig.run_to();
  CHECK(first.cached_tokens == 0);
  CHECK(repeat.cached_tokens == 48);
  CHECK(repeat.first_token == first.first_token);
}

TEST_CASE("a template shifts the pages, and a reply is cached for the next turn") {
  const auto with_template = [](uint64_t last) {
    serving::Tokens tokens(8);
    tokens.add(1, 30);
    tokens.finish(last);
    return tokens;
  };
  ClusterRig rig(vllm_with(100));
  rig.send(0s, with_template(2), 50, 40);
  const Request& other = rig.send(1s, with_template(3), 50, 1);
  const Request& next_turn = rig.send(2s, with_template(2), 120, 1);
  rig.run_to();
  CHECK(other.cached_tokens == 32);  // 3 of the template, and 29 of the 30.
  CHECK(next_turn.cached_tokens == 80);
}

TEST_CASE("vLLM: the last admitted is preempted, keeps its output, and returns first") {
  ClusterRig rig(vllm_with(4));
  const Request& first = rig.send(0ms, text_of(1), 30, 10);
  const Request& victim = rig.send(0ms, text_of(2), 20, 10);
  const Request& behind = rig.send(0ms, text_of(3), 20, 1);
  rig.run_to();
  CHECK(rig.cluster.counts().preemptions == 1);
  CHECK(first.last_token == 100ms);
  CHECK(victim.token_times.at(1) == 30ms);
  CHECK(victim.token_times.at(2) == 110ms);
  CHECK(victim.prefill_rounds == 2);
  CHECK(victim.cached_tokens == 0);
  CHECK(behind.first_token == 110ms);
}

TEST_CASE("vLLM: admission by the chunk starts what cannot finish, and by the prompt does not") {
  for (const Admission admission : {Admission::chunk, Admission::prompt}) {
    Deployment deployment = vllm_with(10, 33);
    deployment.admission = admission;
    ClusterRig rig(deployment);
    rig.send(0ms, text_of(1), 64, 10);
    rig.send(0ms, text_of(2), 128, 1);
    rig.run_to();
    CHECK((rig.cluster.counts().preemptions > 0) == (admission == Admission::chunk));
  }
}

TEST_CASE("a worker runs no more requests than it may") {
  for (Deployment deployment : {vllm_with(100), sglang_with(1000)}) {
    deployment.max_running = 2;
    ClusterRig rig(deployment);
    for (uint64_t i = 0; i < 5; ++i) rig.send(0ms, text_of(i), 10, 10);
    rig.run_to();
    CHECK(rig.cluster.counts().reach.running == 2);
  }
}

TEST_CASE("with asynchronous scheduling an arrival waits one more step, unless that is empty") {
  Deployment deployment = vllm_with(100);
  deployment.async_scheduling = true;
  ClusterRig rig(deployment);
  rig.send(0ms, text_of(1), 10, 3);
  const Request& beside_one = rig.send(5ms, text_of(2), 10, 1);
  const Request& after_the_last = rig.send(25ms, text_of(3), 10, 1);
  rig.run_to();
  CHECK(beside_one.first_token == 30ms);
  CHECK(after_the_last.first_token == 40ms);
}

TEST_CASE("SGLang: decodes stall through a prefill, unless chunks are mixed") {
  for (const bool is_mixed : {false, true}) {
    Deployment deployment = sglang_with(10'000, 101);
    deployment.mixed_chunk = is_mixed;
    ClusterRig rig(deployment);
    const Request& decoding = rig.send(0ms, text_of(1), 10, 6);
    const Request& chunked = rig.send(5ms, text_of(2), 300, 1);
    rig.run_to();
    CHECK(chunked.first_token == 40ms);
    CHECK(decoding.token_times.at(1) == (is_mixed ? 20ms : 50ms));
  }
}

TEST_CASE("SGLang: admission reserves room for replies, and a wrong guess ends in a retraction") {
  const auto play = [](uint32_t pool) {
    ClusterRig rig(sglang_with(pool));
    rig.send(0ms, text_of(1), 100, 300);
    const Request& second = rig.send(5ms, text_of(2), 100, 300);
    rig.run_to();
    return std::pair(second.first_token, rig.cluster.counts().preemptions);
  };
  CHECK(play(800) == std::pair<Nanos, uint64_t>(20ms, 0));
  CHECK(play(720) == std::pair<Nanos, uint64_t>(20ms, 1));  // 100 + 0.7 x 299 + 400 fit.
  CHECK(play(700) == std::pair<Nanos, uint64_t>(3010ms, 0));
}

TEST_CASE("SGLang: lpm takes the longest hit first") {
  for (const auto order : {serving::QueueOrder::fcfs, serving::QueueOrder::lpm}) {
    Deployment deployment = sglang_with(10'000);
    deployment.max_running = 1;
    deployment.queue_order = order;
    ClusterRig rig(deployment);
    rig.send(0ms, text_of(1), 100, 1);
    const Request& cold = rig.send(5ms, text_of(2), 100, 1);
    const Request& warm = rig.send(5ms, text_of(1), 100, 1);
    rig.run_to();
    CHECK(warm.cached_tokens == 99);
    CHECK((warm.first_token < cold.first_token) == (order == serving::QueueOrder::lpm));
  }
}

TEST_CASE("an evicted prefix comes back from the host at its rate, and in vLLM others pass it") {
  for (Deployment deployment : {vllm_with(13), sglang_with(200)}) {
    deployment.page_size = 16;
    deployment.cpu_tokens = 1600;
    deployment.load_back_rate = 1600;
    ClusterRig rig(deployment);
    rig.send(0s, text_of(1), 161, 1);
    rig.send(1s, text_of(2), static_cast<uint32_t>(deployment.longest_request()) - 1, 1);
    const Request& back = rig.send(2s, text_of(1), 161, 1);
    const Request& next = rig.send(2s + 5ms, text_of(3), 10, 1);
    rig.run_to();
    CHECK(back.cached_tokens == 160);
    CHECK(back.first_token == 2110ms);
    CHECK(rig.cluster.counts().cpu_hit_tokens == 160);
    CHECK(next.first_token == (deployment.engine == EngineKind::vllm ? 2015ms : 2120ms));
  }
}

TEST_CASE("a request that no pool could hold is refused, and the longest that fits ends") {
  for (const Deployment& deployment : {vllm_with(4, 16), sglang_with(64, 16)}) {
    ClusterRig rig(deployment);
    CHECK(error_of([&] { rig.send(0s, text_of(1), 60, 5); }) == Has{"needs 65"});
    const Request& longest = rig.send(0s, text_of(1), 60, 4);
    rig.run_to();
    CHECK(longest.has_ended());
  }
}

TEST_CASE("the shortest step grows with the root of the batch, and a prefill adds a fixed cost") {
  const serving::StepTime time{.floor_ms = 10, .token_us = 50, .batch_ms = 2, .prefill_ms = 7};
  CHECK(time.of({.tokens = 1, .batch = 1}) == 10ms);
  CHECK(time.of({.tokens = 16, .batch = 16}) == 16ms);
  CHECK(time.of({.tokens = 1000, .batch = 16, .prefills = 2}) == 57ms);
}

TEST_CASE("under speculation a step gains the accepted tokens, and pays for all the drafts") {
  for (Deployment deployment : {vllm_with(100), sglang_with(1600)}) {
    deployment.accept_length = 2.5;
    deployment.draft_tokens = 4;
    ClusterRig rig(deployment, {.floor_ms = 1, .token_us = 1000});
    const Request& request = rig.send(0ms, text_of(1), 10, 10);
    rig.run_to();
    // Gains of 2, 3, 2 and 3, of which the reply needs only 2, in steps of five tokens.
    CHECK(request.token_times ==
          std::vector<Nanos>{10ms, 15ms, 15ms, 20ms, 20ms, 20ms, 25ms, 25ms, 30ms, 30ms});
    CHECK(rig.cluster.counts().draft_rounds == 4);
    CHECK(rig.cluster.counts().accepted_tokens == 6);
  }
}

}  // namespace replay::test
