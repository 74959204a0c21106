#include "calibrate/uncertainty.hpp"

#include <algorithm>
#include <cmath>

#include "base/parallel.hpp"
#include "math/least_squares.hpp"

namespace replay {
namespace {

struct Constant {
  std::string_view key;
  double Constants::* value = nullptr;
  /// How far it is moved to see its effect, against the others. Most have a small share of a step.
  double reach = 4;
  std::string_view shown_by;
};

constexpr auto constants = std::to_array<Constant>({
    {"floor_ms", &Constants::floor_ms, 1, "a few requests at a time, with streamed replies"},
    {"token_us", &Constants::token_us, 1,
     "new prompts of many lengths, with room for them in one step"},
    {"context_ns", &Constants::context_ns, 4, "long requests decoding together, from one to many"},
    {"attention_ns", &Constants::attention_ns, 4, "new prompts of all lengths, up to your longest"},
    {"delay_ms", &Constants::delay_ms, 4, "short prompts on an idle server"},
    {"batch_ms", &Constants::batch_ms, 4, "short requests decoding together, from one to many"},
    {"prefill_ms", &Constants::prefill_ms, 4, "short prompts that arrive while others decode"},
    {"transfer_ms", &Constants::transfer_ms, 4, "short prompts on idle prefill and decode workers"},
    {"transfer_rate", &Constants::link_us, 4,
     "many long prompts at once on prefill and decode workers, most of them cached"},
});

using Column = std::vector<double>;

/// `start` and each column times its weight.
Column combine(Column start, const std::vector<Column>& columns, std::span<const double> weights) {
  for (size_t i = 0; i < columns.size(); ++i) {
    std::ranges::transform(start, columns[i], start.begin(),
                           [&](double value, double by) { return value + (weights[i] * by); });
  }
  return start;
}

/// The length of what is left of one column when the others have explained all that they can.
double own_part(const std::vector<Column>& columns, size_t column) {
  const Residuals rest = [&](std::span<const double> point) {
    std::vector<double> weights(point.begin(), point.end());
    weights[column] = 0;
    Column left = combine(columns[column], columns, weights);
    left.resize(std::max(left.size(), columns.size()));
    return left;
  };
  const std::vector<double> ones(columns.size(), 1);
  return std::sqrt(
      least_squares(rest, std::vector<double>(columns.size()), ones, 10).sum_of_squares);
}

/// Moves the fitted constants, and sees what that does to the errors.
class Prober {
 public:
  Prober(const StepFitter& fitter, const Constants& fitted) : fitter_(fitter), fitted_(fitted) {
    side_by_side({[&] { here_ = fitter.errors(fitted); },
                  [&] { with_other_share_ = fitter.share_change_of(fitted); }});
    // Under load any change at all reorders requests, and so moves their latencies.
    std::vector<std::pair<const Constant*, double>> moves{{&constants.front(), 0.002}};
    for (const Constant& constant : constants) {
      if (fitted.*constant.value == 0) continue;
      in_use_.push_back(&constant);
      for (const double sign : {1, -1}) moves.emplace_back(&constant, sign * 0.2 * constant.reach);
    }
    std::vector<Column> found(moves.size());
    in_parallel(moves.size(),
                [&](size_t i) { found[i] = effect_of(*moves[i].first, moves[i].second); });
    for (size_t down = 2; down < moves.size(); down += 2) {
      // A run may bound a constant from one side only, as that of a token where no step is large.
      effects_.push_back(
          std::ranges::min(std::span(found).subspan(down - 1, 2), {}, sum_of_squares));
      slopes_.push_back(combine(Column(here_.size()), {found[down]},
                                std::array{1 / std::expm1(moves[down].second)}));
    }
    const double chance = std::sqrt(sum_of_squares(found.front()));
    // Two standard errors of what the model misses, whose errors go together within a group.
    misfit_ = 2 * std::sqrt(sum_of_squares(here_) / static_cast<double>(fitter.group_count()));
    least_effect_ = std::max(std::hypot(fitter.has_curve() ? 0.01 : 0.004, 1.5 * chance), misfit_);
  }

  /// Of a constant that is not 0.
  [[nodiscard]] bool is_identified(const Constant& constant) const {
    if (constant.value == &Constants::delay_ms && !fitter_.shows_delay()) return false;
    if (own_part(effects_, place_of(constant)) < least_effect_) return false;
    // That is a linear estimate. A constant with a small share is also tried in earnest: moved far,
    // with its partners making up for it.
    return std::ranges::none_of(std::array{0.2, -0.2}, [&](double change) {
      const auto moved = with_other_share_(constant.value, change * constant.reach);
      return moved && fits_within(fitter_.errors(*moved), misfit_);
    });
  }

  /// The constants with one at this value and the others making up for it, if they fit about as
  /// well.
  [[nodiscard]] std::optional<Constants> rival_with(const Constant& constant, double value) const {
    Constants rival = fitted_;
    rival.*constant.value = value;
    // Each round mends what the one before got wrong by taking the slopes for straight.
    for (int round = 1;; ++round) {
      const Column errors = fitter_.errors(rival);
      if (fits_within(errors, least_effect_)) return rival;
      if (round == 3) return std::nullopt;
      rival = made_up_for(rival, errors, constant);
    }
  }

