// The facts about one group of slow requests. Nothing here draws a conclusion.

#pragma once

#include <optional>
#include <vector>

#include "results/causes/tail.hpp"
#include "results/server/stages.hpp"
#include "scrape/scraped_servers.hpp"

namespace replay {

/// What the servers' own metrics say of a stretch of time. What they do not say is unset.
struct Pressure {
  std::optional<double> preemptions;
  std::optional<double> kv_peak;  // From 0 to 1, of the fullest worker.
  std::optional<double> most_waiting;
  std::optional<Stages> stages;

  /// Engines admit a request only if it fits, so a pool that is nearly full already makes a queue.
  [[nodiscard]] bool is_short_of_kv() const {
    return preemptions > 0.0 || (kv_peak >= 0.9 && most_waiting > 0.0);
  }
};

/// The mean queues of the busiest and of the idlest among the scraped workers.
struct WorkerQueues {
  double longest = 0;
  double shortest = 0;
};

/// Reads the gauges once, for any number of stretches.
class PressureReader {
 public:
  explicit PressureReader(const RunData& run);

  /// Includes the scrapes just before and after `span`.
  [[nodiscard]] Pressure over(Span span) const;
  /// Nothing unless several workers that take prompts were scraped during it.
  [[nodiscard]] std::optional<WorkerQueues> queues_over(Span span) const;

 private:
  Nanos interval_;
  ScrapedServers scraped_;
  StageReader stages_;
  Readings kv_usage_;
  Readings waiting_;
  std::vector<Readings> waiting_by_worker_;
};

// The signs that a server did less with its time than it usually does.

/// The share of `span` that a server spent on prefill, at the best speed that it showed.
double prefill_share(const Waits& waits, uint32_t server, Span span,
                     double (Waits::*time_of)(const Wait&) const = &Waits::prefill_time);

/// The longest time in which the group's server sent no token to anyone, if that held up several
/// requests and no prefill explains it.
std::optional<Span> find_silence(const Waits& waits, const Tail& tail, const SlowGroup& group);

struct SlowDecoding {
  double factor = 1;  // Against the usual time between tokens.
  Nanos onset{};
};

/// Compares the time between tokens with that at the same server outside all slow groups.
class DecodingPace {
 public:
  DecodingPace(const RunData& run, const Waits& waits, const Tail& tail);

  /// Nothing unless it was at least twice as long, for a second or more, and neither prefill nor a
  /// larger batch explains that.
  [[nodiscard]] std::optional<SlowDecoding> find_slowdown(const SlowGroup& group) const;

 private:
  const RunData& run_;
  const Waits& waits_;
  struct Usual {
    std::vector<double> gaps_ms;  // Sorted.
    double streams = 0;           // Requests decoding at the same time.
  };
  std::map<uint32_t, Usual> usual_;
};

/// What some requests asked of one server.
struct Demand {
  double requests = 0;
  double seconds = 0;
  double prompt = 0;  // In tokens, as are the rest.
  double uncached = 0;
  double missed = 0;
  double longest_prompt = 0;
  double in_long_prompts = 0;  // The uncached ones of prompts that are far over the run's median.

  void add(const Wait& wait, double long_from);
  [[nodiscard]] double rate() const { return ratio(requests, seconds).value_or(0); }
  [[nodiscard]] double mean_prompt() const { return ratio(prompt, requests).value_or(0); }
  /// Most of what was prefilled had been sent before.
  [[nodiscard]] bool lost_its_hits() const { return missed > 0 && missed >= 0.5 * uncached; }
  [[nodiscard]] double miss_rate() const { return ratio(uncached, prompt).value_or(1); }
};

/// The server with the most slow requests, against the calmer half of all servers.
struct Imbalance {
  uint32_t server = 0;
  double requests = 0;
  double slow_share = 0;
  double others_requests = 0;  // For each of them.
  double others_slow_share = 0;
};

struct Evidence {
  uint32_t server = 0;  // Served the slowest request. Traffic and pace are for it alone.
  double severity = 0;  // Of the slowest request.
  Backlog backlog;      // What the slowest request found when it was sent.

  // The means over the slow requests, in ms.
  double at_cap = 0;
  double own = 0;
  double behind_others = 0;
  double slow_at_server = 0;    // The share of them that was slow without its wait at the cap.
  double in_decode = 0;         // The share that was slow only after its first token.
  double overtaken = 0;         // The share that later requests were answered long before.
  double itl_against_best = 1;  // Their mean ITL, against the best that the run had.

  /// From the first request that the slow ones waited for, to the slowest one.
  Demand buildup;
  std::optional<Demand> normal;  // The rest of the run, if there is enough of it.
  double typical_prompt = 0;
  bool has_unusual_prompt = false;
  bool is_early = false;        // The group opens the run, when the cache is cold.
  bool is_closed_loop = false;  // The rate then follows the server, and is no evidence.
  bool is_brief = false;        // The buildup is a small part of the run.
  bool is_opening = false;      // The first requests of a closed loop, which start together.
  double share_of_run = 0;      // This group's share of the server's requests.
  bool is_at_plateau = false;   // The server was decoding as many requests as ever.
  double prefill_share = 0;

  std::optional<Span> silence;
  std::optional<SlowDecoding> slow_decoding;
  bool had_room_at_onset = false;  // Decoding slowed down before the KV cache was short.
  std::optional<Imbalance> imbalance;
  std::optional<WorkerQueues> queues;
  Pressure pressure;
  double client_delay = 0;  // The longest that we were late to send or to read, in ms.

  /// Under disaggregation, if the gauges of both pools are known.
  [[nodiscard]] std::optional<Bottleneck> bottleneck() const {
    if (!pressure.stages) return std::nullopt;
    return in_decode > 0.5 ? Bottleneck::decode : pressure.stages->bottleneck();
  }
};

class EvidenceFinder {
 public:
  EvidenceFinder(const RunData& run, const Waits& waits, const Tail& tail,
                 const PressureReader& pressure);

  [[nodiscard]] Evidence about(const SlowGroup& group) const;

 private:
  void add_slow_requests(const SlowGroup& group, Evidence& evidence) const;
  void add_traffic(const SlowGroup& group, Evidence& evidence) const;
  [[nodiscard]] std::optional<Imbalance> imbalance_in(Span span,
                                                      std::span<const SlowGroup> groups) const;
  [[nodiscard]] std::optional<Imbalance> lasting_imbalance() const;

  const RunData& run_;
  const Waits& waits_;
  const Tail& tail_;
  const PressureReader& pressure_;
  DecodingPace pace_;
  Span arrivals_;
  double typical_prompt_ = 0;
  double best_itl_ = 0;
  std::map<uint32_t, Demand> totals_;
  std::map<uint32_t, double> most_streams_;
  std::optional<Imbalance> lasting_imbalance_;
};

}  // namespace replay
