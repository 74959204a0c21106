#include "calibrate/fit.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "math/least_squares.hpp"

namespace replay {

/// What the fit moves. A run shows clearly what its usual step, prefilled token and transfer cost,
/// and only faintly how each divides among its constants. With the whole and the division apart,
/// the division can take the long strides that stand out from the noise of a queue. All are
/// logarithms, so that each constant stays positive.
struct StepFitter::Coordinates {
  struct Part {
    double Constants::* constant = nullptr;
    double amount = 1;  // How often it counts in the whole.
  };
  /// Each has a coordinate for its sum, and then one for each later part against the first.
  std::vector<std::vector<Part>> wholes;

  [[nodiscard]] std::vector<double> of(const Constants& constants) const {
    std::vector<double> point;
    for (const std::vector<Part>& parts : wholes) {
      const auto share = [&](const Part& part) { return constants.*part.constant * part.amount; };
      double sum = 0;
      for (const Part& part : parts) sum += share(part);
      point.push_back(std::log(sum));
      for (const Part& part : std::span(parts).subspan(1))
        point.push_back(std::log(share(part) / share(parts.front())));
    }
    return point;
  }

  [[nodiscard]] Constants at(std::span<const double> point) const {
    Constants constants;
    for (const std::vector<Part>& parts : wholes) {
      const auto value = [&](size_t i) { return std::exp(std::clamp(point[i], -20.0, 20.0)); };
      double sum = 1;
      for (size_t i = 1; i < parts.size(); ++i) sum += value(i);
      for (size_t i = 0; i < parts.size(); ++i) {
        constants.*parts[i].constant =
            std::clamp(value(0) / sum * (i > 0 ? value(i) : 1) / parts[i].amount, 1e-3, 1e6);
      }
      point = point.subspan(parts.size());
    }
    return constants;
  }

