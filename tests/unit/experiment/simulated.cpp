#include "experiment/simulated.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "drive/simulated/simulate.hpp"
#include "spec/settings.hpp"
#include "support.hpp"

namespace replay::test {

RunSpec simulation_of(std::string_view flags, FlatModel model) {
  static const Scratch scratch;
  const std::string file = fmt::format(
      "kv_tokens: 1000000\npage_size: 16\nbatch_tokens: 8192\nmax_running: 256\nstep_time:\n"
      "  floor_ms: {}\n  token_us: {}\n  context_ns: 0\n  attention_ns: 0\n  delay_ms: 0\n",
      model.floor_ms, model.token_us);
  RunSpec spec;
  spec.backend = Backend::simulation;
  set(spec, "--like",
      scratch.write(fmt::format("{}-{}.yaml", model.floor_ms, model.token_us), file).string());
  const auto words = split(trim(flags), ' ');
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--")) {
      set(spec, "TRACE", *word);
      continue;
    }
    const std::string_view flag = *word;
    set(spec, flag, find_setting(flag)->value.empty() ? "" : *++word);
  }
  spec.model = model_of(spec);
  return spec;
}

Result simulated(std::string_view flags, FlatModel model) {
  return Result(simulate_in_memory(settled(simulation_of(flags, model))));
}

RunData run_of_rows(const std::vector<MeasuredRow>& rows) {
  const uint64_t count = rows.size();
  RunData run{.info = {.plan = {.selected = {.rows = count}}, .rules = {.min_coverage = 0}},
              .end = RunEnd{.started = count},
              .selected = {.rows = count}};
  for (uint32_t i = 0; i < count; ++i) {
    Record record{.index = i, .kind = rows[i].kind, .start = i * 1s, .end = i * 1s + 1s};
    record.metrics.set(Metric::ttft, rows[i].ttft);
    run.add(record);
  }
  run.index();
  return run;
}

}  // namespace replay::test
