#pragma once

#include <string>
#include <vector>

#include "calibrate/playback.hpp"

namespace replay {

struct StepFit {
  serving::StepTime step_time;
  double cost = 0;  // About the mean square of the relative errors.
};

/// Fits a step time to the TTFTs and ITLs of a recorded run's first requests.
class StepFitter {
 public:
  /// Fits to the run's first requests, up to about `most_tokens` output tokens.
  StepFitter(const PastRun& run, const serving::Deployment& deployment, uint64_t most_tokens,
             bool is_paced);

  /// From the quickest requests.
  [[nodiscard]] serving::StepTime first_guess() const;
  /// Slopes are taken over a relative change of `step`.
  [[nodiscard]] StepFit fit(const serving::Deployment& deployment, const serving::StepTime& start,
                            double step, int most_trials) const;
  /// Steps that rise only a little above the floor do not show the cost of a token: any small cost
  /// of a prefill would pass for it, and grow without bound in larger steps. It is then set back to
  /// the usual one, or to what stays under the floor.
  [[nodiscard]] serving::StepTime without_doubtful_token_cost(const serving::Deployment& deployment,
                                                              serving::StepTime step_time) const;
  /// The keys of the constants whose change the others could make up for, or that have no effect.
  [[nodiscard]] std::vector<std::string> unidentified(const serving::Deployment& deployment,
                                                      const serving::StepTime& step_time) const;

 private:
  /// Requests that are alike. Which of them gets which latency is chance, so they are compared as
  /// sorted lists.
  struct Peers {
    std::optional<double> Latencies::* latency;
    std::vector<size_t> places;
    std::vector<double> measured;  // Sorted.
    double weight = 0;
  };

  void group(std::optional<double> Latencies::* latency, const std::vector<size_t>& places);
  /// The logarithms of simulated over measured, softened and weighted.
  [[nodiscard]] std::vector<double> errors(const serving::Deployment& deployment,
                                           const serving::StepTime& step_time) const;
  [[nodiscard]] std::vector<double> priors(const serving::StepTime& step_time) const;

  const PastRun& run_;
  PlaybackRules rules_;
  std::vector<uint32_t> uncached_;  // By place.
  std::vector<Peers> groups_;
  double least_ttft_ = 0;
  /// False if the run cannot show delay_ms, which would then absorb queueing such as a cold start.
  bool shows_delay_ = false;
};

}  // namespace replay
