#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "serving/cluster.hpp"

namespace replay {

/// The stub's tokenizer: a token is a word or a punctuation mark.
uint32_t count_words(std::string_view text);

/// A Cluster that is driven by real requests: by their text, and by the times at which they come.
class LiveCluster {
 public:
  /// One request in the cluster. If it is destroyed before its end, the request is cancelled.
  class Ticket {
   public:
    Ticket(LiveCluster& owner, serving::Request request, Clock::time_point arrived);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    /// When this many of its tokens were made or will be, if that is known by `now`.
    std::optional<Clock::time_point> time_of(uint32_t tokens, Clock::time_point now);
    /// How many tokens it had after the step that made this many, if that has ended. It is more
    /// only under speculation.
    [[nodiscard]] uint32_t tokens_by_step_of(uint32_t tokens) const;
    /// When to ask again for a time that was not known.
    [[nodiscard]] Clock::time_point next_event() const;
    [[nodiscard]] uint32_t cached_tokens() const { return request_.cached_tokens.value_or(0); }

   private:
    LiveCluster& owner_;
    serving::Request request_;
  };

  explicit LiveCluster(const serving::Model& model) : cluster_(model.deployment, model.clock()) {}
  explicit LiveCluster(const serving::FixedServer& server)
      : cluster_(server), piece_words_(server.page_size), takes_past_arrivals_(true) {}

  /// `text` is what the cache may keep of the request, which fits into a pool.
  std::unique_ptr<Ticket> submit(std::string_view text, serving::Request request,
                                 Clock::time_point arrived);
  /// The cluster with its counts and gauges as of `now`.
  const serving::Cluster& as_of(Clock::time_point now);

 private:
  void advance(Clock::time_point now);

  serving::Cluster cluster_;
  uint32_t piece_words_ = 16;
  /// A busy stub reads a request some time after it arrived. Fixed times count from the arrival all
  /// the same, but a step that has been played cannot take the request in.
  bool takes_past_arrivals_ = false;
  Nanos now_{};
  uint64_t submitted_ = 0;
};

}  // namespace replay
