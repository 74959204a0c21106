#include "base/json_writer.hpp"
#include "report/analysis/analysis_report.hpp"
#include "report/exports.hpp"

namespace replay {
namespace {

/// Writes the parts of one analysis.
struct AnalysisWriter {
  JsonWriter& json;
  const Analysis& analysis;

  void capacity(uint64_t tokens) const {
    json.field("capacity_tokens", tokens);
    json.field_if("capacity_gb", analysis.gigabytes(tokens));
  }

  void traffic(const Traffic& totals) const {
    json.field("rows", totals.rows);
    json.field("input_tokens", totals.input_tokens);
    json.field("output_tokens", totals.output_tokens);
    json.field("ideal", totals.share(totals.ideal));
    json.field("ideal_tokens", totals.ideal);
    json.field("hit_rate", totals.share(totals.hits));
    json.field("hit_tokens", totals.hits);
  }

  void tiers(const std::vector<TierCounts>& counts, const Traffic& totals) const {
    json.key("tiers").objects(counts, [&](const TierCounts& tier) {
      json.field("name", tier.name);
      capacity(tier.capacity_tokens);
      json.field("hit_tokens", tier.hit_tokens);
      json.field("hit_rate", totals.share(tier.hit_tokens));
      json.field("evicted_tokens", tier.evicted_tokens);
    });
  }

  void curve(const std::vector<CurvePoint>& points) const {
    json.key("curve").objects(points, [&](const CurvePoint& point) {
      capacity(point.capacity);
      json.field("hit_rate", analysis.total.share(point.hits));
    });
  }

  void reuse() const {
    json.key("working_set").object([&] {
      json.field("distinct_tokens", analysis.working_set.distinct);
      json.field("reused_tokens", analysis.working_set.reused);
      json.field("peak_live_tokens", analysis.working_set.peak_live);
    });
    json.key("reuse_wait_ms")
        .object_or_null(analysis.reuse_wait_ms,
                        [&](const Distribution& waits) { write_distribution(json, waits); });
    json.field("kv_bytes_per_token", analysis.options.kv_bytes_per_token);
    json.key("recommended").object_or_null(analysis.recommended, [&](const CurvePoint& point) {
      capacity(point.capacity);
      json.field("hit_rate", analysis.total.share(point.hits));
    });
    json.key("capacity_for").objects(analysis.capacities, [&](const auto& reach) {
      json.field("share_of_ideal", reach.first / 100.0);
      capacity(reach.second);
    });
  }

  void policies() const {
    json.key("policies").objects(analysis.policies, [&](const PolicyResult& result) {
      json.field("name", name_of(result.policy));
      json.field("beats_lru_at_tokens", result.beats_lru);
      tiers(result.tiers, analysis.total);
      curve(result.curve);
      json.key("leads").objects(result.leads, [&](const Lead& lead) {
        json.field("winner", name_of(lead.winner));
        json.field("from_tokens", lead.from);
        json.field("to_tokens", lead.to);
        json.field("max_lead", lead.most);
        json.field("max_lead_at_tokens", lead.most_at);
      });
    });
  }

  void prefill(const PrefillRounds& found) const {
    json.key("prefill_rounds").object([&] {
      json.field("chunk_size", analysis.options.chunk_size);
      write_distribution(json, found.rounds);
      json.key("histogram").objects(found.requests, [&](const auto& bucket) {
        json.field("max_rounds", bucket.first);
        json.field("requests", bucket.second);
      });
    });
  }
};

}  // namespace

std::string analysis_json(const LoadedTrace& loaded, const Analysis& analysis) {
  return json_document([&](JsonWriter& json) {
    const AnalysisWriter write{json, analysis};
    json.field("name", loaded.identity.name);
    json.field("sha256", loaded.identity.sha256);
    json.field("block_size", loaded.trace.block_size);
    json.key("order").object([&] {
      const Pacing& pacing = analysis.options.pacing;
      json.field("timing", name_of(pacing.timing));
      json.field("concurrency",
                 pacing.is_closed_loop() ? std::optional(pacing.slots()) : std::nullopt);
      json.field("assumed", !analysis.order_is_certain);
    });
    write.traffic(analysis.total);
    json.field("policy", name_of(analysis.options.cache.policy));
    json.field("inclusive", analysis.options.cache.inclusive);
    write.tiers(analysis.tiers, analysis.total);
    json.key("by_kind").object([&] {
      for (const auto& kind : analysis.kinds) {
        json.key(kind.first).object([&] { write.traffic(kind.second); });
      }
    });
    write.reuse();
    write.curve(analysis.curve);
    write.policies();
    if (analysis.prefill) write.prefill(*analysis.prefill);
    json.key("windows").objects(analysis.windows, [&](const TrafficWindow& window) {
      json.field("start_s", to_seconds(window.start));
      json.field("duration_s", to_seconds(window.length));
      write.traffic(window.traffic);
      write.tiers(window.tiers, window.traffic);
    });
  });
}

}  // namespace replay
