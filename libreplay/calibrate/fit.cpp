#include "calibrate/fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "math/least_squares.hpp"
#include "serving/model_fields.hpp"

namespace replay {
namespace {

using serving::StepTime;

struct Constant {
  double StepTime::* value = nullptr;
  /// How far it is moved to see its effect, against the others. These have a small share of a step.
  double reach = 1;
  std::optional<size_t> coordinate;  // The one of Coordinates that moves it against its partner.
};

/// In the order of their settings.
constexpr std::array constants{Constant{&StepTime::floor_ms}, Constant{&StepTime::token_us},
                               Constant{&StepTime::context_ns, 4, 1},
                               Constant{&StepTime::attention_ns, 4, 3},
                               Constant{&StepTime::delay_ms, 4}};

/// What the fit moves. A run shows clearly what its usual step and its usual prefilled token cost,
/// and only faintly how each divides between two constants. With the whole and the division apart,
/// the division can take the long strides that stand out from the noise of a queue. All are
/// logarithms, so that each constant stays positive.
struct Coordinates {
  double context_tokens = 0;  // Of the usual step.
  double pairs = 0;           // Of the usual prefilled token.

  static constexpr std::array strides{1.0, 10.0, 1.0, 10.0, 6.0};

  [[nodiscard]] std::vector<double> of(const StepTime& time) const {
    const double context_ms = time.context_ns * context_tokens / 1e6;
    const double attention_us = time.attention_ns * pairs / 1e3;
    return {std::log(time.floor_ms + context_ms), std::log(context_ms / time.floor_ms),
            std::log(time.token_us + attention_us), std::log(attention_us / time.token_us),
            std::log(time.delay_ms)};
  }

