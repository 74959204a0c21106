#pragma once

#include <deque>
#include <memory>

#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "ingest/logs/logged_requests.hpp"
#include "trace/misses.hpp"

namespace replay {

/// Does for requests as they pass what `convert` does for a log: it finds their sharing, their
/// conversations and why they miss the cache, and writes their rows. It keeps no text but some
/// system prompts.
///
/// To bound its memory it forgets old prompts. When its index is half full it begins a second one,
/// which learns from the same requests, and takes over when the first is full.
class LiveLog {
 public:
  static constexpr uint32_t block_size = ConvertOptions::usual_block_size;

  /// What the server made of a request. Times count from the start of the trace.
  struct Outcome {
    Nanos end{};
    LoggedUsage usage;           // Its input is 0 if the server did not count it.
    uint32_t output_length = 0;  // Of all choices together.
    uint64_t response_id = 0;    // A hash.
  };

  struct Finding {
    uint32_t tokens = 0;
    uint32_t ideal_hit = 0;
    std::optional<uint64_t> source;  // The first request that had the ideal hit.
    uint32_t conversation = 0;       // From 1.
    uint32_t turn = 0;
    bool has_last_reply = false;  // As in Row.
    std::optional<Miss> miss;
  };

  explicit LiveLog(bool goes_to_anthropic, size_t index_bytes = 48 * limits::mebibyte);
  LiveLog(const LiveLog&) = delete;
  LiveLog& operator=(const LiveLog&) = delete;
  ~LiveLog();

  /// Requests come in the order of their numbers. Returns the estimated length of the prompt, or
  /// nothing if the body has none that can be read. `session` is a hash, or 0.
  std::optional<uint32_t> begin(uint64_t number, Json body, uint64_t session, Nanos start);
  void note_first_token(uint64_t number, Nanos time);
  // One of these two ends each request that was begun.
  /// Appends the request's row to `trace`.
  Finding finish(uint64_t number, const Outcome& outcome, std::string& trace);
  void drop(uint64_t number);

  /// For when memory has run out, which may have left an index half changed.
  void forget_prompts();

  /// About how many bytes its indexes take.
  [[nodiscard]] size_t memory() const;

 private:
  class Index;

  bool goes_to_anthropic_;
  size_t index_bytes_;
  PrefixTree blocks_;
  std::deque<std::unique_ptr<Index>> indexes_;  // At most two, the older first.
  std::map<uint64_t, LoggedRequest> open_;      // By number. Their prompts are in the indexes.
  uint32_t conversations_ = 0;
};

}  // namespace replay
