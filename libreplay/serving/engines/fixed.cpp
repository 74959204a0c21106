#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/hash.hpp"
#include "cache/prefix_cache.hpp"
#include "serving/worker.hpp"

namespace replay::serving {
namespace {

/// A PrefixCache for prompts that are not known in advance. Only resident pages have a block
/// number, so memory follows the capacity and not the traffic.
class PageCache {
 public:
  PageCache(const CacheOptions& options, uint32_t page_size)
      : cache_(options, page_size), page_size_(page_size) {}

  /// Returns how many tokens of the prompt were cached, and caches the rest of its whole pages.
  uint32_t serve(const Request& request) {
    std::vector<Block> blocks(request.prompt_tokens / page_size_);
    auto piece = request.tokens.pieces().begin();
    for (uint32_t page = 0; page < blocks.size(); ++page) {
      while (piece->end < (page + 1) * page_size_) ++piece;
      blocks[page] = block_for(hash_numbers({piece->id, page}));
    }
    const uint32_t hit = cache_.serve(blocks, UINT32_MAX);
    for (const Block block : cache_.dropped()) {
      blocks_.erase(keys_[block]);
      free_blocks_.push_back(block);
    }
    return hit;
  }

  [[nodiscard]] const PrefixCache& model() const { return cache_; }

 private:
  Block block_for(uint64_t key) {
    const auto [entry, is_new] = blocks_.try_emplace(key, static_cast<Block>(keys_.size()));
    if (!is_new) return entry->second;
    if (free_blocks_.empty()) {
      keys_.push_back(key);
    } else {
      entry->second = free_blocks_.back();
      free_blocks_.pop_back();
      keys_[entry->second] = key;
    }
    return entry->second;
  }

  PrefixCache cache_;
  uint32_t page_size_;
  boost::unordered_flat_map<uint64_t, Block> blocks_;
  std::vector<uint64_t> keys_;  // By block.
  std::vector<Block> free_blocks_;
};

/// Books all of a request's times when it arrives, so it has one event for a request and none for
/// a token.
class FixedWorker final : public Worker {
 public:
  FixedWorker(const FixedServer& server, Counts& counts, Notices& notices)
      : server_(server),
        cache_(server.cache, server.page_size),
        counts_(counts),
        notices_(notices) {}

  void receive(Request& request) override {
    const uint32_t hit = cache_.serve(request);
    Nanos start = std::max(request.queued, prefill_free_);
    if (places_free_.size() == server_.max_running) {
      start = std::max(start, places_free_.top());
      places_free_.pop();
    }
    Nanos prefilled = start;
    if (const auto rate = server_.prefill_rate)
      prefill_free_ = prefilled += (request.prompt_tokens - hit) * Nanos(1s) / *rate;
    request.cached_tokens = hit;
    request.first_token = prefilled + server_.ttft;
    request.last_token = request.first_token + (request.output_tokens - 1) * server_.itl;
    if (server_.max_running) places_free_.push(request.last_token);
    bookings_.emplace(request.last_token,
                      Booking{&request, start, request.first_token, request.output_tokens,
                              request.is_empty ? 1U : 0U});
    counts_.prompt_tokens += request.prompt_tokens;
    counts_.queue_times.add(start - request.queued);
    count_hits();
  }

  /// Its booking stays, since the times of later requests follow from it.
  void remove(Request& request) override {
    for (auto [entry, end] = bookings_.equal_range(request.last_token); entry != end; ++entry) {
      if (entry->second.request == &request) entry->second.request = nullptr;
    }
  }

  Nanos plan(Nanos /*now*/) override {
    return bookings_.empty() ? Nanos::max() : bookings_.begin()->first;
  }

  void wake(Nanos now) override {
    while (!bookings_.empty() && bookings_.begin()->first <= now) {
      Booking& booking = bookings_.begin()->second;
      count_output(booking, booking.tokens);
      if (booking.request != nullptr) {
        booking.request->generated = booking.tokens;
        notices_.push_back({Notice::Kind::end, booking.request});
      }
      bookings_.erase(bookings_.begin());
    }
  }

  [[nodiscard]] bool is_in_step() const override { return false; }

  [[nodiscard]] std::optional<Nanos> token_time(const Request& request, uint32_t count) override {
    return request.first_token + (count - 1) * server_.itl;
  }

  /// It is always its cluster's only worker, so no router compares hits.
  [[nodiscard]] Hit look_up(const Request& /*request*/) override { return {}; }

  void count_until(Nanos now) override {
    counted_until_ = now;
    for (auto& [end, booking] : bookings_) {
      if (booking.first_token <= now && now < end)
        count_output(booking, static_cast<uint32_t>((now - booking.first_token) / server_.itl) + 1);
    }
  }

  void add_to(Gauges& gauges) override {
    for (const auto& [end, booking] : bookings_)
      ++(booking.start <= counted_until_ ? gauges.running : gauges.waiting);
    const PrefixCache& cache = cache_.model();
    const TierCounts& gpu = cache.counts().front();
    gauges.kv_usage =
        static_cast<double>(cache.resident_tokens(0)) / static_cast<double>(gpu.capacity_tokens);
    gauges.evicted_tokens += gpu.evicted_tokens;
    if (cache.counts().size() > 1) gauges.host_used_tokens += cache.resident_tokens(1);
  }

 private:
  struct Booking {
    Request* request = nullptr;  // Null once it is removed.
    Nanos start{};               // When it leaves the queue.
    Nanos first_token{};
    uint32_t tokens = 0;
    uint32_t counted_tokens = 0;  // Or not to be counted, as that of an empty reply.
  };

  void count_output(Booking& booking, uint32_t tokens) {
    counts_.output_tokens += tokens - booking.counted_tokens;
    booking.counted_tokens = tokens;
  }

  void count_hits() {
    const std::vector<TierCounts>& tiers = cache_.model().counts();
    std::array<uint64_t, 3> hits{};
    for (size_t i = 0; i < tiers.size(); ++i)
      hits.at(std::min<size_t>(i, 2)) += tiers[i].hit_tokens;
    counts_.gpu_hit_tokens = hits[0];
    counts_.cpu_hit_tokens = hits[1];
    counts_.disk_hit_tokens = hits[2];
    counts_.loaded_back_tokens = hits[1] + hits[2];
  }

  const FixedServer server_;
  PageCache cache_;
  Counts& counts_;
  Notices& notices_;
  Nanos prefill_free_{};
  std::priority_queue<Nanos, std::vector<Nanos>, std::greater<>> places_free_;
  std::multimap<Nanos, Booking> bookings_;  // By the time of the last token.
  Nanos counted_until_{};
};

}  // namespace

std::unique_ptr<Worker> make_fixed_worker(const FixedServer& server, Counts& counts,
                                          Notices& notices) {
  return std::make_unique<FixedWorker>(server, counts, notices);
}

}  // namespace replay::serving
