#pragma once

#include <span>
#include <string>
#include <vector>

#include "scrape/engine.hpp"

namespace replay {

/// Which engine the endpoints run, and which of their series count for what. Prefill and decode
/// workers both count the prompt, and a frontend counts it again, so most must be left out.
class ScrapedServers {
 public:
  explicit ScrapedServers(std::span<const History> histories);

  /// Null if no endpoint's names are known.
  [[nodiscard]] const EngineMetrics* engine() const { return engine_; }
  [[nodiscard]] bool is_disaggregated() const { return has_prefill_ || has_decode_; }

  // Each is over the whole run; set `from` and `to` for a part.
  /// The counters of every worker. They find nothing if one never answered, since sums would be too
  /// low.
  [[nodiscard]] Counters all() const;
  /// The counters of the unified and prefill workers, and of the unified and decode workers. They
  /// find nothing if the roles are not known.
  [[nodiscard]] Counters prompt_side() const { return side_without(Role::decode); }
  [[nodiscard]] Counters output_side() const { return side_without(Role::prefill); }

  /// The gauges of the first of these names, at the workers that have this role.
  [[nodiscard]] std::vector<Located> gauges_of(Role role, const EngineMetrics::Names& names) const;

  /// `counters` are those of the prompt side.
  [[nodiscard]] ServerHits hit_rates(const Counters& counters,
                                     std::optional<bool> kv_offload) const;
  [[nodiscard]] std::optional<double> prompt_tokens(const Counters& counters) const;

 private:
  void choose_engine();
  void check_roles();
  void check_for_hidden_replicas();
  [[nodiscard]] bool is_silent_worker(const History& history) const;
  [[nodiscard]] Role role_of(const History& history, const Series& series) const;
  [[nodiscard]] Counters side_without(Role role) const;

  Counters all_;
  const EngineMetrics* engine_ = nullptr;
  bool has_prefill_ = false;
  bool has_decode_ = false;
  bool lacks_a_worker_ = false;
  std::vector<size_t> counted_;  // The endpoints that must have counted prompts.
  std::string problem_;          // Why prompts cannot be counted once, if so.
};

/// Whether the endpoint is a load balancer, whose replicas answer scrapes in turn.
bool shows_several_servers(const History& history);

}  // namespace replay
