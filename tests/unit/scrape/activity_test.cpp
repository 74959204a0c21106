#include <cmath>

#include "report/server_export.hpp"
#include "scrape/scraper.hpp"
#include "scraped.hpp"

namespace replay::test {
namespace {

ServerFigures figures_after(const std::string& text) {
  return server_figures(run_with({rose(Role::none, text)}));
}

double mean_of(const std::optional<Level>& level) { return level.value_or(Level{-1, -1}).mean; }

}  // namespace

TEST_CASE("repeated ranks and breakdowns are not added to queues and memory") {
  const ServerActivity activity =
      figures_after(
          "sglang:num_running_reqs{dp_rank=\"0\",tp_rank=\"0\",priority=\"\"} 3\n"
          "sglang:num_running_reqs{dp_rank=\"0\",tp_rank=\"1\",priority=\"\"} 3\n"
          "sglang:num_running_reqs{dp_rank=\"1\",tp_rank=\"2\",priority=\"\"} 4\n"
          "sglang:num_running_reqs{dp_rank=\"1\",tp_rank=\"2\",priority=\"5\"} 4\n"
          "sglang:token_usage{dp_rank=\"0\"} 0.2\nsglang:token_usage{dp_rank=\"1\"} 0.7\n"
          "sglang:hicache_host_used_tokens 25\nsglang:hicache_host_total_tokens 100\n"
          "sglang:evicted_tokens_total 1000\nsglang:eviction_duration_seconds_sum 0.002\n"
          "sglang:load_back_tokens_total 100\nsglang:load_back_duration_seconds_sum 0.001\n"
          "sglang:num_retracted_requests_total 2\nsglang:spec_accept_length 0\n")
          .whole;
  CHECK(mean_of(activity.running) == 7);
  CHECK(mean_of(activity.kv_usage) == 0.7);
  CHECK(mean_of(activity.host_cache_usage) == 0.25);
  CHECK(activity.evicted_tokens == 1000);
  CHECK(activity.eviction_us_per_token == 2);
  CHECK(activity.load_back_us_per_token == 10);
  CHECK(activity.preemptions == 2);
  CHECK_FALSE(activity.waiting.has_value());
  CHECK_FALSE(activity.acceptance_length.has_value());
}

TEST_CASE("the acceptance length comes with a warning") {
  const ServerFigures figures = figures_after(
      "vllm:spec_decode_num_drafts_total 100\nvllm:spec_decode_num_accepted_tokens_total 150\n");
  CHECK(figures.whole.acceptance_length == 2.5);
  CHECK(figures.warnings.at(0) == Has{"random words"});
  for (const char* gauge : {"sglang:spec_accept_length", "trtllm_spec_decode_acceptance_length",
                            "atom:mtp_average_tokens_per_forward"})
    CHECK(figures_after(fmt::format("{} 1.75\n", gauge)).whole.acceptance_length == 1.75);
}

TEST_CASE("queue times use the buckets that all endpoints have") {
  const auto histogram = [](const std::map<std::string, int>& buckets) {
    std::string text =
        "vllm:request_queue_time_seconds_sum 5\nvllm:request_queue_time_seconds_count 10\n";
    for (const auto& [bound, count] : buckets) {
      text += fmt::format("vllm:request_queue_time_seconds_bucket{{le=\"{}\"}} {}\n", bound, count);
    }
    return rose(Role::unified, text);
  };
  const QueueTime time =
      server_figures(run_with({histogram({{"0.3", 1}, {"1", 8}, {"+Inf", 10}}),
                               histogram({{"1.0", 8}, {"7", 10}, {"+Inf", 10}})}))
          .whole.queue_time.value_or(QueueTime());
  CHECK(time.mean == 500);
  CHECK(time.p50.at_most == 1000);
  CHECK_FALSE(time.p99.at_most.has_value());
}

TEST_CASE("a percentile is not interpolated where its bucket says nothing") {
  const Buckets spread{{300, 50}, {500, 100}, {HUGE_VAL, 100}};
  CHECK_FALSE(bucket_percentile(spread, 40).estimate.has_value());
  CHECK(bucket_percentile(spread, 75).estimate == 400);
  CHECK_FALSE(bucket_percentile({{300, 0}, {500, 100}, {HUGE_VAL, 100}}, 75).estimate.has_value());
  CHECK(estimate_percentile({{300, 100}, {HUGE_VAL, 100}}, 600, 50) == 6);  // For the export.
}

TEST_CASE("SGLang's prefill and decode queues wait too, and its other pools load nothing more") {
  const ServerActivity activity =
      figures_after(
          "sglang:num_queue_reqs 1\nsglang:num_prefill_bootstrap_queue_reqs "
          "2\nsglang:num_decode_prealloc_queue_reqs 4\nsglang:num_decode_transfer_queue_reqs 8\n"
          "sglang:load_back_tokens_total{pool=\"kv\"} "
          "100\nsglang:load_back_tokens_total{pool=\"swa\"} 100\n")
          .whole;
  CHECK(mean_of(activity.waiting) == 15);
  CHECK(activity.loaded_back_tokens == 100);
}

TEST_CASE("scrapes see traffic with a period of its own at all its phases") {
  int in_burst = 0;  // The bursts take a tenth of each half second, just after the beat.
  for (int64_t number = 1; number <= 100; ++number) {
    const Nanos time = scrape_time(number, 1s);
    CHECK(std::chrono::abs(time - (number * 1s)) <= 500ms);
    CHECK(time - scrape_time(number - 1, 1s) > 500ms);
    if ((time + 490ms) % 500ms < 50ms) ++in_burst;
  }
  CHECK(in_burst >= 8);
  CHECK(in_burst <= 12);
}

TEST_CASE("a window's rate is right though the scrapes are off the beat") {
  Scraped endpoint;
  for (int64_t number = 0; number <= 20; ++number)
    endpoint.texts.push_back(
        fmt::format("sglang:evicted_tokens_total {}\n", to_ms(scrape_time(number, 1s) + 600ms)));
  RunData run = run_with({endpoint});
  for (int64_t number = 0; Nanos & time : run.scrapes[0].times)
    time = scrape_time(number++, 1s) + 100ms;
  const std::vector<ServerActivity> windows = server_figures(run).windows;
  REQUIRE(windows.size() == 20);
  for (const ServerActivity& window : std::span(windows).subspan(1, 18))
    CHECK(window.time.per_second(window.evicted_tokens).value() ==
          doctest::Approx(1000).epsilon(0.1));
}

TEST_CASE("gauges and queue times that our own requests contradict draw a warning") {
  const auto warnings = [](int running, double queue_seconds) {
    Scraped endpoint;
    for (int second = 0; second <= 10; ++second) {
      endpoint.texts.push_back(
          fmt::format("vllm:num_requests_running {}\nvllm:request_queue_time_seconds_sum "
                      "{}\nvllm:request_queue_time_seconds_count {}\n",
                      running, queue_seconds * second, second));
    }
    RunData run = run_with({endpoint});
    Record record{.start = 100ms, .end = 10s + 1ms};
    record.metrics.set(Metric::ttft, 100);
    for (int i = 0; i < 10; ++i) run.add(record);
    run.index();
    return join(server_figures(run).warnings, "\n");
  };
  CHECK(warnings(9, 0.09) == "");
  CHECK(warnings(2, 0.09) == Has{"waited in front of the engine"});
  CHECK(warnings(30, 0.09) == Has{"they are stale"});
  CHECK(warnings(9, 0.2) == Has{"mean queue time of 200 ms is over our mean TTFT of 100 ms"});
}

TEST_CASE("output tokens are counted by the workers, where a frontend is ahead of them") {
  const auto moment = [](int by_frontend, int by_worker) {
    return std::vector{
        snapshot_of(
            parse_exposition(fmt::format("dynamo_frontend_output_tokens_total {}\n", by_frontend))),
        snapshot_of(parse_exposition(fmt::format("vllm:generation_tokens_total {}\n", by_worker)))};
  };
  CHECK(output_between(moment(10, 5), moment(110, 75)) == 70);
}

TEST_CASE("the windows add up to the whole run") {
  Scraped endpoint;
  for (int second = 0; second <= 200; ++second) {
    endpoint.texts.push_back(
        second % 7 == 3 ? "!"
                        : fmt::format("sglang:evicted_tokens_total {}\nsglang:num_queue_reqs {}\n",
                                      second * second, second));
  }
  const ServerFigures figures = server_figures(run_with({endpoint}));
  double evicted = 0;
  for (const ServerActivity& window : figures.windows)
    evicted += window.evicted_tokens.value_or(-1);
  CHECK(figures.windows.size() == 40);
  CHECK(evicted == 40'000);
  CHECK(figures.whole.evicted_tokens == 40'000);
  CHECK(mean_of(figures.windows.back().waiting) > 195);
}

TEST_CASE("more prompt tokens than we sent mean another user") {
  const auto warns = [](int counted) {
    RunData run =
        run_with({rose(Role::none, fmt::format("vllm:prompt_tokens_total {}\n", counted))});
    run.add({.input_length = 10'000});
    run.index();
    return contains(join(server_figures(run).warnings, ""), "someone else");
  };
  CHECK_FALSE(warns(10'100));
  CHECK(warns(12'000));
}

TEST_CASE("each GPU is counted once, and gives tokens a joule") {
  const std::string exporter =
      "DCGM_FI_DEV_POWER_USAGE{gpu=\"0\",UUID=\"a\",Hostname=\"h\",GPU_I_ID=\"1\"} 300\n"
      "DCGM_FI_DEV_POWER_USAGE{gpu=\"0\",UUID=\"a\",Hostname=\"h\",GPU_I_ID=\"2\"} 300\n"
      "DCGM_FI_DEV_POWER_USAGE{gpu=\"1\",UUID=\"b\",Hostname=\"h\"} 200\n"
      "DCGM_FI_DEV_GPU_UTIL{gpu=\"1\",UUID=\"b\",Hostname=\"h\"} 50\n"
      "DCGM_FI_DEV_FB_USED{gpu=\"1\",UUID=\"b\",Hostname=\"h\"} 1024\n";
  RunData run = run_with({rose(Role::gpu, exporter), rose(Role::gpu, exporter)});
  Record record;
  record.metrics.set(Metric::output_tokens, 901);
  run.add(record);
  run.index();
  const ServerFigures figures = server_figures(run);
  REQUIRE(figures.gpus.size() == 2);
  CHECK(figures.gpus[1].name == "h GPU 1");
  CHECK(mean_of(figures.gpus[1].utilization) == 0.5);
  CHECK(mean_of(figures.gpus[1].memory_mib) == 1024);
  CHECK(figures.output_tokens_per_joule.value_or(0) == doctest::Approx(2));  // 500 W for 0.901 s.
}

TEST_CASE("dcgm-exporter's newer names are read, and too little from it is a warning") {
  const auto exporter = [](int watts) {
    return fmt::format(
        "DCGM_FI_DEV_BOARD_POWER_WATTS{0} {1}\nDCGM_FI_DEV_GPU_UTIL_RATIO{0} "
        "0.5\nDCGM_FI_DEV_FB_USED_BYTES{0} 2097152\n",
        R"({gpu="0",UUID="a",hostname="h"})", watts);
  };
  const Scraped renewed{Role::gpu, {exporter(90), exporter(100), exporter(200), exporter(300)}};
  const ServerFigures figures = server_figures(run_with({renewed}));
  CHECK(figures.gpus.at(0).name == "h GPU 0");
  CHECK(mean_of(figures.gpus[0].power_w) == 200);
  CHECK(mean_of(figures.gpus[0].utilization) == 0.5);
  CHECK(mean_of(figures.gpus[0].memory_mib) == 2);
  CHECK(figures.warnings.empty());
  const Scraped stale{Role::gpu, {exporter(90), exporter(90), exporter(90), exporter(300)}};
  CHECK(server_figures(run_with({stale})).warnings.at(0) == Has{"only 2 samples"});
  const ServerFigures partly = server_figures(run_with({renewed, rose(Role::gpu, "up 1\n")}));
  CHECK(partly.warnings.at(0) == Has{"e1 has no GPU's power"});
  CHECK_FALSE(partly.whole.power_w.has_value());
}

TEST_CASE("the export has AIPerf's shape") {
  const auto scrape = [](int step) {
    return fmt::format(
        "# HELP c_tokens_total Tokens.\n# TYPE c_tokens_total counter\nc_tokens_total{{k=\"v\"}} "
        "{0}\nc_tokens_created 1.8e9\n"
        "# TYPE blocks_total gauge\nblocks_total {0}\n# TYPE s summary\ns_sum "
        "{0}\ns{{quantile=\"0.5\"}} 1\n"
        "# TYPE h_total histogram\nh_total_bucket{{le=\"2.0\"}} {0}\nh_total_bucket{{le=\"+Inf\"}} "
        "{0}\n"
        "h_total_sum {1}\nh_total_count {0}\n",
        step, step * 1.5);
  };
  JsonParser parser;
  const RunData run = run_with({{Role::none, {scrape(10), scrape(10), scrape(16)}}});
  const std::string text = server_metrics_json(run, scraped_metrics(run));
  const Json metrics = parser.parse(text).value_or(Json())["metrics"];
  std::vector<std::string> names;
  metrics.for_each_field([&](std::string_view name, Json metric) {
    names.push_back(fmt::format("{} {}", metric["type"].text(), name));
  });
  CHECK(join(names, ", ") == "gauge blocks_total, counter c_tokens, histogram h_total");
  const Json counter = metrics["c_tokens"]["series"].front();
  CHECK(counter["labels"]["k"].text() == "v");
  CHECK(counter["stats"]["total"].number() == 6);
  CHECK(counter["stats"]["rate_avg"].number() == 3);
  CHECK(metrics["blocks_total"]["series"].front()["stats"]["avg"].number() == 12);
  CHECK(metrics["blocks_total"]["series"].front()["stats"]["p75"].number() == 13);
  const Json histogram = metrics["h_total"]["series"].front();
  CHECK(histogram["stats"]["avg"].number() == 1.5);
  CHECK(histogram["stats"]["p50_estimate"].number() == 1);
  CHECK(histogram["buckets"]["2.0"].number() == 6);
}

}  // namespace replay::test
