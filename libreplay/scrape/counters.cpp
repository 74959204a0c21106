#include "scrape/counters.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "scrape/engine.hpp"

namespace replay {
namespace {

/// SGLang's tensor, pipeline and expert ranks report the same work. Data-parallel ones do not.
Labels without_ranks(Labels labels) {
  for (const char* rank : {"tp_rank", "pp_rank", "moe_ep_rank"}) labels.erase(rank);
  return labels;
}

void add_series(std::vector<Located>& found, size_t source, const History& history,
                std::string_view name) {
  const std::string whole_name =
      name.starts_with('*') ? dynamo_prefix(history).append(name.substr(1)) : std::string(name);
  const auto entry = history.by_name.find(canonical_metric_name(whole_name));
  if (entry == history.by_name.end()) return;
  std::map<Labels, size_t> places;
  for (const size_t index : entry->second) {
    const Series& series = history.series[index];

    const auto [place, is_new] = places.try_emplace(without_ranks(series.labels), found.size());
    if (is_new) found.push_back({source, &history, &series});
    Located& kept = found[place->second];
    kept.spelt_twice |= kept.series->name != series.name;
    // Ranks that do not report stay at 0, and the one that does need not be rank 0.
    if (series.points.size() > kept.series->points.size()) kept.series = &series;
  }
}

}  // namespace

double total_of(const Amounts& amounts) {
  double sum = 0;
  for (const auto& [domain, amount] : amounts) sum += amount;
  return sum;
}

Amounts operator+(Amounts first, const Amounts& second) {
  for (const auto& [domain, amount] : second) first[domain] += amount;
  return first;
}

std::vector<Located> find_series(std::span<const History> histories,
                                 std::span<const size_t> sources,
                                 const std::vector<std::string_view>& names) {
  std::vector<Located> found;
  for (const size_t source : sources) {
    const size_t before = found.size();
    for (const std::string_view name : names) {
      if (found.size() == before) add_series(found, source, histories[source], name);
    }
  }
  return found;
}

std::vector<Located> find_gauges(std::span<const History> histories,
                                 std::span<const size_t> sources,
                                 const std::vector<std::string_view>& names) {
  std::vector<Located> found = find_series(histories, sources, names);
  std::erase_if(found, [](const Located& one) { return !one.series->label("priority").empty(); });
  return found;
}

double Counters::increase(const Located& found) const {
  const History& history = *found.history;
  const size_t first = history.scrape_at(from);
  const size_t last = history.scrape_at(to);
  if (!history.has_baseline || first == last) return std::numeric_limits<double>::quiet_NaN();
  return found.series->increase(first, last);
}

Amounts Counters::amounts(const std::vector<std::string_view>& names, const Choice& choice) const {
  Amounts result;
  for (const Located& found : find_series(histories, sources, names)) {
    if (counts && !counts(found)) continue;
    if (choice.wanted && !choice.wanted(found.series->label(choice.label))) continue;
    Labels labels = choice.by_endpoint ? Labels() : without_ranks(found.series->labels);
    labels.erase(std::string(choice.label));
    result[{found.source, key_of(labels)}] += choice.one_spelling_only && found.spelt_twice
                                                  ? std::numeric_limits<double>::quiet_NaN()
                                                  : increase(found);
  }
  return result;
}

Amounts Counters::part(std::string_view name, std::string_view label,
                       const std::vector<std::string_view>& values, bool by_endpoint) const {
  const auto is_listed = [&](std::string_view value) {
    return std::ranges::count(values, value) > 0;
  };
  return amounts({name}, {label, is_listed, by_endpoint});
}

std::optional<double> Counters::total(const std::vector<std::string_view>& names,
                                      const Choice& choice) const {
  const Amounts found = amounts(names, choice);
  const double sum = total_of(found);
  return found.empty() || std::isnan(sum) ? std::nullopt : std::optional(sum);
}

}  // namespace replay