  /// The largest factor on the link's time that the other constants can make up for.
  [[nodiscard]] double slowest_link(const Constant& link) const {
    for (const double factor : {8.0, 4.0, 2.0}) {
      if (rival_with(link, fitted_.link_us * factor)) return factor;
    }
    return 1.4;
  }

 private:
  [[nodiscard]] size_t place_of(const Constant& constant) const {
    return static_cast<size_t>(std::ranges::find(in_use_, &constant) - in_use_.begin());
  }

  /// Of a change by a factor of exp(`change`).
  [[nodiscard]] Column effect_of(const Constant& constant, double change) const {
    Constants moved = fitted_;
    moved.*constant.value *= std::exp(change);
    return combine(fitter_.errors(moved), {here_}, std::array{-1.0});
  }

  [[nodiscard]] bool fits_within(const Column& errors, double margin) const {
    return sum_of_squares(errors) < sum_of_squares(here_) + (margin * margin);
  }

  /// Changes all constants but `fixed` by what would, at their slopes, best undo `errors`.
  [[nodiscard]] Constants made_up_for(const Constants& start, const Column& errors,
                                      const Constant& fixed) const {
    const auto moved_by = [&](std::span<const double> logs) {
      Constants moved = start;
      for (size_t i = 0; i < in_use_.size(); ++i) {
        if (in_use_[i] != &fixed)
          moved.*in_use_[i]->value *= std::exp(std::clamp(logs[i], -3.0, 3.0));
      }
      return moved;
    };
    const Residuals rest = [&](std::span<const double> logs) {
      const Constants moved = moved_by(logs);
      std::vector<double> weights(in_use_.size());
      std::ranges::transform(in_use_, weights.begin(), [&](const Constant* one) {
        return (moved.*one->value - start.*one->value) / fitted_.*one->value;
      });
      Column left = combine(errors, slopes_, weights);
      for (const double log : logs) left.push_back(0.003 * log);  // No further than it has to.
      return left;
    };
    const std::vector<double> steps(in_use_.size(), 0.01);
    return moved_by(least_squares(rest, std::vector<double>(in_use_.size()), steps, 8).point);
  }

  const StepFitter& fitter_;
  const Constants& fitted_;
  Column here_;
  StepFitter::ShareChange with_other_share_;
  std::vector<const Constant*> in_use_;
  std::vector<Column> effects_;  // By `in_use_`, as is the next.
  std::vector<Column> slopes_;   // For a rise by as much as the constant is.
  double misfit_ = 0;
  double least_effect_ = 0;
};

/// What is uncertain about one constant.
Uncertainty doubts_about(const Constant& constant, const Prober& prober, const StepFitter& fitter,
                         const Constants& fitted) {
  Uncertainty found;
  // Returns how far from `from` it got. Few servers are further than 4 times from the usual.
  constexpr std::array factors{4.0, 2.0, 1.4};
  const auto add_rival = [&](double from, double direction) {
    for (const double factor : factors) {
      const auto rival = prober.rival_with(constant, from * std::pow(factor, direction));
      if (!rival) continue;
      found.rivals.push_back(*rival);
      return factor;
    }
    return 1.0;
  };
  const double value = fitted.*constant.value;
  const bool is_of_step = !constant.key.starts_with("transfer") && constant.key != "delay_ms";
  if (value > 0 && !prober.is_identified(constant)) {
    found.unidentified.emplace_back(constant.key);
    if (constant.value == &Constants::link_us) found.link_factor = prober.slowest_link(constant);
    if (!is_of_step) return found;
    add_rival(value, 1);
    add_rival(value, -1);
  } else if (value == 0 && is_of_step) {
    // A term that the fit left out may be there all the same, if it would not have shown.
    if (add_rival(fitter.usual(constant.value, fitted) / 2, 1) == factors.front())
      found.unidentified.emplace_back(constant.key);
  }
  return found;
}

}  // namespace

Uncertainty uncertainty_of(const StepFitter& fitter, const Constants& fitted) {
  const Prober prober(fitter, fitted);
  std::vector<Uncertainty> of_each(constants.size());
  in_parallel(constants.size(), [&](size_t i) {
    of_each[i] = doubts_about(constants.at(i), prober, fitter, fitted);
  });
  Uncertainty all;
  for (const Uncertainty& one : of_each) {
    std::ranges::copy(one.unidentified, std::back_inserter(all.unidentified));
    std::ranges::copy(one.rivals, std::back_inserter(all.rivals));
    all.link_factor = std::max(all.link_factor, one.link_factor);
  }
  return all;
}

std::string_view run_that_shows(std::string_view key) {
  const auto* constant = std::ranges::find(constants, key, &Constant::key);
  return constant != constants.end() ? constant->shown_by : "more kinds of load";
}

}  // namespace replay
