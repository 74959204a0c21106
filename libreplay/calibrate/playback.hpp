#pragma once

#include <vector>

#include "calibrate/recording.hpp"
#include "serving/worker.hpp"

namespace replay {

/// How a recorded run is played through the model.
struct PlaybackRules {
  /// Only the requests that had ended by then are measured.
  Nanos until = Nanos::max();
  /// Each request waits until as many others have ended as had in the run, so the load stays the
  /// run's however wrong the step time is. Otherwise each is sent at its recorded time.
  bool is_paced = false;
  /// A request hits what its reply said, whatever the model's cache holds.
  bool forces_hits = false;
};

struct Playback {
  std::vector<Latencies> latencies;  // These two are by the requests' places.
  std::vector<uint32_t> hits;
  serving::Counts counts;
};

/// Each of the requests fits into a pool.
Playback play_back(const PastRun& run, const PlaybackRules& rules,
                   const serving::Deployment& deployment, const serving::StepTime& step_time);

}  // namespace replay