  [[nodiscard]] StepTime at(std::span<const double> point) const {
    const auto value = [&](size_t i) { return std::exp(std::clamp(point[i], -20.0, 20.0)); };
    const double floor_ms = value(0) / (1 + value(1));
    const double token_us = value(2) / (1 + value(3));
    StepTime time{floor_ms, token_us, floor_ms * value(1) * 1e6 / context_tokens,
                  token_us * value(3) * 1e3 / pairs, value(4)};
    for (const Constant& one : constants) time.*one.value = std::clamp(time.*one.value, 1e-3, 1e6);
    return time;
  }
};

Coordinates coordinates_for(const PastRun& run, const Playback& playback) {
  double tokens = 0;
  double pairs = 0;
  for (size_t place = 0; place < playback.hits.size(); ++place) {
    const double uncached = run.requests[place].prompt_tokens - playback.hits[place];
    tokens += uncached;
    pairs += uncached * (playback.hits[place] + (uncached / 2));
  }
  const serving::Counts& counts = playback.counts;
  return {1 + (counts.context_read / static_cast<double>(counts.output_tokens)), pairs / tokens};
}

// Where a run says nothing of a constant, it is that of a dense model on a recent GPU: a step
// leaves its floor at some 200 tokens, reading the KV cache takes as long as reading the weights at
// some 200,000, and attention costs as much as the rest of a prefill at a context of some 30,000.
double usual_token_us(const StepTime& time) { return time.floor_ms * 1e3 / 200; }
double usual_context_ns(const StepTime& time) { return time.floor_ms * 1e6 / 200'000; }
double usual_attention_ns(const StepTime& time) { return time.token_us * 1e3 / 30'000; }
double usual_delay_ms(double least_ttft) { return std::min(least_ttft / 4, 5.0); }

/// An error counts in proportion up to 5%, and then with its root, so that a cold start or a hiccup
/// does not pull the fit away.
double softened(double error) {
  constexpr double scale = 0.05;
  return std::copysign(scale * std::sqrt(2 * (std::hypot(1, error / scale) - 1)), error);
}

/// When the requests that have ended have that much output.
Nanos time_of_output(const PastRun& run, uint64_t tokens) {
  constexpr uint64_t tokens_a_request = 50;  // What the rest of one costs to play.
  constexpr size_t fewest = 50;
  std::vector<std::pair<Nanos, uint32_t>> ends;
  for (const PastRequest& request : run.requests) {
    if (request.measured.ttft) ends.emplace_back(request.end, request.output_tokens);
  }
  std::ranges::sort(ends);
  uint64_t sum = 0;
  for (size_t i = 0; i < ends.size(); ++i) {
    sum += ends[i].second + tokens_a_request;
    if (sum > tokens && i >= fewest) return ends[i].first;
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

/// The length of what is left of one column when the others have explained all that they can.
double own_part(const std::vector<std::vector<double>>& columns, size_t column) {
  const Residuals rest = [&](std::span<const double> weights) {
    std::vector<double> left = columns[column];
    for (size_t other = 0; other < columns.size(); ++other) {
      const double weight = other == column ? 0 : weights[other];
      std::ranges::transform(left, columns[other], left.begin(),
                             [&](double value, double by) { return value - (weight * by); });
    }
    return left;
  };
  const std::vector<double> ones(columns.size(), 1);
  return std::sqrt(
      sum_of_squares(rest(least_squares(rest, std::vector<double>(columns.size()), ones, 10))));
}

}  // namespace

StepFitter::StepFitter(const PastRun& run, const serving::Deployment& deployment,
                       uint64_t most_tokens, bool is_paced)
    : run_(run), rules_{time_of_output(run, most_tokens), true, true} {
  uncached_ = play_back(run, rules_, deployment, serving::Model().clock()).hits;
  rules_.is_paced = is_paced;
  std::vector<size_t> with_ttft;
  std::vector<size_t> with_itl;
  least_ttft_ = HUGE_VAL;
  for (size_t place = 0; place < uncached_.size(); ++place) {
    const PastRequest& request = run.requests[place];
    uncached_[place] = request.prompt_tokens - uncached_[place];
    if (request.end > rules_.until) continue;
    if (request.measured.ttft) with_ttft.push_back(place);
    if (request.measured.itl) with_itl.push_back(place);
    least_ttft_ = std::min(least_ttft_, request.measured.ttft.value_or(HUGE_VAL));
  }
  shows_delay_ = count_unqueued(run, with_ttft, deployment.workers) >= 5;
  const auto own_work = [&](size_t place) { return uncached_[place]; };
  const auto load = [&](size_t place) { return run.requests[place].tokens_in_flight; };
  const auto context = [&](size_t place) {
    return load(place) + run.requests[place].prompt_tokens;
  };
  for (const auto& alike : split_by(with_ttft, 4, load)) {
    for (const auto& places : split_by(alike, 4, own_work)) group(&Latencies::ttft, places);
  }
  for (const auto& places : split_by(with_itl, 8, context)) group(&Latencies::itl, places);
  for (Peers& peers : groups_) {
    const size_t count = peers.latency == &Latencies::ttft ? with_ttft.size() : with_itl.size();
    peers.weight = 1 / std::sqrt(2.0 * static_cast<double>(count));
  }
}

void StepFitter::group(std::optional<double> Latencies::* latency,
                       const std::vector<size_t>& places) {
  Peers& peers = groups_.emplace_back(Peers{latency, places});
  for (const size_t place : places)
    peers.measured.push_back((run_.requests[place].measured.*latency).value_or(0));
  std::ranges::sort(peers.measured);
}

StepTime StepFitter::first_guess() const {
  std::vector<double> itls;
  std::vector<double> us_a_token;
  for (const Peers& peers : groups_) {
    for (const size_t place : peers.places) {
      const double ms = (run_.requests[place].measured.*peers.latency).value_or(0);
      if (peers.latency == &Latencies::itl) {
        itls.push_back(ms);
      } else {
        us_a_token.push_back(ms * 1e3 / uncached_[place]);
      }
    }
  }
  const auto quick_itl = distribution_of(std::move(itls));
  StepTime guess{.floor_ms = quick_itl ? quick_itl->percentile(5) : least_ttft_ / 2,
                 .token_us = std::ranges::min(us_a_token),
                 .delay_ms = usual_delay_ms(least_ttft_)};
  guess.context_ns = usual_context_ns(guess);
  guess.attention_ns = usual_attention_ns(guess);
  return guess;
}

std::vector<double> StepFitter::errors(const serving::Deployment& deployment,
                                       const StepTime& step_time) const {
  const Playback playback = play_back(run_, rules_, deployment, step_time);
  std::vector<double> all;
  for (const Peers& peers : groups_) {
    std::vector<double> simulated(peers.places.size());
    std::ranges::transform(peers.places, simulated.begin(), [&](size_t place) {
      return (playback.latencies[place].*peers.latency).value_or(0);
    });
    std::ranges::sort(simulated);
    for (size_t i = 0; i < simulated.size(); ++i)
      all.push_back(peers.weight * softened(std::log(simulated[i] / peers.measured[i])));
  }
  return all;
}

std::vector<double> StepFitter::priors(const StepTime& time) const {
  // To be a factor of e from the usual weighs as much as an error of 0.3% in every request.
  constexpr double weight = 0.003;
  return {weight * std::log(time.token_us / usual_token_us(time)),
          weight * std::log(time.context_ns / usual_context_ns(time)),
          weight * std::log(time.attention_ns / usual_attention_ns(time)),
          (shows_delay_ ? weight : 1) * std::log(time.delay_ms / usual_delay_ms(least_ttft_)),
          // No request was quicker than the delay.
          std::max(std::log(time.delay_ms / least_ttft_), 0.0)};
}

StepFit StepFitter::fit(const serving::Deployment& deployment, const StepTime& start, double step,
                        int most_trials) const {
  const Coordinates coordinates = coordinates_for(run_, play_back(run_, rules_, deployment, start));
  const Residuals residuals = [&](std::span<const double> point) {
    const StepTime step_time = coordinates.at(point);
    std::vector<double> all = errors(deployment, step_time);
    std::ranges::copy(priors(step_time), std::back_inserter(all));
    return all;
  };
  std::array steps = Coordinates::strides;
  for (double& stride : steps) stride *= step;
  const std::vector<double> best =
      least_squares(residuals, coordinates.of(start), steps, most_trials);
  return {coordinates.at(best), sum_of_squares(residuals(best))};
}

StepTime StepFitter::without_doubtful_token_cost(const serving::Deployment& deployment,
                                                 StepTime step_time) const {
  const uint64_t largest = play_back(run_, rules_, deployment, step_time).counts.reach.step_tokens;
  const double us_at_floor = step_time.floor_ms * 1e3 / static_cast<double>(largest);
  if (step_time.token_us < 1.25 * us_at_floor)
    step_time.token_us = std::min(usual_token_us(step_time), 0.8 * us_at_floor);
  return step_time;
}

std::vector<std::string> StepFitter::unidentified(const serving::Deployment& deployment,
                                                  const StepTime& step_time) const {
  const std::vector<double> here = errors(deployment, step_time);
  const auto effect_of = [&](const Constant& constant, double change) {
    StepTime moved = step_time;
    moved.*constant.value *= std::exp(change);
    std::vector<double> effect = errors(deployment, moved);
    std::ranges::transform(effect, here, effect.begin(), std::minus());
    return effect;
  };
  // A run may bound a constant from one side only, as that of a token where no step is large.
  const auto lesser_effect = [&](const Constant& constant) {
    return std::ranges::min(
        {effect_of(constant, 0.2 * constant.reach), effect_of(constant, -0.2 * constant.reach)}, {},
        [](const auto& effect) { return sum_of_squares(effect); });
  };
  std::vector<std::vector<double>> effects(constants.size());
  std::ranges::transform(constants, effects.begin(), lesser_effect);
  // Under load any change at all reorders requests, and so moves their latencies.
  const double chance = std::sqrt(sum_of_squares(effect_of(constants.front(), 0.002)));
  // Two standard errors of what the model misses, whose errors go together within a group.
  const double misfit = 2 * std::sqrt(sum_of_squares(here) / static_cast<double>(groups_.size()));
  const double least_effect = std::max(std::hypot(0.004, 1.5 * chance), misfit);
  // That is a linear estimate. A constant with a small share is also tried in earnest: moved far,
  // with its partner making up for it.
  const Coordinates coordinates =
      coordinates_for(run_, play_back(run_, rules_, deployment, step_time));
  const auto fits_as_well = [&](const Constant& constant, double direction) {
    if (!constant.coordinate) return false;
    std::vector<double> point = coordinates.of(step_time);
    point.at(*constant.coordinate) += direction * 0.2 * constant.reach;
    const double cost = sum_of_squares(errors(deployment, coordinates.at(point)));
    return cost < sum_of_squares(here) + (misfit * misfit);
  };
  StepTime unused;
  const serving::ModelFields settings = fields_of(unused);
  std::vector<std::string> keys;
  for (size_t i = 0; i < constants.size(); ++i) {
    const Constant& constant = constants.at(i);
    const bool is_pinned = constant.value == &StepTime::delay_ms && !shows_delay_;
    if (is_pinned || own_part(effects, i) < least_effect || fits_as_well(constant, 1) ||
        fits_as_well(constant, -1))
      keys.emplace_back(settings[i].key);
  }
  return keys;
}

}  // namespace replay
