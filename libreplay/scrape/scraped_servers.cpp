#include "scrape/scraped_servers.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace replay {
namespace {

/// The role that a series' labels state. Dynamo's "backend" states none by itself.
Role stated_role(const Series& series) {
  for (const char* label : {"engine_type", "disaggregation_mode", "dynamo_component"}) {
    const std::string_view value = series.label(label);
    if (value == "prefill") return Role::prefill;
    if (value == "decode") return Role::decode;
    if (value == "unified") return Role::unified;
  }
  return Role::none;
}

}  // namespace

ScrapedServers::ScrapedServers(std::span<const History> histories) : all_{.histories = histories} {
  for (const History& history : histories) {
    const auto has = [&](Role role) {
      return history.source.role == role ||
             std::ranges::count(history.series, role, stated_role) > 0;
    };
    has_prefill_ |= has(Role::prefill);
    has_decode_ |= has(Role::decode);
  }
  choose_engine();
  if (problem_.empty()) check_roles();
  check_for_hidden_replicas();
}

void ScrapedServers::choose_engine() {
  for (size_t source = 0; source < all_.histories.size(); ++source) {
    const EngineMetrics* engine = engine_of(all_.histories[source]);
    if (engine == nullptr || (engine->is_frontend && engine_ != nullptr && !engine_->is_frontend))
      continue;
    if (engine_ == nullptr || (engine_->is_frontend && !engine->is_frontend)) {
      engine_ = engine;
      all_.sources.clear();
    }
    if (engine == engine_) {
      all_.sources.push_back(source);
    } else {
      problem_ = fmt::format("the endpoints run both {} and {}", engine_->name, engine->name);
    }
  }
  if (engine_ != nullptr) return;
  const auto is_server = [](const History& history) { return history.source.role != Role::gpu; };
  problem_ = std::ranges::any_of(all_.histories, is_server)
                 ? "no endpoint gave the metrics of a known engine"
                 : "no metrics were scraped";
}

bool ScrapedServers::is_silent_worker(const History& history) const {
  const Role role = history.source.role;
  if (engine_->is_frontend || engine_of(history) != nullptr || role == Role::gpu) return false;
  // Where the workers have roles, an endpoint with none is a router or the like.
  const auto has_role = [](const History& other) {
    return other.source.role != Role::none && other.source.role != Role::gpu;
  };
  return role != Role::none ||
         (history.times.empty() && std::ranges::none_of(all_.histories, has_role));
}

void ScrapedServers::check_roles() {
  for (size_t source = 0; source < all_.histories.size(); ++source) {
    const History& history = all_.histories[source];
    const Role declared = history.source.role;
    const bool reports = std::ranges::count(all_.sources, source) > 0;
    const auto has_series_of = [&](std::initializer_list<Role> roles) {
      return reports && std::ranges::any_of(history.series, [&](const Series& series) {
               return std::ranges::count(roles, role_of(history, series)) > 0;
             });
    };
    const bool silent = is_silent_worker(history);
    lacks_a_worker_ |= silent;
    const bool counted =
        (silent && declared != Role::decode) || has_series_of({Role::unified, Role::prefill});
    if (counted) counted_.push_back(source);
    const std::string& url = history.source.url;
    if (declared == Role::several) {
      problem_ = url + " was given two roles";
    } else if (reports && !has_series_of({Role::unified, Role::prefill, Role::decode})) {
      problem_ =
          url + " has no role; give each of several endpoints one, as in --metrics prefill=URL";
    } else if (counted && (!history.has_baseline || history.times.size() < 2)) {
      problem_ = fmt::format("{} could not be scraped {} the run began", url,
                             history.has_baseline ? "after" : "before");
    }
  }
  if (problem_.empty() && counted_.empty()) problem_ = "only decode endpoints were scraped";
}

void ScrapedServers::check_for_hidden_replicas() {
  for (const size_t source : all_.sources) {
    const History& history = all_.histories[source];
    if (!shows_several_servers(history)) continue;
    lacks_a_worker_ = true;
    problem_ = fmt::format(
        "the counters of {} go back and forth, so they are not one server's; name each replica "
        "with --metrics",
        history.source.url);
  }
}

bool shows_several_servers(const History& history) {
  // A server of several processes may have other counters that are each one's own.
  const EngineMetrics* engine = engine_of(history);
  return engine != nullptr && std::ranges::any_of(history.series, [&](const Series& series) {
           return history.is_counter(series) && series.goes_back_and_forth() &&
                  (engine->is_frontend || engine->owns(canonical_metric_name(series.name)));
         });
}

Counters ScrapedServers::all() const {
  Counters counters = all_;
  if (lacks_a_worker_) counters.sources.clear();
  return counters;
}

Role ScrapedServers::role_of(const History& history, const Series& series) const {
  if (engine_->is_frontend) return Role::unified;
  const Role declared = history.source.role;
  const Role stated = stated_role(series);
  // A server that takes whole requests counts as unified, but may show the workers behind it.
  if (declared == Role::unified && stated != Role::none) return stated;
  if (declared != Role::none && declared != Role::gpu) return declared;
  if (stated != Role::none) return stated;
  if (series.label("dynamo_component") == "backend")
    return has_prefill_ ? Role::decode : Role::unified;
  // A router that merges its workers' series is one endpoint, but may hide a prefill and a decode.
  const bool alone = all_.sources.size() == 1 && !has_prefill_ && !has_decode_ &&
                     series.label("worker_addr").empty();
  return alone && engine_->owns(canonical_metric_name(series.name)) ? Role::unified : Role::none;
}

Counters ScrapedServers::side_without(Role role) const {
  Counters side = role == Role::decode ? all_ : all();
  if (!problem_.empty()) side.sources.clear();
  side.counts = [this, role](const Located& found) {
    const Role own = role_of(*found.history, *found.series);
    return own != role && own != Role::none;
  };
  return side;
}

std::vector<Located> ScrapedServers::gauges_of(Role role, const EngineMetrics::Names& names) const {
  std::vector<Located> gauges = find_gauges(all_.histories, all().sources, names);
  std::erase_if(gauges,
                [&](const Located& one) { return role_of(*one.history, *one.series) != role; });
  return gauges;
}

ServerHits ScrapedServers::hit_rates(const Counters& counters,
                                     std::optional<bool> kv_offload) const {
  if (!problem_.empty()) return {.reason = problem_};
  const HitCounts counts = engine_->count_hits(counters);
  for (const size_t source : counted_) {
    const auto first = counts.prompt.lower_bound({source});
    if (counts.absent.empty() && (first == counts.prompt.end() || first->first.source != source)) {
      return {.reason = all_.histories[source].source.url + " has no counter of prompt tokens"};
    }
  }
  return hit_rates_of(counts, kv_offload);
}

std::optional<double> ScrapedServers::prompt_tokens(const Counters& counters) const {
  if (!problem_.empty()) return std::nullopt;
  if (!engine_->prompt_tokens.empty()) return counters.total(engine_->prompt_tokens);
  const Amounts prompt = engine_->count_hits(counters).prompt;
  return prompt.empty() || std::isnan(total_of(prompt)) ? std::nullopt
                                                        : std::optional(total_of(prompt));
}

}  // namespace replay
