#include <array>

#include <fmt/format.h>

#include "base/random.hpp"
#include "drive/simulated/simulate.hpp"
#include "experiment/axes.hpp"
#include "experiment/probes.hpp"
#include "experiment/simulated.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

struct Question {
  std::string flags;
  FlatModel model;
};

/// A deployment that is limited by its places, its KV memory or its prefill, in turn. The search
/// begins far from its capacity, with a length that is often too short.
Question question_number(uint32_t number) {
  Random random(number);
  const auto one_of = [&](const auto& choices) {
    return choices.at(random.below(static_cast<uint32_t>(choices.size())));
  };
  const int places = one_of(std::array{8, 16, 32, 64});
  const int output = one_of(std::array{10, 20, 40});
  const double reply_s = output * 0.01;
  Question question{fmt::format(
      "--osl {} --osl-stddev {} {} {}", output, one_of(std::array{0, output / 2, output}),
      random.below(3) == 0 ? "--arrivals constant" : fmt::format("--schedule-seed {}", number),
      one_of(std::array{"--max-rows 100", "--duration 1", "--duration 10"}))};
  double capacity = places / reply_s;
  double service_s = reply_s;
  double least_ms = 25;  // For an objective that an idle server meets.
  if (number % 3 == 0) {
    question.flags += fmt::format(" --isl 32 --max-running {}", places);
  } else if (number % 3 == 1) {
    question.flags += fmt::format(" --isl 128 --kv-tokens {}", places * (128 + output));
  } else {
    question.flags += " --isl 128 --isl-stddev 32 --batch-tokens 512";
    question.model.token_us = one_of(std::array{100, 200});
    capacity = 1e6 / (question.model.token_us * (128 + output));
    service_s = 0.2;
    least_ms = 100;
  }
  question.flags += fmt::format(
      " --rate {:.3g} --slo ttft:p{}={:.0f}", capacity * one_of(std::array{0.15, 0.5, 1.7}),
      one_of(std::array{50, 90, 90, 99}),
      std::max(1000 * service_s * one_of(std::array{0.1, 1.0, 3.0, 10.0, 1000.0}), least_ms));
  return question;
}

TEST_CASE("the capacity that a search finds holds for ten times as long, and is not far too low" *
          slow()) {
  const uint32_t questions = is_instrumented() ? 3 : 51;
  uint32_t far_too_low = 0;
  for (uint32_t number = 0; number < questions; ++number) {
    const auto [flags, model] = question_number(number);
    INFO(flags);
    const Experiment experiment =
        plan_sweep({.base = simulation_of(flags, model), .find_max = true});
    const Sweep sweep = search_in_memory(experiment.spec_at, Search());
    REQUIRE(sweep.capacity().load);
    const SweepPoint& knee = *sweep.knee();
    const auto is_sustained = [&](double load) {
      Place place = place_at(sweep.axis, load);
      place.duration = 10 * knee.info.plan.selected.length();
      const RunData run = simulate_in_memory(experiment.spec_at(place).value());
      const SteadyWindow window = find_steady_window(run);
      return run.end.value().reason == RunEnd::Reason::finished &&
             judge_slos(run, window.counted).front().holds() &&
             judge_backlog(run, window).sustained == true;
    };
    CHECK(is_sustained(knee.place.load / 1.05));
    if (is_sustained(knee.place.load / 0.9)) ++far_too_low;
  }
  CHECK(far_too_low <= questions / 10);
}

}  // namespace
}  // namespace replay::test
