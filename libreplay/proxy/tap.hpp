#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "base/units.hpp"
#include "protocol/body.hpp"
#include "protocol/reply.hpp"

namespace replay {

/// Something that the proxy saw of one call.
struct Sighting {
  enum class Kind : uint8_t {
    request_head,
    request_body,  // Some of it.
    request_end,
    response,  // Some bytes of the HTTP response. None: the upstream closed.
    end,
    lost,  // Some of the call could not be copied. Nothing follows.
  };

  Kind kind = Kind::end;
  uint64_t call = 0;
  Clock::time_point time;
  Endpoint endpoint = Endpoint::chat;  // These two come with the head.
  uint64_t session = 0;
  std::optional<Cause> interruption;  // With the end, if the response was not whole.
  size_t bytes = 0;                   // Its share of the batch's.
};

struct Sightings {
  std::vector<Sighting> all;
  std::string bytes;

  void for_each(const auto& visit) const {
    std::string_view rest = bytes;
    for (const Sighting& sighting : all) {
      visit(sighting, rest.substr(0, sighting.bytes));
      rest.remove_prefix(sighting.bytes);
    }
  }
};

/// Carries copies of the traffic from the thread that forwards it to the thread that reads it. The
/// first never waits for the second: past a limit, calls are lost instead.
class Tap {
 public:
  // For the thread that forwards.

  /// Returns false if the call is lost, and is not to be noted again.
  bool note(Sighting sighting, std::string_view bytes = {});
  /// Offers the reader what was noted. Returns whether nothing is left to offer.
  bool hand_over();

  // For the thread that reads.

  /// Empties `batch`, whose memory is used again, and fills it with what was handed over.
  void take(Sightings& batch);
  [[nodiscard]] uint64_t lost_calls() const { return lost_calls_; }

 private:
  Sightings noted_;
  std::atomic<uint64_t> lost_calls_ = 0;
  std::mutex mutex_;
  Sightings offered_;
};

}  // namespace replay
