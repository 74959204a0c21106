#include "results/misses.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "results/figures.hpp"

namespace replay {
namespace {

Nanos end_of_prefill(const Record& record) {
  const auto ttft = record.metrics[Metric::ttft];
  return ttft ? record.start + from_ms(*ttft) : record.end;
}

uint32_t tokens_in(const Record& record, Metric metric) {
  return static_cast<uint32_t>(
      std::clamp<double>(record.metrics[metric].value_or(0), 0, limits::tokens));
}

/// The prompts of a replay are the trace's, so only the server can be the cause.
std::optional<Miss> miss_in_replay(const RunData& run, const Record& record, Records by_index) {
  const uint32_t ideal = std::min(tokens_in(record, Metric::ideal_cached), record.input_length);
  const uint32_t cached = tokens_in(record, Metric::usage_cached);
  if (ideal < cached + std::max(run.info.load.block_size, 1U)) return std::nullopt;
  Miss miss{MissReason::not_kept, ideal - cached};
  const auto found =
      std::ranges::lower_bound(by_index, record.prefix_from.value_or(0), {}, &Record::index);
  if (found == by_index.end() || (*found)->index != record.prefix_from) return miss;
  const Record& source = **found;
  const bool is_elsewhere = source.url_index != record.url_index;
  // Only a simulation knows that they share no cache: several URLs may lead to one.
  const auto& simulation = run.info.simulation;
  if (simulation && !simulation->deployment.prefix_caching) return miss;
  miss.reason = why_server_missed(
      end_of_prefill(source) > record.start && !(simulation && is_elsewhere), is_elsewhere);
  return miss;
}

void add_to(Shortfall& shortfall, const Record& record, const Miss& miss) {
  ++shortfall.requests;
  shortfall.tokens += miss.tokens;
  if (shortfall.first_lines.size() < 100) shortfall.first_lines.push_back(record.trace_line);
}

}  // namespace

RunMisses find_run_misses(const RunData& run) {
  const HitRates rates = hit_rates(run, run.records);
  if (!rates.ideal || (!rates.reported && !run.is_recording())) return {};
  std::vector<const Record*> by_index = run.records;
  std::ranges::sort(by_index, {}, &Record::index);
  Shortfalls shortfalls;
  MissTally tally;
  for (const Record* record : run.records) {
    const bool is_counted = rates.reported && record->metrics[Metric::usage_prompt];
    if (record->failure || (!is_counted && !run.is_recording())) continue;
    const auto miss = run.is_recording() ? record->miss : miss_in_replay(run, *record, by_index);
    tally.add(tokens_in(*record, Metric::input_tokens),
              tokens_in(*record, is_counted ? Metric::usage_cached : Metric::ideal_cached), miss,
              record->conversation, record->turn == 0);
    if (!miss || !is_servers_doing(miss->reason)) continue;
    add_to(shortfalls.all, *record, *miss);
    if (miss->reason == MissReason::concurrent) add_to(shortfalls.in_prefill, *record, *miss);
  }
  return {rates.reported ? std::optional(shortfalls) : std::nullopt, tally.ranked()};
}

}  // namespace replay
