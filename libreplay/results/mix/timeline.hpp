#pragma once

// What one server was doing when, as far as its requests' records show. Times are in ms from the
// start of the run.

#include <cstdint>
#include <span>
#include <vector>

#include "results/causes/waits.hpp"

namespace replay {

/// One answered request at its server.
struct Visit {
  const Wait* wait = nullptr;
  uint32_t kind = 0;
  double start = 0;
  double first = 0;           // Its first token.
  double last = 0;            // Its last token.
  double steps = 0;           // The gaps between its chunks.
  double output = 0;          // Tokens.
  double demand = 0;          // The prefill that its size suggests, over the time that it waited.
  double prefill = 0;         // For how long the server computed its prompt.
  double others_prefill = 0;  // The same for other prompts, while it waited.
  double excess = 0;          // How much longer it waited than an undisturbed one of its kind.

  [[nodiscard]] bool succeeded() const { return !wait->record->failure; }
};

/// The stretches in which the server computed prompts, and whose they were.
class Prefills {
 public:
  struct Stretch {
    double from = 0;
    double to = 0;
    uint32_t kind = 0;
    double done_before = 0;  // The length of all earlier stretches.
  };

  /// A prefill ends at its first token, and reaches back for about as long as its size suggests,
  /// around those of requests that were answered sooner. Sets each visit's `demand`, `prefill` and
  /// `others_prefill`.
  Prefills(std::span<Visit> visits, const Waits& waits);

  /// In order, with no overlap.
  [[nodiscard]] const std::vector<Stretch>& all() const { return stretches_; }
  [[nodiscard]] double within(double from, double to) const { return until(to) - until(from); }

 private:
  [[nodiscard]] double until(double time) const;

  std::vector<Stretch> stretches_;
};

/// The requests of one kind that are decoding, or a sum of that over time.
struct Batch {
  double streams = 0;
  double context = 0;  // The tokens that they hold.
};

/// One kind at a server, at one moment.
struct KindState {
  double prefilled = 0;        // The server's time on its prompts so far.
  double backlog = 0;          // What its prompts that have come still need.
  double backlog_without = 0;  // What all the others' would still need, had this kind never come.
  double demand = 0;       // Of its requests that wait. No other kind has a part in this figure.
  double demand_time = 0;  // `demand`, integrated over time.
  Batch batch;
  Batch batch_time;   // `batch`, integrated over time.
  double growth = 0;  // Of `batch.context`, in tokens a ms.
};

struct ServerEvent {
  enum class Type : uint8_t {
    start,
    first_token_if_idle,  // When an idle server would have answered.
    first_token,
    last_token,
    sampled_gap,
  };

  double time = 0;
  Type type = Type::start;
  uint32_t place = 0;  // Of the visit, or of the sample.

  auto operator<=>(const ServerEvent&) const = default;
};

/// The state of each kind at a server, from event to event. A step takes time in proportion to the
/// number of kinds.
class KindsAtServer {
 public:
  /// With `kinds` 1, all requests count as of one kind.
  KindsAtServer(const Prefills& prefills, size_t kinds) : prefills_(prefills), kinds_(kinds) {}

  /// Goes on to just before an event.
  void advance(double time);
  void apply(ServerEvent::Type type, const Visit& visit);
  [[nodiscard]] const std::vector<KindState>& kinds() const { return kinds_; }

 private:
  KindState& state_of(uint32_t kind) { return kinds_[kinds_.size() > 1 ? kind : 0]; }

  const Prefills& prefills_;
  std::vector<KindState> kinds_;
  size_t next_stretch_ = 0;
  double now_ = 0;
};

}  // namespace replay
