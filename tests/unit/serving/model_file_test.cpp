#include "serving/model_file.hpp"

#include "support.hpp"

namespace replay::test {

TEST_CASE("a model comes back from its file with every value") {
  const serving::Model model{{.engine = serving::EngineKind::sglang,
                              .workers = 3,
                              .router = serving::RouterKind::cache_aware,
                              .kv_tokens = 5'000'000'000,
                              .page_size = 64,
                              .cpu_tokens = 70'000,
                              .async_scheduling = true,
                              .queue_order = serving::QueueOrder::lpm},
                             serving::StepTime{6.25, 17, 1e-3, 0, 2},
                             serving::Calibration{.run = "runs/a: #1 \"b\"",
                                                  .fits = false,
                                                  .reach = {.running = 7},
                                                  .unidentified = {"delay_ms"},
                                                  .notes = {"- one: two", "[three]"}}};
  const serving::Model read = serving::parse_model("m.yaml", to_yaml(model));
  CHECK(to_yaml(read) == to_yaml(model));
  CHECK(read.deployment.kv_tokens == 5'000'000'000);
  CHECK(read.clock().context_ns == 1e-3);
  CHECK(read.calibration.value_or(serving::Calibration()).run == "runs/a: #1 \"b\"");
  CHECK_FALSE(read.has_times());
}

TEST_CASE("a mistake in a model file is named with its line and field") {
  const std::string pool = "kv_tokens: 450k\npage_size: 16\n";
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "m.yaml does not hold one model"},
           {pool + "---\nworkers: 2\n", "does not hold one model"},
           {"kv_tokens: 1000\n", "m.yaml: page_size is missing"},
           {"kv_tokens: 0\n", "m.yaml:1: kv_tokens: "},
           {pool + "worker: 2\n", "m.yaml:3: worker: unknown field"},
           {pool + "workers: [1, 2]\n", "m.yaml:3: workers: give a single value"},
           {pool + "kv_tokens: 1M\n", "m.yaml:3: kv_tokens: given twice"},
           {pool + "router: fastest\n", "round-robin"},
           {pool + "prefill_workers: 2\n", "prefill_workers and decode_workers must both"},
           {pool + "accept_length: 0.5\n", "m.yaml:3: accept_length: "},
           {pool + "calibration:\n  rivals: [1 2]\n", "m.yaml:4: rivals: "},
           {pool + "step_time: 5\n", "m.yaml:3: step_time: indent its fields"},
           {pool + "step_time:\n  floor_ms: 6,5\n", "m.yaml:4: floor_ms: "},
           {pool + "step_time:\n  floor_ms: .nan\n", "m.yaml:4: floor_ms: "},
           {pool + "step_time:\n  floor_ms: 6\n", "a token_us above 0"},
           {pool + "calibration:\n  notes: a\n", "m.yaml:4: notes: give a list"},
           {pool + std::string(70'000, '#'), "over 64 KiB"}}) {
    const auto parse = [&, &yaml = text] { serving::parse_model("m.yaml", yaml); };
    CHECK(error_of(parse) == Has{message});
  }
}

}  // namespace replay::test
