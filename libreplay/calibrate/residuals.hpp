#pragma once

// How far a model is from one measurement.

#include <cmath>
#include <vector>

#include "calibrate/measurement.hpp"

namespace replay {

/// All that a fit can move. Those beyond the first five are 0 where they are left out.
struct Constants : serving::StepTime {
  double link_us = 0;  // For each token, if the transfer rate is not known.

  /// With the transfer rate of `link_us`.
  [[nodiscard]] serving::Deployment applied_to(serving::Deployment deployment) const;
};

/// How a run is played and compared. A closed loop is always paced, and a curve's rate never.
enum class Pass : uint8_t {
  paced,             // See PlaybackRules.
  as_recorded,       // A queue then adds up each error, which pins the constants down more finely.
  with_percentiles,  // As recorded, and the p50 and p90 of all requests count as much as the rest.
};

/// Plays the first requests of a measurement, whose deployment may change between calls.
class Yardstick {
 public:
  /// It takes requests up to about `most_tokens` of output.
  Yardstick(const Measurement& measurement, uint64_t most_tokens, Pass pass);

  [[nodiscard]] const Measurement& measurement() const { return measurement_; }
  [[nodiscard]] Playback play(const Constants& constants) const;
  /// The logarithms of simulated over measured, softened, and weighted so that the sum of their
  /// squares is about their mean square.
  [[nodiscard]] std::vector<double> errors(const Constants& constants) const;
  /// How many of those errors are independent of each other.
  [[nodiscard]] size_t group_count() const { return measurement_.row ? 2 : groups_.size(); }

  // What its quickest requests took.
  double least_ttft = HUGE_VAL;
  std::optional<double> quick_itl;
  double least_us_a_token = HUGE_VAL;
  /// False if the run cannot show delay_ms, which would then absorb queueing such as a cold start.
  bool shows_delay = false;

 private:
  /// Requests that are alike. Which of them gets which latency is chance, so they are compared as
  /// sorted lists.
  struct Peers {
    std::optional<double> Latencies::* latency;
    std::vector<size_t> places;
    std::vector<double> measured;  // Sorted.
    double weight = 0;
  };

  void group_requests(Pass pass);
  [[nodiscard]] Peers peers_of(std::optional<double> Latencies::* latency,
                               const std::vector<size_t>& places, size_t of_all) const;

  const Measurement& measurement_;
  const PastRun& run_ = measurement_.run;
  PlaybackRules rules_;
  std::vector<Peers> groups_;
  std::vector<Peers> wholes_;  // All requests that have a TTFT, and an ITL, if they count.
};

}  // namespace replay
