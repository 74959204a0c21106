#include "experiment/options.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"

namespace replay {
namespace {

void settle_objectives(std::vector<Slo>& slos) {
  const std::vector<Slo> given = slos;
  for (Slo& slo : slos) {
    const auto has_rank = [&](const Slo& other) {
      return other.rank && other.metric == slo.metric && other.kind == slo.kind;
    };
    if (slo.is_lower_limit() || std::ranges::any_of(given, has_rank)) continue;
    log::notice(
        fmt::format("the objective for {} has no percentile, so a point passes if it holds at p99",
                    slo.subject()));
    slo.rank = 99;
    for (const Slo& other : given) {  // As for goodput, a kind's own limit replaces it.
      if (!slo.kind && other.kind && other.metric == slo.metric)
        slo.except_kinds.push_back(*other.kind);
    }
  }
}

}  // namespace

void check_axis(const SweepOptions& options, const Pacing& pacing) {
  const std::array axes{options.traces.size() > 1, !options.loads.empty(),
                        !options.concurrencies.empty(), options.find_max};
  if (pacing.is_closed_loop() && options.concurrencies.empty())
    fail("a closed loop has no rate to raise; give --concurrencies 1,2,4");
  if (std::ranges::count(axes, true) != 1)
    fail("give one of --speeds 1,2,4, --concurrencies 1,2,4, several traces, or --find-max");
  if (!options.concurrencies.empty() && options.by_copies)
    fail("--scale-by is for --speeds and --find-max; leave it out");
  if (options.traces.size() > 1 && options.by_copies)
    fail("--scale-by is for one trace; leave it out");
  if (options.by_copies && pacing.rate)
    fail("copies do not raise a --rate; leave out --scale-by, and the sweep multiplies the rate");
}

void settle_points(SweepOptions& options) {
  RunOptions& run = options.run;
  if (options.find_max && run.workload.rules.slos.empty())
    fail("--find-max needs an objective, such as --slo ttft:p99=2000");
  settle_objectives(run.workload.rules.slos);
  run.seed.reset();  // A scenario's would let each point hit the cache of the one before.
  // All points get one schedule, also after a resume, so that they differ in their load alone.
  // Simulated ones get that of `simulate`.
  if (!options.model) run.workload.default_seed = json_safe(hash_text(options.identity));
}

}  // namespace replay
