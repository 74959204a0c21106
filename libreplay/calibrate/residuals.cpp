#include "calibrate/residuals.hpp"

#include <algorithm>
#include <queue>

#include <boost/sort/pdqsort/pdqsort.hpp>

#include "base/limits.hpp"
#include "math/distribution.hpp"

namespace replay {
namespace {

/// An error counts in proportion up to 5%, and then with its root, so that a cold start or a hiccup
/// does not pull the fit away.
double softened(double error) {
  constexpr double scale = 0.05;
  return std::copysign(scale * std::sqrt(2 * (std::sqrt(1 + std::pow(error / scale, 2)) - 1)),
                       error);
}

/// When the requests that have ended have that much output.
Nanos time_of_output(const PastRun& run, uint64_t tokens) {
  constexpr uint64_t tokens_a_request = 50;  // What the rest of one costs to play.
  constexpr size_t fewest = 50;
  std::vector<std::pair<Nanos, uint32_t>> ends;
  for (const PastRequest& request : run.requests) {
    if (request.measured.ttft || run.means) ends.emplace_back(request.end, request.output_tokens);
  }
  std::ranges::sort(ends);
  uint64_t sum = 0;
  for (size_t i = 0; i < ends.size(); ++i) {
    sum += ends[i].second + tokens_a_request;
    if (sum > tokens && i >= (run.means ? 4 : 1) * fewest) return ends[i].first;
  }
  return Nanos::max();
}

/// How many of these requests found fewer prompts on their way to a first token than `workers`.
size_t count_unqueued(const PastRun& run, std::span<const size_t> places, uint32_t workers) {
  std::priority_queue<Nanos, std::vector<Nanos>, std::greater<>> first_tokens;
  size_t count = 0;
  for (const size_t place : places) {
    const PastRequest& request = run.requests[place];
    while (!first_tokens.empty() && first_tokens.top() <= request.start) first_tokens.pop();
    if (first_tokens.size() < workers) ++count;
    first_tokens.push(request.start + from_ms(request.measured.ttft.value_or(0)));
  }
  return count;
}

/// In `count` parts of equal size, by `key`.
std::vector<std::vector<size_t>> split_by(std::vector<size_t> places, size_t count,
                                          const auto& key) {
  std::ranges::stable_sort(places, {}, key);
  std::vector<std::vector<size_t>> parts(count);
  for (size_t i = 0; i < places.size(); ++i) parts[i * count / places.size()].push_back(places[i]);
  return parts;
}

/// At a rate, the throughput is the load's and says nothing of the server.
std::vector<double> errors_of_means(const Means& simulated, const Means& measured,
                                    bool is_closed_loop) {
  const bool has_throughput = is_closed_loop && measured.output_tokens_per_s;
  // A mean TTFT depends much on how the requests fell together, which a curve does not tell.
  const double of_ttft = std::sqrt(0.25 / (measured.ttft_p50_ms ? 2 : 1));
  const double of_tpot = std::sqrt(0.75 / (has_throughput ? 2 : 1));
  std::vector<double> errors;
  const auto add = [&](double weight, std::optional<double> ours, std::optional<double> theirs) {
    if (ours && theirs) errors.push_back(weight * softened(std::log(*ours / *theirs)));
  };
  add(of_ttft, simulated.ttft_ms, measured.ttft_ms);
  add(of_ttft, simulated.ttft_p50_ms, measured.ttft_p50_ms);
  add(of_tpot, simulated.tpot_ms, measured.tpot_ms);
  if (has_throughput) add(of_tpot, simulated.output_tokens_per_s, measured.output_tokens_per_s);
  return errors;
}

}  // namespace

serving::Deployment Constants::applied_to(serving::Deployment deployment) const {
  if (link_us > 0 && deployment.transfer_rate == 0)
    deployment.transfer_rate = static_cast<uint64_t>(std::ceil(1e6 / link_us));
  return deployment;
}

Yardstick::Yardstick(const Measurement& measurement, uint64_t most_tokens, Pass pass)
    : measurement_(measurement), rules_{time_of_output(run_, most_tokens), !run_.means, true} {
  if (const auto& row = measurement.row) {
    rules_.is_paced = run_.is_closed_loop;
    least_ttft = std::min(row->measured.ttft_ms, row->measured.ttft_p50_ms.value_or(HUGE_VAL));
    quick_itl = row->measured.tpot_ms * measurement.deployment.accept_length;
    least_us_a_token = least_ttft * 1e3 / row->input_tokens;
    shows_delay = true;
    return;
  }
  group_requests(pass);
  rules_.is_paced = pass == Pass::paced || run_.is_closed_loop;
}

void Yardstick::group_requests(Pass pass) {
  const std::vector<uint32_t> hits = play({serving::Model().clock()}).hits;
  const auto uncached = [&](size_t place) {
    return run_.requests[place].prompt_tokens - hits[place];
  };
  std::vector<size_t> with_ttft;
  std::vector<size_t> with_itl;
  std::vector<double> itls;
  for (size_t place = 0; place < hits.size(); ++place) {
    const PastRequest& request = run_.requests[place];
    if (request.end > rules_.until) continue;
    if (const auto ttft = request.measured.ttft) {
      with_ttft.push_back(place);
      least_ttft = std::min(least_ttft, *ttft);
      least_us_a_token = std::min(least_us_a_token, *ttft * 1e3 / uncached(place));
    }
    if (const auto itl = request.measured.itl) {
      with_itl.push_back(place);
      itls.push_back(*itl * measurement_.deployment.accept_length);
    }
  }
  if (const auto all = distribution_of(std::move(itls))) quick_itl = all->percentile(5);
  shows_delay = count_unqueued(run_, with_ttft, measurement_.deployment.workers) >= 5;
  const auto load = [&](size_t place) { return run_.requests[place].tokens_in_flight; };
  const auto context = [&](size_t place) {
    return load(place) + run_.requests[place].prompt_tokens;
  };
  for (const auto& alike : split_by(with_ttft, 4, load)) {
    for (const auto& places : split_by(alike, 4, uncached))
      groups_.push_back(peers_of(&Latencies::ttft, places, with_ttft.size()));
  }
  for (const auto& places : split_by(with_itl, 8, context))
    groups_.push_back(peers_of(&Latencies::itl, places, with_itl.size()));
  if (pass != Pass::with_percentiles) return;
  for (const auto& [latency, places] :
       {std::pair(&Latencies::ttft, &with_ttft), {&Latencies::itl, &with_itl}}) {
    if (!places->empty()) wholes_.push_back(peers_of(latency, *places, 2));
  }
}

Yardstick::Peers Yardstick::peers_of(std::optional<double> Latencies::* latency,
                                     const std::vector<size_t>& places, size_t of_all) const {
  Peers peers{latency, places};
  for (const size_t place : places)
    peers.measured.push_back((run_.requests[place].measured.*latency).value_or(0));
  std::ranges::sort(peers.measured);
  peers.weight = 1 / std::sqrt(2.0 * static_cast<double>(of_all));
  return peers;
}

Playback Yardstick::play(const Constants& constants) const {
  return play_back(run_, rules_, constants.applied_to(measurement_.deployment), constants);
}

std::vector<double> Yardstick::errors(const Constants& constants) const {
  const Playback playback = play(constants);
  if (run_.means) return errors_of_means(playback.means(), *run_.means, run_.is_closed_loop);
  const auto simulated_of = [&](const Peers& peers) {
    std::vector<double> simulated(peers.places.size());
    std::ranges::transform(peers.places, simulated.begin(), [&](size_t place) {
      return (playback.latencies[place].*peers.latency).value_or(0);
    });
    boost::sort::pdqsort(simulated.begin(), simulated.end());
    return simulated;
  };
  std::vector<double> all;
  const auto add = [&](const Peers& peers, double simulated, double measured) {
    all.push_back(peers.weight * softened(std::log(simulated / measured)));
  };
  for (const Peers& peers : groups_) {
    const std::vector<double> simulated = simulated_of(peers);
    for (size_t i = 0; i < simulated.size(); ++i) add(peers, simulated[i], peers.measured[i]);
  }
  for (const Peers& peers : wholes_) {
    const std::vector<double> simulated = simulated_of(peers);
    for (const int rank : {50, 90})
      add(peers, percentile_of(simulated, rank), percentile_of(peers.measured, rank));
  }
  return all;
}

}  // namespace replay
