#pragma once

#include <functional>
#include <span>
#include <vector>

#include "calibrate/residuals.hpp"

namespace replay {

struct StepFit {
  Constants constants;
  double cost = 0;  // About the mean square of the relative errors.
};

/// Fits one set of constants to the TTFTs and ITLs of several measurements, which count alike.
class StepFitter {
 public:
  /// The measurements share `most_tokens`. See Yardstick.
  StepFitter(std::span<const Measurement> measurements, uint64_t most_tokens, Pass pass);

  /// From the quickest requests. It has no batch_ms and no prefill_ms.
  [[nodiscard]] Constants first_guess() const;
  /// What a constant is drawn towards where the measurements say nothing of it, given the others.
  [[nodiscard]] double usual(double Constants::* constant, const Constants& others) const;
  /// Moves the constants that are not 0. Slopes are taken over a relative change of `step`.
  [[nodiscard]] StepFit fit(const Constants& start, double step, int most_trials) const;
  /// Steps that rise only a little above the floor do not show the cost of a token: any small cost
  /// of a prefill would pass for it, and grow without bound in larger steps. It is then set back to
  /// the usual one, or to what stays under the floor.
  [[nodiscard]] Constants without_doubtful_token_cost(Constants constants) const;
  /// Gives the constants with one's share of its usual step, prefill or transfer changed by a
  /// factor of exp(`change`), and the whole the same. Nothing for one that stands alone.
  using ShareChange = std::function<std::optional<Constants>(double Constants::*, double change)>;
  [[nodiscard]] ShareChange share_change_of(const Constants& constants) const;

  [[nodiscard]] std::vector<double> errors(const Constants& constants) const;
  [[nodiscard]] size_t group_count() const;
  [[nodiscard]] bool shows_delay() const;
  [[nodiscard]] bool has_curve() const;

 private:
  struct Coordinates;

  [[nodiscard]] Coordinates coordinates_at(const Constants& constants) const;
  [[nodiscard]] std::vector<double> priors(const Constants& constants) const;

  std::vector<Yardstick> yardsticks_;
  double least_ttft_ = HUGE_VAL;
  double usual_prompt_ = 0;  // Of the disaggregated measurements; 0 if there is none.
};

}  // namespace replay
