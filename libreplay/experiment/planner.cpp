#include "experiment/planner.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "drive/simulated/simulate.hpp"
#include "experiment/capacity.hpp"

namespace replay {
namespace {

constexpr size_t most_candidates = 1000;

template <typename T>
std::vector<T> distinct_or(const std::vector<T>& given, T usual) {
  std::vector<T> values;
  for (const T& value : given) {
    if (std::ranges::count(values, value) == 0) values.push_back(value);
  }
  return values.empty() ? std::vector{usual} : values;
}

std::vector<Candidate> list_candidates(const SweepOptions& options, std::vector<uint32_t> workers,
                                       const std::vector<serving::RouterKind>& routers) {
  serving::Deployment deployment = options.model->deployment;
  std::vector<double> loads = options.loads;
  std::ranges::sort(loads);
  std::ranges::sort(workers);
  std::vector<Candidate> candidates;
  for (const double load : distinct_or(loads, 1.0)) {
    for (const uint32_t count : distinct_or(workers, deployment.workers)) {
      for (const serving::RouterKind router : distinct_or(routers, deployment.router)) {
        if (candidates.size() == most_candidates)
          fail("the lists give over 1,000 combinations; shorten --workers, --router or --speeds");
        Candidate& candidate = candidates.emplace_back(Candidate{deployment, {place_at(load)}});
        candidate.deployment.workers = count;
        candidate.deployment.router = router;
        if (count == 1) break;  // It needs no router.
      }
    }
  }
  return candidates;
}

/// Returns the info of its run.
RunInfo try_candidate(const SweepOptions& options, const SweptTrace& trace, Candidate& candidate) {
  serving::Model model = *options.model;
  model.deployment = candidate.deployment;
  const SweepFile::Point place = candidate.point.place;
  RunOptions run = options_at(options, trace, place.load);
  run.is_sweep_point = false;  // One that stopped early would look better beside the others.
  run.command += fmt::format(" --workers {} --router {}", model.deployment.workers,
                             name_of(model.deployment.router));
  const Result result(simulate_in_memory(run, model));
  candidate.point = judge_point(place, result).value_or(candidate.point);
  candidate.command = result.run.info.command;
  if (run.workload.rules.slos.empty()) return result.run.info;

  if (candidate.point.finding == SweepPoint::Finding::passed) {
    run.is_sweep_point = true;
    const auto slower = judge_point(
        place, Result(simulate_in_memory(run, with_steps_times(model, 1 + uncertainty_of(model)))));
    const bool holds = slower && slower->finding == SweepPoint::Finding::passed;
    candidate.outcome = holds ? Candidate::Outcome::met : Candidate::Outcome::narrowly_met;
  } else {
    const bool failed = candidate.point.finding == SweepPoint::Finding::failed;
    candidate.outcome = failed ? Candidate::Outcome::missed : Candidate::Outcome::unclear;
  }
  if (options.find_max) {
    candidate.search = search_model(options, trace, model);
    candidate.search->file.band = band_around(*candidate.search, options, trace, model);
  }
  return result.run.info;
}

/// How much of its tightest objective a candidate uses.
double tightness_of(const Candidate& candidate) {
  double tightest = 0;
  for (const SloResult& result : candidate.point.summary.slos)
    tightest = std::max(tightest, result.observed.value_or(0) / result.slo.limit);
  return tightest;
}

}  // namespace

const Candidate* CapacityPlan::fewest(double load, Candidate::Outcome outcome) const {
  const auto rank = [](const Candidate& one) {
    return std::tuple(one.deployment.workers, one.outcome, tightness_of(one));
  };
  const Candidate* best = nullptr;
  for (const Candidate& one : candidates) {
    if (one.point.place.load != load || one.outcome > outcome) continue;
    if (best == nullptr || rank(one) < rank(*best)) best = &one;
  }
  return best;
}

CapacityPlan plan_capacity(SweepOptions options, const std::vector<uint32_t>& workers,
                           const std::vector<serving::RouterKind>& routers) {
  settle_points(options);
  const SweptTrace trace = check_traces(options).front();
  CapacityPlan plan{.trace = trace.identity.name,
                    .axis = axis_of(options),
                    .uncertainty = uncertainty_of(*options.model),
                    .candidates = list_candidates(options, workers, routers)};
  const size_t count = plan.candidates.size();
  log::info(fmt::format("Simulating {} in {}", trace.identity.name, count_of(count, "setup")));
  std::atomic<size_t> next = 1;
  const auto work = [&] {
    for (size_t place = 0; (place = next++) < count;)
      try_candidate(options, trace, plan.candidates[place]);
  };
  // Each thread holds a whole run, so memory sets the limit on a large machine.
  std::vector<std::future<void>> helpers(std::min(usable_cores(), 8U) - 1);
  for (auto& helper : helpers) helper = std::async(std::launch::async, work);
  plan.setup = try_candidate(options, trace, plan.candidates.front());
  work();
  for (auto& helper : helpers) helper.get();
  return plan;
}

}  // namespace replay
