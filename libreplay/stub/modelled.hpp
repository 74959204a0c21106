#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "serving/cluster.hpp"

namespace replay {

/// The model of a deployment, driven by the times at which real requests come.
class ModelledServer {
 public:
  /// One request in the model. If it is destroyed before its end, the request is cancelled.
  class Ticket {
   public:
    Ticket(ModelledServer& server, serving::Request request, Clock::time_point arrived);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    /// Nothing if this many of its tokens have been made by `now`, and otherwise when to ask again.
    std::optional<Clock::time_point> wait_for(uint32_t tokens, Clock::time_point now);
    [[nodiscard]] uint32_t cached_tokens() const { return request_.cached_tokens.value_or(0); }

   private:
    ModelledServer& server_;
    serving::Request request_;
  };

  explicit ModelledServer(const serving::Model& model)
      : cluster_(model.deployment, model.clock()) {}

  /// `text` is the prompt and then the reply, as the next turn would send them. The request fits
  /// into a pool.
  std::shared_ptr<Ticket> submit(std::string_view text, uint32_t prompt_tokens,
                                 uint32_t output_tokens, std::string_view session,
                                 Clock::time_point arrived);
  /// The cluster as of `now`.
  const serving::Cluster& advance(Clock::time_point now);

 private:
  serving::Cluster cluster_;
  Nanos now_{};
  uint64_t submitted_ = 0;
};

}  // namespace replay
