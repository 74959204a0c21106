#pragma once

#include <map>
#include <span>
#include <vector>

#include "results/run_data.hpp"

// How long each request waited for its first token, and how much of that was its own prefill.

namespace replay {

/// Without streaming, the whole reply stands for the first token. Times are in ms.
struct Wait {
  const Record* record = nullptr;
  Nanos first{};  // When its first token came or, if none did, when we gave up.
  bool is_answered = true;
  /// When a request that was sent after it, to the same server, was first answered.
  Nanos next_answer = Nanos::max();
  double at_cap = 0;
  double at_server = 0;
  double own = 0;           // The part of `at_server` that an idle server would have taken too.
  double own_if_ideal = 0;  // `own`, with every cache hit that the trace allows.
  double prompt = 0;        // In tokens, as are the next two.
  double uncached = 0;
  double missed = 0;  // Uncached tokens that an unlimited cache would have held.

  [[nodiscard]] double total() const { return at_cap + at_server; }
  [[nodiscard]] double behind_others() const { return at_server - own; }
  /// The uncached tokens, each weighed by the context that it attends to. In dense models that
  /// doubles a token's cost at about 30,000 tokens.
  [[nodiscard]] double prefill_work() const {
    return uncached * (1 + ((prompt - (uncached / 2)) / 30'000));
  }
  [[nodiscard]] Nanos ready() const { return record->start - from_ms(at_cap); }
};

/// The other requests at a server when one request was sent to it.
struct Backlog {
  uint64_t in_flight = 0;
  uint64_t ahead = 0;       // In flight, and still waiting for their first token.
  double ahead_tokens = 0;  // Their uncached prompt tokens.
};

/// The requests that succeeded, or that we gave up on. Other failures say nothing of speed.
class Waits {
 public:
  explicit Waits(const RunData& run);
  Waits(const Waits&) = delete;
  Waits& operator=(const Waits&) = delete;
  ~Waits() = default;

  /// By start.
  [[nodiscard]] std::span<const Wait> all() const;
  [[nodiscard]] std::span<const Wait* const> at(uint32_t server) const;
  /// The requests that were in flight at a server during some of `span`.
  [[nodiscard]] std::vector<const Wait*> during(uint32_t server, Span span) const;
  [[nodiscard]] Backlog backlog_of(const Wait& wait) const;

  /// The shortest wait of all.
  [[nodiscard]] double fastest() const { return fastest_; }
  /// For how long a request's prefill takes up its server.
  [[nodiscard]] double prefill_time(const Wait& wait) const;
  /// The most that it may have. The time for a long prompt is often scaled up from short ones, and
  /// on some hardware its attention costs several times what that assumes.
  [[nodiscard]] double longest_prefill_time(const Wait& wait) const;

 private:
  struct Server {
    std::vector<const Wait*> waits;
    std::vector<Nanos> ended_by;  // For each, when it and all before it had ended.
  };

  std::vector<Wait> all_;
  std::map<uint32_t, Server> servers_;
  double fastest_ = 0;
  double ms_per_token_ = 0;  // Of `prefill_work`.
};

/// The TTFTs of a run's successful requests, each split in two.
struct TtftSplit {
  Distribution own_prefill;
  Distribution behind_others;
  /// By `ttft_stages`, in a simulation of prefill and decode pools. Otherwise it is empty.
  std::vector<Distribution> stages;
};

/// Of the requests that were due within `counted`. Nothing if none has a TTFT.
std::optional<TtftSplit> split_ttft(const Waits& waits, const std::optional<Span>& counted);

}  // namespace replay
