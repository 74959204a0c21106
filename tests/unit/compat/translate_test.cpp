#include "compat/translate.hpp"

#include <cstdlib>

#include "compat/profile.hpp"
#include "results/summary.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

RunSpec options_of(std::string_view yaml, const AiperfSettings& flags = {}) {
  const Scratch scratch;
  AiperfSettings settings = read_scenario(scratch.write("s.yaml", yaml));
  override_settings(settings, flags);
  return profile_options(settings);
}

std::string refusal_of(const std::string& more) {
  return error_of([&] { options_of("benchmark:\n  dataset: {path: t}\n  " + more); });
}

RunSpec under_scenario(const char* name, AiperfSettings more = {}) {
  more.try_emplace("scenario", AiperfSetting{{name}, "--scenario"});
  more.try_emplace("dataset.dataset",
                   AiperfSetting{{"semianalysis_cc_traces_weka_with_subagents_256k"}});
  return profile_options(more);
}

TEST_CASE("each scenario has its own defaults for lanes") {
  const RunSpec agentx = under_scenario("agentx", {{"phase.concurrency", {{"40"}}}});
  const LaneOptions& lanes = agentx.lanes;
  CHECK(std::tuple(lanes.count, lanes.earliest_start, lanes.latest_start, lanes.warmup_requests) ==
        std::tuple(40U, 0.25, 0.75, 10U));
  CHECK(std::tuple(lanes.tree_idle_cap, lanes.idle_cap, lanes.warmup_grace_period) ==
        std::tuple(300s, 10s, 1800s));
  CHECK(agentx.pacing.duration == 1h);
  CHECK(agentx.seed == 42U);
  CHECK(agentx.aiperf.failed_request_threshold == 0.1);
  CHECK(agentx.trace.hub_repo == "semianalysisai/cc-traces-weka-062126-256k");
  CHECK_FALSE(agentx.aiperf.is_overridden);

  const RunSpec mvp = under_scenario("inferencex-agentx-mvp");
  const LaneOptions& plain = mvp.lanes;
  CHECK(std::tuple(plain.count, plain.earliest_start, plain.latest_start, plain.warmup_requests) ==
        std::tuple(1U, 0.0, 1.0, 0U));
  CHECK(std::tuple(plain.tree_idle_cap, mvp.seed, mvp.pacing.duration) ==
        std::tuple(std::nullopt, std::nullopt, 1800s));
}

TEST_CASE("each rule of a scenario needs an override to be broken") {
  const std::vector<std::array<const char*, 3>> cases{
      {"phase.duration", "899", "under 900 s"},
      {"phase.system_idle_gap_cap_seconds", "1", "idle cap"},
      {"dataset.cache_bust.target", "none", "cache-bust"},
      {"dataset.dataset", "semianalysis_cc_traces_weka", "not one of the scenario's"},
      {"dataset.synthesis.max_isl", "9", "limited in length"},
      {"endpoint.streaming", "false", "streaming is off"},
      {"endpoint.extra", "ignore_eos:false", "ignore_eos is off"}};
  for (const auto& [key, value, rule] : cases) {
    AiperfSettings settings{{key, {{value}}}};
    CHECK(error_of([&] { under_scenario("agentx", settings); }) == Has{rule});
    settings["unsafe_override"] = {{"true"}};
    CHECK(under_scenario("agentx", settings).aiperf.is_overridden);
  }
}

TEST_CASE("flags replace a file's values and lists, and merge into its maps") {
  setenv("REPLAY_TEST_SET", "", 1);
  const RunSpec options = options_of(R"(
benchmark:
  models: [m]
  endpoint:
    urls: [a, b]
    extra: {top_p: 0.5, tag: "1", stop: [x], deep: {on: True}, seed: 1}
  datasets: [{path: "t${REPLAY_TEST_SET:no}${REPLAY_TEST_UNSET:-1}", block_size: 64}]
  phases:
    - {kind: warmup, type: concurrency, requests: 3}
    - {type: concurrency, concurrency: 4, duration: 5m}
)",
                                     {{"endpoint.url", {{"c"}}},
                                      {"endpoint.extra", {{"seed:2,name:x"}}},
                                      {"phase.concurrency", {{"9"}}}});
  CHECK(options.urls.size() == 1);
  CHECK(options.urls[0].host == "c");
  CHECK(options.body.extra == std::vector<ExtraField>{{"top_p", "0.5"},
                                                      {"tag", "\"1\""},
                                                      {"stop", R"(["x"])"},
                                                      {"deep", R"({"on":true})"},
                                                      {"seed", "2"},
                                                      {"name", "\"x\""}});
  CHECK(options.trace.trace == "t-1");
  CHECK(options.pacing.timing == Timing::closed_loop);
  CHECK(options.pacing.duration == 300s);
  CHECK(options.pacing.grace_period == 0s);
  CHECK(options.warmup.requests == 3);
  CHECK(options.warmup.concurrency == 9);
  CHECK_FALSE(options.body.stream);
  CHECK_FALSE(options.body.ignore_eos);
}

TEST_CASE("what a scenario file gets wrong is named with its line") {
  CHECK(refusal_of("endpoint: {streming: true}") ==
        Has{"s.yaml:3: endpoint.streming: unknown key"});
  CHECK(refusal_of("endpoint: {streaming: maybe}") == Has{"s.yaml:3: endpoint.streaming: 'maybe'"});
  CHECK(refusal_of("model: ${REPLAY_TEST_UNSET}") == Has{"REPLAY_TEST_UNSET is not set"});
  CHECK(refusal_of("phases: [{type: user_centric}]") == Has{"'user_centric' is not supported"});
  CHECK(refusal_of("phases: [{users: 5}]") == Has{"phase.users: not supported"});
  CHECK(refusal_of("phases: [{type: poisson}]") == Has{"s.yaml:3: phase.type: needs a rate"});
  CHECK(refusal_of("phases: [{type: fixed_schedule, rate: 5}]") == Has{"has its own times"});
  CHECK(refusal_of("phases: [{concurrencyRamp: {duration: 5, strategy: poisson}}]") ==
        Has{"use linear"});
  CHECK(refusal_of("phases: [{duration: 1}, {duration: 2}]") == Has{"one profiling phase"});
  CHECK(refusal_of("phases: [{startOffset: 5, autoOffset: true}]") == Has{"contradicts"});
  CHECK(refusal_of("phases: [{gracePeriod: 5}]") == Has{"needs a duration"});
  CHECK(refusal_of("endpoint: {extra: &a {b: *a}}") == Has{"an alias of itself"});
  CHECK(refusal_of("scenario: agentx\n  phases: [{type: fixed_schedule}]") ==
        Has{"--unsafe-override"});
}

TEST_CASE(
    "AIPerf's coverage rule holds under a scenario, from 900 s, for a run that was not cancelled") {
  const auto reasons = [](Nanos duration, double ttft, double itl, bool partial = false) {
    const RunData run{
        .info = {.load = {.pacing = {.duration = duration}}, .aiperf = {.scenario = "agentx"}}};
    return join(judge_submission(run, {.verdict = {.partial = partial}, .coverage = {ttft, itl}})
                    .value()
                    .invalid_reasons,
                " ");
  };
  CHECK(reasons(3900s, 0.92, 0.93) == "unsafe_override insufficient_profile_metric_coverage");
  CHECK(reasons(900s, 0.5, 0.95) == "unsafe_override");
  CHECK(reasons(899s, 0, 0) == "unsafe_override");
  CHECK(reasons(900s, 0, 0, true) == "unsafe_override run_cancelled");
}

}  // namespace

}  // namespace replay::test