  [[nodiscard]] std::vector<double> strides(double step) const {
    std::vector<double> all;
    for (const std::vector<Part>& parts : wholes) {
      // These two are a small part of a TTFT.
      const auto first = parts.front().constant;
      const bool is_small = first == &Constants::delay_ms || first == &Constants::transfer_ms;
      all.push_back((is_small ? 6 : 1) * step);
      all.insert(all.end(), parts.size() - 1, 10 * step);
    }
    return all;
  }
};

StepFitter::StepFitter(std::span<const Measurement> measurements, uint64_t most_tokens, Pass pass) {
  yardsticks_.reserve(measurements.size());
  double tokens = 0;
  double requests = 0;
  for (const Measurement& measurement : measurements) {
    const Yardstick& yardstick =
        yardsticks_.emplace_back(measurement, most_tokens / measurements.size(), pass);
    least_ttft_ = std::min(least_ttft_, yardstick.least_ttft);
    if (!measurement.deployment.is_disaggregated()) continue;
    for (const PastRequest& request : measurement.run.requests) tokens += request.prompt_tokens;
    requests += static_cast<double>(measurement.run.requests.size());
  }
  usual_prompt_ = ratio(tokens, requests).value_or(0);
}

StepFitter::Coordinates StepFitter::coordinates_at(const Constants& constants) const {
  double tokens = 0;
  double pairs = 0;
  double prefills = 0;
  double context = 0;
  double output = 0;
  double batch = 0;
  for (const Yardstick& yardstick : yardsticks_) {
    const Playback playback = yardstick.play(constants);
    const Measurement& measurement = yardstick.measurement();
    for (size_t place = 0; place < playback.hits.size(); ++place) {
      const double uncached = measurement.run.requests[place].prompt_tokens - playback.hits[place];
      tokens += uncached;
      pairs += uncached * (playback.hits[place] + (uncached / 2));
      prefills += std::ceil(uncached / measurement.deployment.batch_tokens);
    }
    context += playback.counts.context_read;
    output += static_cast<double>(playback.counts.output_tokens);
    batch =
        std::max(batch, playback.counts.reach.running * (1.0 + measurement.deployment.drafts()));
  }
  Coordinates coordinates{
      {{{&Constants::floor_ms},
        {&Constants::context_ns, (1 + (context / output)) / 1e6},
        {&Constants::batch_ms, std::sqrt(1 + (batch / 2)) - 1}},
       {{&Constants::token_us},
        {&Constants::attention_ns, pairs / tokens / 1e3},
        {&Constants::prefill_ms, 1e3 * prefills / tokens}},
       {{&Constants::delay_ms}},
       {{&Constants::transfer_ms}, {&Constants::link_us, usual_prompt_ / 1e3}}}};
  for (std::vector<Coordinates::Part>& parts : coordinates.wholes)
    std::erase_if(parts, [&](const auto& part) { return constants.*part.constant == 0; });
  std::erase_if(coordinates.wholes, [](const auto& parts) { return parts.empty(); });
  return coordinates;
}

// The first three are those of a dense model on a recent GPU: a step leaves its floor at some 200
// tokens, reading the KV cache takes as long as reading the weights at some 200,000, and attention
// costs as much as the rest of a prefill at a context of some 30,000.
double StepFitter::usual(double Constants::* constant, const Constants& others) const {
  if (constant == &Constants::token_us) return others.floor_ms * 1e3 / 200;
  if (constant == &Constants::context_ns) return others.floor_ms * 1e6 / 200'000;
  if (constant == &Constants::attention_ns) return others.token_us * 1e3 / 30'000;
  if (constant == &Constants::batch_ms) return others.floor_ms * 0.15;
  if (constant == &Constants::prefill_ms) return others.floor_ms;
  // A transfer is taken to spend half of its time on the link.
  if (constant == &Constants::link_us) return others.transfer_ms * 1e3 / usual_prompt_;
  return std::min(least_ttft_ / 4, 5.0);
}

Constants StepFitter::first_guess() const {
  Constants guess{{.floor_ms = HUGE_VAL, .token_us = HUGE_VAL}};
  bool lacks_rate = false;
  for (const Yardstick& yardstick : yardsticks_) {
    guess.floor_ms = std::min(guess.floor_ms, yardstick.quick_itl.value_or(HUGE_VAL));
    guess.token_us = std::min(guess.token_us, yardstick.least_us_a_token);
    const serving::Deployment& deployment = yardstick.measurement().deployment;
    lacks_rate |= deployment.is_disaggregated() && deployment.transfer_rate == 0;
  }
  if (std::isinf(guess.floor_ms)) guess.floor_ms = least_ttft_ / 2;
  for (double Constants::* const constant :
       {&Constants::delay_ms, &Constants::context_ns, &Constants::attention_ns})
    guess.*constant = usual(constant, guess);
  if (usual_prompt_ > 0) guess.transfer_ms = lacks_rate ? least_ttft_ / 8 : guess.delay_ms;
  if (lacks_rate) guess.link_us = usual(&Constants::link_us, guess);
  return guess;
}

std::vector<double> StepFitter::errors(const Constants& constants) const {
  const double weight = 1 / std::sqrt(static_cast<double>(yardsticks_.size()));
  std::vector<std::vector<double>> of_each(yardsticks_.size());
  in_parallel(of_each.size(), [&](size_t i) { of_each[i] = yardsticks_[i].errors(constants); });
  std::vector<double> all;
  for (const std::vector<double>& errors : of_each) {
    for (const double error : errors) all.push_back(weight * error);
  }
  return all;
}

size_t StepFitter::group_count() const {
  size_t count = 0;
  for (const Yardstick& yardstick : yardsticks_) count += yardstick.group_count();
  return count;
}

bool StepFitter::shows_delay() const {
  return std::ranges::any_of(yardsticks_, &Yardstick::shows_delay);
}

bool StepFitter::has_curve() const {
  return std::ranges::any_of(yardsticks_, [](const Yardstick& yardstick) {
    return yardstick.measurement().row.has_value();
  });
}

std::vector<double> StepFitter::priors(const Constants& constants) const {
  // To be a factor of e from the usual weighs as much as an error of 0.3% in every request. A few
  // means are less to go by.
  const double weight = has_curve() ? 0.006 : 0.003;
  const auto distance = [&](double Constants::* constant) {
    return constants.*constant > 0 ? std::log(constants.*constant / usual(constant, constants)) : 0;
  };
  return {weight * distance(&Constants::token_us), weight * distance(&Constants::context_ns),
          weight * distance(&Constants::attention_ns),
          (shows_delay() ? weight : 1) * distance(&Constants::delay_ms),
          // No request was quicker than the delay.
          std::max(std::log(constants.delay_ms / least_ttft_), 0.0),
          weight * distance(&Constants::batch_ms), weight * distance(&Constants::prefill_ms),
          weight * (constants.link_us > 0 ? distance(&Constants::link_us)
                                          : distance(&Constants::transfer_ms))};
}

StepFit StepFitter::fit(const Constants& start, double step, int most_trials) const {
  const Coordinates coordinates = coordinates_at(start);
  const Residuals residuals = [&](std::span<const double> point) {
    const Constants constants = coordinates.at(point);
    std::vector<double> all = errors(constants);
    std::ranges::copy(priors(constants), std::back_inserter(all));
    return all;
  };
  const Minimum best =
      least_squares(residuals, coordinates.of(start), coordinates.strides(step), most_trials);
  return {coordinates.at(best.point), best.sum_of_squares};
}

Constants StepFitter::without_doubtful_token_cost(Constants constants) const {
  uint64_t largest = 0;
  for (const Yardstick& yardstick : yardsticks_)
    largest = std::max(largest, yardstick.play(constants).counts.reach.step_tokens);
  const double us_at_floor = constants.floor_ms * 1e3 / static_cast<double>(largest);
  if (constants.token_us < 1.25 * us_at_floor)
    constants.token_us = std::min(usual(&Constants::token_us, constants), 0.8 * us_at_floor);
  return constants;
}

StepFitter::ShareChange StepFitter::share_change_of(const Constants& constants) const {
  return [constants, coordinates = coordinates_at(constants)](
             double Constants::* constant, double change) -> std::optional<Constants> {
    std::vector<double> point = coordinates.of(constants);
    for (size_t place = 0; const std::vector<Coordinates::Part>& parts : coordinates.wholes) {
      for (const Coordinates::Part& part : parts) {
        if (part.constant == constant && &part != &parts.front()) {
          point[place] += change;
          return coordinates.at(point);
        }
        ++place;
      }
    }
    return std::nullopt;
  };
}

}  // namespace replay
