#include <algorithm>

#include "http/message.hpp"
#include "scraped.hpp"

namespace replay::test {
namespace {

constexpr std::string_view unknown = "-/-/-/-/-";

/// One domain of ATOM's full, GPU and offload counters. "-" stands for no series.
std::string atom(std::string_view full, std::string_view gpu, std::string_view cpu,
                 int domain = 0) {
  std::string text;
  for (const auto& [name, value] : {std::pair{"full", full}, {"cached", gpu}, {"offload", cpu}}) {
    if (value != "-")
      text +=
          fmt::format("atom:prefix_cache_{}_tokens_total{{dp=\"{}\"}} {}\n", name, domain, value);
  }
  return text;
}

std::string alone(const std::string& text, std::optional<bool> kv_offload = std::nullopt) {
  return rates({rose(Role::none, text)}, kv_offload);
}

std::string vllm(int queries, int hits, std::string_view labels = "") {
  return fmt::format(
      "vllm:prefix_cache_queries_total{{{0}}} {1}\nvllm:prefix_cache_hits_total{{{0}}} {2}\n"
      "vllm:prompt_tokens_total{{{0}}} {1}\n",
      labels, queries, hits);
}

std::string parts(std::string_view name, std::string_view label,
                  const std::map<std::string, int>& values) {
  std::string text;
  for (const auto& [part, value] : values)
    text += fmt::format("{}{{{}=\"{}\"}} {}\n", name, label, part, value);
  return text;
}

std::string frontend(std::string_view prefix = "dynamo_frontend") {
  return fmt::format("{0}_input_sequence_tokens_sum 1000\n{0}_cached_tokens_sum 250\n", prefix);
}

}  // namespace

TEST_CASE("the twelve worked examples of prefill, decode and offload") {
  const std::string prefill = atom("1000", "600", "100");
  const std::string decode = atom("1000", "0", "0");
  CHECK(rates({rose(Role::prefill, prefill), rose(Role::decode, decode)}, true) == "60/10/-/-/70");
  CHECK(rates({rose(Role::none, prefill), rose(Role::none, decode)}, true) == unknown);
  CHECK(alone(atom("1000", "0", "100"), true) == "0/10/-/-/10");
  for (const std::optional<bool> offload : {std::optional(true), std::optional<bool>()}) {
    CHECK(alone(atom("1000", "600", "-") + "atom:lmcache_loaded_tokens_total 900\n", offload) ==
          "60/-/-/-/-");
  }
  CHECK(alone(atom("1000", "600", "-"), false) == "60/0/-/-/60");
  const std::string one_lacks_it = atom("400", "240", "0") + atom("600", "360", "-", 1);
  CHECK(alone(one_lacks_it, false) == "60/0/-/-/60");
  CHECK(alone(one_lacks_it, true) == "60/-/-/-/-");
  CHECK(alone(prefill, false) == "60/-/-/-/-");
  for (const bool offload : {true, false}) {
    for (const char* cpu : {"NaN", "-1", "500"})
      CHECK(alone(atom("1000", "600", cpu), offload) == "60/-/-/-/-");
    CHECK(alone(atom("1000", "600", "-") + atom("-", "-", "0", 1), offload) == "60/-/-/-/-");
  }
  CHECK(alone(atom("100", "50", "60") + atom("100", "0", "0", 1), true) == "25/-/-/-/-");
  CHECK(alone(atom("100", "150", "0") + atom("100", "0", "0", 1), true) == unknown);
}

TEST_CASE("without every role, or without every counted endpoint, there is no rate") {
  const std::string worker = atom("1000", "600", "100");
  CHECK(rates({rose(Role::unified, worker), rose(Role::unified, worker)}) == "60/10/-/-/70");
  CHECK(rates({rose(Role::several, worker)}) == unknown);
  CHECK(rates({rose(Role::prefill, worker), rose(Role::none, worker)}) == unknown);
  CHECK(rates({rose(Role::decode, worker)}) == unknown);
  CHECK(rates({rose(Role::prefill, worker), {Role::prefill, {"!", "!"}}}) == unknown);
  CHECK(rates({rose(Role::prefill, worker), {Role::decode, {"!", "!"}}}) == "60/10/-/-/70");
  CHECK(rates({rose(Role::prefill, worker), rose(Role::prefill, "atom:requests_running 1\n")}) ==
        unknown);
  CHECK(rates({rose(Role::unified, worker), rose(Role::unified, vllm(10, 1))}) == unknown);
  CHECK(alone(atom("1000", "-", "100")) == unknown);
  CHECK(alone(atom("0", "0", "0")) == unknown);
  CHECK(alone(worker + "atom_prefix_cache_full_tokens{dp=\"0\"} 1000\n") == unknown);
}

TEST_CASE("vLLM: the finest family is used alone") {
  const std::string lookups = vllm(1000, 600) +
                              "vllm:external_prefix_cache_queries_total 400\n"
                              "vllm:external_prefix_cache_hits_total 100\n";
  const std::string by_source =
      parts("vllm:prompt_tokens_by_source_total", "source",
            {{"local_compute", 200}, {"local_cache_hit", 250}, {"external_kv_transfer", 50}});
  const auto by_tier = [](int device) {
    return parts("vllm:prompt_tokens_cached_by_source_total", "source",
                 {{"device", device},
                  {"host", 50},
                  {"disk", 20},
                  {"p2p", 10},
                  {"external_unspecified", 20}});
  };
  CHECK(alone(lookups) == "60/-/-/10/70");
  CHECK(alone(lookups + by_source) == "50/-/-/10/60");
  CHECK(alone(lookups + by_source + by_tier(600)) == "60/5/2/3/70");
  CHECK(alone(lookups + by_tier(950)) == "60/-/-/10/70");  // More hits than queries.
  CHECK(alone(vllm(1000, 600), false) == "60/0/-/-/60");
  CHECK(alone("vllm:gpu_prefix_cache_queries_total 10\nvllm:gpu_prefix_cache_hits_total 1\n") ==
        "10/-/-/-/10");
}

TEST_CASE("vLLM: lookups that were counted at each attempt give no rate") {
  const auto with_prompts = [](int prompts) {
    return fmt::format(
        "vllm:prefix_cache_queries_total 1000\nvllm:prefix_cache_hits_total "
        "600\nvllm:prompt_tokens_total {}\n",
        prompts);
  };
  CHECK(alone(with_prompts(990)) == "60/-/-/-/60");
  CHECK(alone(with_prompts(900)) == unknown);
  const std::string by_tier =
      parts("vllm:prompt_tokens_cached_by_source_total", "source", {{"device", 600}});
  CHECK(alone(with_prompts(100) + by_tier) == unknown);
  CHECK(alone(with_prompts(100) + by_tier +
              parts("vllm:prompt_tokens_by_source_total", "source",
                    {{"local_compute", 90}, {"local_cache_hit", 10}})) == "10/-/-/0/10");
}

TEST_CASE("vLLM under KV pressure, and with room to spare" * needs_data()) {
  const auto figures_for = [](const char* folder) {
    return server_figures(load_run(data_file("engines/vllm-cpu") / folder));
  };
  const ServerFigures pressed = figures_for("kv1024");
  CHECK_FALSE(pressed.whole.hits.overall.has_value());
  CHECK(pressed.whole.hits.reason == Has{"each attempt"});
  CHECK(std::ranges::none_of(
      pressed.windows, [](const ServerActivity& window) { return window.hits.gpu.has_value(); }));
  const ServerFigures roomy = figures_for("kv4096");
  CHECK(format_share(roomy.whole.hits.overall) == "29.4%");
  CHECK_FALSE(roomy.whole.queue_time.value().p50.estimate.has_value());
  CHECK(roomy.whole.queue_time.value().p99.at_most == 300);
  for (const char* folder : {"kv1024", "kv4096", "two-kv2560"})
    CHECK(join(figures_for(folder).warnings, "") == "");
}

TEST_CASE("vLLM with caching off has no hits, and says so") {
  const auto with_caching = [](const char* on) {
    return alone(
        fmt::format("vllm:cache_config_info{{enable_prefix_caching=\"{}\"}} 1\n"
                    "vllm:prefix_cache_queries_total 0\nvllm:prefix_cache_hits_total "
                    "0\nvllm:prompt_tokens_total 1000\n",
                    on));
  };
  CHECK(with_caching("False") == "0/-/-/-/0");
  CHECK(with_caching("True") == unknown);
}

TEST_CASE("production-stack's router is not an engine") {
  const Scraped router =
      rose(Role::unified,
           "vllm:healthy_pods_total{server=\"a\"} 1\nvllm:num_requests_running{server=\"a\"} 3\n");
  CHECK(server_figures(run_with({router})).whole.hits.reason == Has{"name the engines behind it"});
  const std::vector<Scraped> both{
      router, rose(Role::unified, vllm(1000, 600) + "vllm:num_requests_running 3\n")};
  CHECK(rates(both) == "60/-/-/-/60");
  CHECK(server_figures(run_with(both)).whole.running.value().max == 3);
}

TEST_CASE("SGLang: a source with no series had no hit, and hits with no source have no tier") {
  const std::string prompt =
      parts("sglang:prompt_tokens_total", "is_streaming", {{"true", 900}, {"false", 100}}) +
      "sglang:cache_hit_rate 0.99\n";
  const auto cached = [&](const std::map<std::string, int>& hits) {
    return alone(prompt + parts("sglang:cached_tokens_total", "cache_source", hits));
  };
  CHECK(cached({{"device", 500},
                {"host", 100},
                {"storage_HiCacheFile", 50},
                {"storage_MooncakeStore", 10}}) == "50/10/5/1/66");
  for (const char* kind : {"storage", "storage_HiCacheNixl"})
    CHECK(cached({{"device", 500}, {kind, 50}}) == "50/0/-/-/55");
  CHECK(alone(parts("sglang:prompt_tokens_total", "priority", {{"1", 600}, {"5", 300}, {"", 100}}) +
              "sglang:cached_tokens_total{cache_source=\"device\",priority=\"5\"} 200\n") ==
        "20/0/0/0/20");
  CHECK(cached({}) == "0/0/0/0/0");
  CHECK(cached({{"device", 500}, {"total", 100}}) == "-/-/-/-/60");
  CHECK(alone(prompt + "sglang:cached_tokens_total 300\n") == "-/-/-/-/30");
}

TEST_CASE("TensorRT-LLM, Dynamo and llama.cpp") {
  const std::string prompt = "trtllm_prompt_tokens_total{engine_type=\"pytorch\"} 1000\n";
  CHECK(alone(prompt) == "-/-/-/-/0");
  CHECK(alone(prompt + "trtllm_prompt_cached_tokens_total{engine_type=\"pytorch\"} 300\n") ==
        "-/-/-/-/30");
  CHECK(alone(prompt +
              parts("trtllm_prompt_cache_hit_tokens_total", "cache_tier",
                    {{"gpu", 200}, {"connector", 10}}) +
              "trtllm_prompt_cache_hit_tokens_total{cache_level=\"1\",cache_tier=\"host\"} 40\n"
              "trtllm_prompt_cache_hit_tokens_total{cache_level=\"2\",cache_tier=\"host\"} 50\n") ==
        "20/9/0/1/30");
  CHECK(alone("trtllm_kv_cache_reused_blocks_total 1\ntrtllm_kv_cache_missed_blocks_total 3\n") ==
        "-/-/-/-/25");
  CHECK(alone(frontend()) == "-/-/-/-/25");
  const std::string renamed =
      frontend("acme") +
      "acme_output_tokens_total 7\ndynamo_component_router_input_sequence_tokens_sum 9\n";
  CHECK(alone(renamed) == "-/-/-/-/25");
  CHECK(server_figures(run_with({rose(Role::none, renamed)})).whole.output_tokens == 7);
  CHECK(alone("llamacpp:prompt_tokens_total 600\nllamacpp:prompt_tokens_cached_total 400\n") ==
        "-/-/-/-/40");
  CHECK(alone("llamacpp:prompt_tokens_total 600\n") == unknown);
}

TEST_CASE("a prompt is counted once: not on decode workers, and not on a frontend") {
  const std::string handed_over =
      vllm(1000, 0) +
      "vllm:external_prefix_cache_hits_total 1000\nvllm:generation_tokens_total 70\n";
  const std::vector<Scraped> split{
      rose(Role::none, frontend()),
      rose(Role::prefill, vllm(1000, 600) + "vllm:generation_tokens_total 1\n"),
      rose(Role::decode, handed_over)};
  CHECK(rates(split) == "60/-/-/-/60");
  const ServerFigures figures = server_figures(run_with(split));
  CHECK(figures.engine == "vLLM");
  CHECK(figures.whole.prompt_tokens == 1000);
  CHECK(figures.whole.output_tokens == 70);
}

TEST_CASE("labels give the roles that were not declared") {
  const auto worker = [](int hits, std::string_view component) {
    return rose(Role::none, vllm(1000, hits, fmt::format("dynamo_component=\"{}\"", component)));
  };
  CHECK(rates({worker(600, "prefill"), worker(0, "backend")}) == "60/-/-/-/60");
  CHECK(rates({worker(600, "backend"), worker(0, "backend")}) == "30/-/-/-/30");
  CHECK(alone("sglang:prompt_tokens_total{engine_type=\"decode\"} 10\n") == unknown);
  CHECK(alone(vllm(1000, 600, "worker_addr=\"a\"") + vllm(1000, 0, "worker_addr=\"b\"")) ==
        unknown);
}

TEST_CASE("data-parallel ranks add up, but none hides another's impossible value") {
  CHECK(alone(vllm(100, 50, "engine=\"0\"") + vllm(300, 50, "engine=\"1\"")) == "25/-/-/-/25");
  CHECK(alone(vllm(100, 150, "engine=\"0\"") + vllm(300, 0, "engine=\"1\"")) == unknown);
}

TEST_CASE("names are matched whole, and no two spellings are added") {
  CHECK(alone(vllm(1000, 600) +
              "vllm:prefix_cache_hits_created 1.8e9\nvllm:gpu_prefix_cache_hits_total 600\n"
              "vllm_prefix_cache_hits 600\n") == "60/-/-/-/60");
  CHECK(alone("vllm_prefix_cache_queries 1000\nvllm:prefix_cache_hits 600\n") == "60/-/-/-/60");
  CHECK(alone(vllm(1000, 300) + "vllm:prefix_cache_hits_total 300\n") == unknown);
}

TEST_CASE("a counter's increase survives a restart and a gap, but not a missing baseline") {
  const std::vector<Scraped> restarted{
      {Role::none, {vllm(5000, 100), vllm(5600, 400), "!", vllm(400, 100)}}};
  CHECK(rates(restarted) == "40/-/-/-/40");
  const std::string warnings = join(server_figures(run_with(restarted)).warnings, "\n");
  CHECK(warnings == Has{"the server restarted"});
  CHECK(warnings == Has{"1 of 4 scrapes of e0 failed"});
  CHECK(rates({{Role::none, {vllm(100, 50), "up 1\n", vllm(200, 60)}}}) == "10/-/-/-/10");
  CHECK(rates({{Role::none, {"!", vllm(100, 50), vllm(200, 60)}}}) == unknown);
}

TEST_CASE("what was not scraped is unknown, and a part is not taken for the whole") {
  const std::string worker = vllm(100, 80) + "vllm:num_preemptions_total 0\n";
  const Scraped dead{Role::none, {"!", "!"}};
  for (const std::vector<Scraped>& endpoints :
       {std::vector{rose(Role::none, worker), dead}, {{Role::none, {worker, "!"}}}}) {
    CHECK(rates(endpoints) == unknown);
    const ServerActivity activity = server_figures(run_with(endpoints)).whole;
    CHECK_FALSE(activity.prompt_tokens.has_value());
    CHECK_FALSE(activity.preemptions.has_value());
  }
  CHECK(rates({rose(Role::unified, worker), dead}) == "80/-/-/-/80");  // A router.
  const RunData half =
      run_with({{Role::gpu, {"!", "!"}}, rose(Role::gpu, "DCGM_FI_DEV_POWER_USAGE 500\n")});
  CHECK_FALSE(server_figures(half).whole.power_w.has_value());
}

TEST_CASE("real scrapes give the hits that the replies reported" * needs_data()) {
  const auto figures_for = [](const char* server) {
    Scraped endpoint;
    for (const char* name : {"02-metrics-before.http", "08-metrics-after.http"}) {
      std::string& body = endpoint.texts.emplace_back();
      MessageParser(MessageParser::Kind::response)
          .feed(read_file(data_file("wire") / server / name),
                [&](std::string_view piece) { body += piece; });
    }
    return server_figures(run_with({endpoint}));
  };
  const ServerActivity from_vllm = figures_for("vllm").whole;
  CHECK(from_vllm.hits.overall == 32.0 / 184);
  CHECK(from_vllm.output_tokens == 32);
  const ServerFigures from_llama = figures_for("llama.cpp");
  CHECK(from_llama.engine == "llama.cpp");
  CHECK(from_llama.whole.output_tokens == 32);
  CHECK_FALSE(from_llama.whole.hits.overall.has_value());
}

}  // namespace replay::test
