// Why the prompts of a log, or of a recording, miss the prefix cache.
#pragma once

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "ingest/logs/logged_requests.hpp"
#include "trace/misses.hpp"

namespace replay {

/// Servers cache in pages of up to so many tokens.
inline constexpr uint32_t largest_page = 256;

/// How a request stands to the earlier ones.
struct Lineage {
  uint32_t before = Row::none;  // The turn that it goes on from. Into LoggedRequests::requests.
  uint32_t conversation = 0;    // The place of its first turn.
  bool extends_it = false;      // It begins with all of that turn's prompt, and has its model.
  std::optional<Miss> change;   // What parts it from the request that it should have hit.
};

/// Finds the request that each one follows, by its messages and its session, and the first
/// difference between the two.
class MissFinder {
 public:
  MissFinder(const LoggedRequests& log, uint32_t block_size) : log_(log), block_size_(block_size) {}

  /// For the log's next request, which has been placed. Requests come in order of time.
  Lineage follow_next();

 private:
  struct Turn {
    uint32_t conversation = 0;  // The place of its first request.
    uint32_t latest = 0;        // In that first request: the conversation's last so far.
    bool has_next = false;
  };

  [[nodiscard]] uint32_t turn_before(const LoggedRequest& request,
                                     std::span<const PartKey> messages) const;
  [[nodiscard]] uint32_t longest_prefix(const LoggedRequest& request) const;
  [[nodiscard]] uint32_t by_last_messages(std::span<const PartKey> messages) const;
  [[nodiscard]] bool replaces_history_of(uint32_t place, const LoggedRequest& request) const;
  [[nodiscard]] uint32_t latest_with(uint64_t key) const;
  [[nodiscard]] uint64_t family_key(const LoggedRequest& request, uint64_t session) const;
  /// Like the family's key, for the requests that are not a first turn.
  [[nodiscard]] uint64_t later_turns_key(const LoggedRequest& request) const {
    return ~family_key(request, 0);
  }
  [[nodiscard]] const Outline& outline_at(uint32_t place) const {
    return log_.requests[place].prompt.outline;
  }
  void remember(uint32_t before, std::span<const PartKey> messages);

  const LoggedRequests& log_;
  uint32_t block_size_;
  std::deque<Turn> turns_;  // By place.
  /// The latest requests whose messages end at a node of the outlines' tree.
  boost::unordered_flat_map<PrefixTree::Node, boost::container::small_vector<uint32_t, 2>> ends_;
  /// By a message: the request that had it among its last two, or Row::none if several had.
  boost::unordered_flat_map<uint64_t, uint32_t> owners_;
  boost::unordered_flat_map<uint64_t, uint32_t> latest_;  // By a header's key, or its family's.
};

/// The tokens by which a server's hit falls short of the `expected` one, unless pages and the
/// error of an estimate can explain that. `is_exact`: `expected` is a length that a server counted.
std::optional<uint32_t> shortfall_of(uint32_t expected, bool is_exact, uint32_t cached);

}  // namespace replay
