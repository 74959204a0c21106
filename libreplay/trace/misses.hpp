#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/enums.hpp"

namespace replay {

/// Why a request did not get the prefix-cache hit that it could have had. The prompt is the cause
/// up to `model_changed`, and the server from there on.
enum class MissReason : uint8_t {
  system_changed,
  tools_changed,
  tools_reordered,
  history_rewritten,
  history_shortened,
  model_changed,
  concurrent,
  other_server,
  not_kept,
};
BOOST_DESCRIBE_ENUM(MissReason, system_changed, tools_changed, tools_reordered, history_rewritten,
                    history_shortened, model_changed, concurrent, other_server, not_kept)

constexpr bool is_servers_doing(MissReason reason) { return reason > MissReason::model_changed; }

/// For a prefix that an earlier request had sent unchanged. The arguments describe that request.
constexpr MissReason why_server_missed(bool was_in_prefill, bool went_to_other_server) {
  if (was_in_prefill) return MissReason::concurrent;
  return went_to_other_server ? MissReason::other_server : MissReason::not_kept;
}

struct Miss {
  MissReason reason = MissReason::not_kept;
  uint32_t tokens = 0;  // That would have hit otherwise.
  /// The first byte of the system prompt, or tool, or message, that differs. It counts from 0.
  std::optional<uint32_t> place;
};

/// The misses of one reason.
struct MissGroup {
  MissReason reason = MissReason::not_kept;
  uint64_t requests = 0;
  uint64_t tokens = 0;
  std::optional<uint32_t> place;  // The most frequent.
  double mended_hit_rate = 0;     // Of all requests, if this reason alone were gone.
};

struct Misses {
  std::vector<MissGroup> groups;  // By tokens lost, the most first.
  uint64_t requests = 0;          // All that were examined.
  double hit_rate = 0;
};

class MissTally {
 public:
  /// A conversation's turns come in their order.
  void add(uint32_t prompt_tokens, uint32_t hit_tokens, std::optional<Miss> miss,
           uint32_t conversation, bool is_first_turn);
  /// Nothing if no request was added.
  [[nodiscard]] std::optional<Misses> ranked() const;

 private:
  struct Sums {
    uint64_t requests = 0;
    uint64_t tokens = 0;
    std::map<uint32_t, uint64_t> places;

    void add(const Miss& miss);
  };

  std::map<MissReason, Sums> by_reason_;
  /// By conversation. A system prompt or an order of tools that is a conversation's own, and stays
  /// as it is, does not count as changing. Only its next turn can tell.
  std::map<uint32_t, Miss> of_first_turns_;
  uint64_t requests_ = 0;
  uint64_t prompt_tokens_ = 0;
  uint64_t hit_tokens_ = 0;
};

}  // namespace replay
