#include "results/hit_rates.hpp"

#include <algorithm>

#include "results/figures.hpp"

namespace replay {
namespace {

void add_to(Shortfall& shortfall, const Record& record, double tokens) {
  ++shortfall.requests;
  shortfall.tokens += static_cast<uint64_t>(std::min<double>(tokens, record.input_length));
  if (shortfall.first_lines.size() < 100) shortfall.first_lines.push_back(record.trace_line);
}

Nanos end_of_prefill(const Record& record) {
  const auto ttft = record.metrics[Metric::ttft];
  return ttft ? record.start + from_ms(*ttft) : record.end;
}

}  // namespace

HitRates hit_rates(const RunData& run, Records records) {
  double sent = 0;
  for (const Record* record : records) sent += record->input_length;
  const auto share = [&](Metric metric) {
    const auto hits = sum_of(records, metric);
    const auto is_known = [&](const Record* record) { return record->metrics[metric].has_value(); };
    return hits && std::ranges::all_of(records, is_known) ? ratio(*hits, sent) : std::nullopt;
  };
  return {share(Metric::ideal_cached), share(Metric::predicted_cached),
          reported_hit_rate(run, records)};
}

std::optional<double> reported_hit_rate(const RunData& run, Records records) {
  if (!run.cache_reported) return std::nullopt;
  const auto rate = ratio(sum_of(records, Metric::usage_cached).value_or(0),
                          sum_of(records, Metric::usage_prompt).value_or(0));
  return rate <= 1.0 ? rate : std::nullopt;
}

std::optional<Shortfalls> find_shortfalls(const RunData& run) {
  if (const HitRates rates = hit_rates(run, run.records); !rates.ideal || !rates.reported)
    return std::nullopt;
  std::vector<const Record*> by_index = run.records;
  std::ranges::sort(by_index, {}, &Record::index);
  // Only a simulation knows that they do not: several URLs may lead to one cache.
  const auto share_a_cache = [&](const Record& a, const Record& b) {
    const auto& simulation = run.info.simulation;
    return !simulation || (simulation->deployment.prefix_caching && a.url_index == b.url_index);
  };
  Shortfalls found;
  for (const Record* record : run.records) {
    const Metrics& metrics = record->metrics;
    const double missing =
        metrics[Metric::ideal_cached].value_or(0) - metrics[Metric::usage_cached].value_or(0);
    if (!metrics[Metric::usage_prompt] || missing < std::max(run.info.load.block_size, 1U))
      continue;
    add_to(found.all, *record, missing);
    const auto source =
        std::ranges::lower_bound(by_index, record->prefix_from.value_or(0), {}, &Record::index);
    if (source != by_index.end() && (*source)->index == record->prefix_from &&
        share_a_cache(**source, *record) && end_of_prefill(**source) > record->start) {
      add_to(found.in_prefill, *record, missing);
    }
  }
  return found;
}

double unexplained_hits(const RunData& run) {
  // Summed with their signs: requests that overtake each other swap their hits.
  double excess = 0;
  double prompts = 0;
  for (const Record* record : run.records) {
    const auto prompt = record->metrics[Metric::usage_prompt];
    const auto ideal = record->metrics[Metric::ideal_cached];
    if (!prompt || !ideal || record->length_guessed) continue;
    const double added = std::max(*prompt - record->input_length, 0.0);
    const double beyond = record->metrics[Metric::usage_cached].value_or(0) - *ideal;
    excess += beyond > 0 ? std::max(beyond - added, 0.0) : beyond;
    prompts += *prompt;
  }
  return std::max(ratio(excess, prompts).value_or(0), 0.0);
}

bool no_prompt_was_new(const RunData& run) {
  const auto added = static_cast<double>(run.info.server.template_tokens.value_or(64));
  bool any = false;
  for (const Record* record : run.records) {
    const auto prompt = record->metrics[Metric::usage_prompt];
    if (!prompt) continue;
    const double beyond_template = record->metrics[Metric::usage_cached].value_or(0) - added;
    if (beyond_template <= std::max((*prompt - added) / 2, 0.0)) return false;
    any = true;
  }
  return any;
}

}  // namespace replay
