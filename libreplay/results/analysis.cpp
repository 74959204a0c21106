#include "results/analysis.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/log.hpp"
#include "cache/curve.hpp"
#include "results/figures.hpp"
#include "schedule/assumed_order.hpp"

namespace replay {
namespace {

/// A request in the order that is analysed. In a closed loop no time is known, and all are 0.
struct Sent {
  const Row* row = nullptr;
  Nanos time{};
};

void study_reuse(const std::vector<Sent>& sent, const BlockTrace& blocks, Analysis& analysis) {
  std::vector<uint32_t> uses_left = count_uses(blocks);
  std::vector<Nanos> last_use;  // Blocks are numbered in order of first use.
  last_use.reserve(blocks.block_count());
  DurationPool waits;
  WorkingSet& set = analysis.working_set;
  uint64_t live = 0;
  for (size_t i = 0; i < blocks.rows.size(); ++i) {
    const Nanos now = sent[i].time;
    for (const Block block : blocks.blocks_of(blocks.rows[i])) {
      const bool comes_again = --uses_left[block] > 0;
      if (block < last_use.size()) {
        waits.add(now - std::exchange(last_use[block], now));
        if (!comes_again) live -= blocks.block_size;
        continue;
      }
      last_use.push_back(now);
      set.distinct += blocks.block_size;
      if (!comes_again) continue;
      set.reused += blocks.block_size;
      live += blocks.block_size;
    }
    set.peak_live = std::max(set.peak_live, live);
  }
  if (!analysis.options.pacing.is_closed_loop()) analysis.reuse_wait_ms = waits.distribution();
}

std::vector<TierCounts> increase(std::vector<TierCounts> now,
                                 const std::vector<TierCounts>& before) {
  for (size_t i = 0; i < now.size(); ++i) {
    now[i].hit_tokens -= before[i].hit_tokens;
    now[i].evicted_tokens -= before[i].evicted_tokens;
  }
  return now;
}

PrefillRounds count_rounds(std::vector<double> rounds) {
  PrefillRounds result;
  for (const double count : rounds) {
    ++result.requests[count == 0 ? 0 : std::bit_ceil(static_cast<uint64_t>(count))];
  }
  result.rounds = distribution_of(std::move(rounds)).value_or(Distribution());
  return result;
}

/// Sends every row through the modelled cache, a window at a time.
void play(const Trace& trace, const std::vector<Sent>& sent, const BlockTrace& blocks,
          Analysis& analysis) {
  const AnalysisOptions& options = analysis.options;
  PrefixCache cache(options.cache, blocks);
  const bool unlimited = cache.counts().empty();
  const bool has_kinds = trace.kinds != std::vector<std::string>{""};
  const Nanos span = sent.back().time;
  const Nanos width = window_width(span);
  std::vector<double> rounds;
  for (size_t i = 0; i < sent.size();) {
    TrafficWindow window{.start = std::ssize(analysis.windows) * width};
    window.length = std::min(width, span - window.start);
    const std::vector<TierCounts> before = cache.counts();
    // A last row right on an edge joins the window before it, rather than one of no length.
    const bool is_last = window.start + width >= span;
    for (; i < sent.size() && (is_last || sent[i].time < window.start + width); ++i) {
      const Row& request = *sent[i].row;
      const BlockTrace::Prompt& row = blocks.rows[i];
      const uint32_t hit = unlimited ? row.ideal : cache.serve(blocks.blocks_of(row), row.ideal);
      const Traffic traffic{1, request.prompt_length(), request.output_length, row.ideal, hit};
      window.traffic += traffic;
      if (has_kinds) analysis.kinds[kind_label(trace.kinds[request.kind])] += traffic;
      if (const auto size = options.chunk_size) {
        rounds.push_back(std::ceil(static_cast<double>(request.prompt_length() - hit) / *size));
      }
    }
    window.tiers = increase(cache.counts(), before);
    analysis.total += window.traffic;
    analysis.windows.push_back(std::move(window));
  }
  analysis.tiers = cache.counts();
  if (options.chunk_size) analysis.prefill = count_rounds(std::move(rounds));
}

/// The analysis goes by the ids alone. A run's ideal also knows where the messages begin.
void note_message_losses(const Trace& trace, const Analysis& analysis) {
  const Pacing& pacing = analysis.options.pacing;
  BlockSequence sequence(
      trace, {.shares_system_prompt = pacing.lanes.has_value(), .heeds_messages = true});
  AssumedOrder order(trace, pacing);
  uint64_t ideal = 0;
  while (const auto dispatch = order.next())
    ideal += sequence.add(trace.rows[dispatch->row], dispatch->play.prefix_set).ideal;
  if (analysis.total.share(analysis.total.ideal - std::min(ideal, analysis.total.ideal)) < 0.001)
    return;
  log::notice(fmt::format(
      "some prompts share ids but divide them into other messages, which a chat template tells "
      "apart; so the ideal of a run is {}",
      format_share(analysis.total.share(ideal))));
}

PolicyResult try_policy(const BlockTrace& blocks, CacheOptions cache, Policy policy) {
  cache.policy = policy;
  PolicyResult result{.policy = policy, .tiers = simulate(blocks, cache).tiers};
  for (const uint64_t capacity : round_capacities(blocks)) {
    cache.tiers = {{"", capacity}};
    result.curve.push_back({capacity, simulate(blocks, cache).tiers.back().hit_tokens});
  }
  return result;
}

std::vector<PolicyResult> compare_policies(const BlockTrace& blocks, const AnalysisOptions& options,
                                           uint64_t input_tokens) {
  std::vector<PolicyResult> results;
  for (const Policy policy : options.policies) {
    if (policy == Policy::lru) continue;
    if (results.empty()) results.push_back(try_policy(blocks, options.cache, Policy::lru));
    PolicyResult result = try_policy(blocks, options.cache, policy);
    const auto no_better = [](const CurvePoint& ours, const CurvePoint& lru) {
      return ours.hits <= lru.hits;
    };
    const auto first_win =
        std::ranges::mismatch(result.curve, results.front().curve, no_better).in1;
    if (first_win != result.curve.end()) result.beats_lru = first_win->capacity;
    result.leads = find_leads(result, results.front(), input_tokens);
    results.push_back(std::move(result));
  }
  return results;
}

/// To two significant digits.
uint64_t rounded_up(uint64_t tokens) {
  uint64_t step = 1;
  while (tokens > 100 * step) step *= 10;
  return (tokens + step - 1) / step * step;
}

}  // namespace

Traffic& Traffic::operator+=(const Traffic& more) {
  rows += more.rows;
  input_tokens += more.input_tokens;
  output_tokens += more.output_tokens;
  ideal += more.ideal;
  hits += more.hits;
  return *this;
}

std::optional<double> Traffic::share(uint64_t tokens) const {
  return ratio(static_cast<double>(tokens), static_cast<double>(input_tokens));
}

std::optional<double> Analysis::gigabytes(uint64_t tokens) const {
  if (!options.kv_bytes_per_token) return std::nullopt;
  return static_cast<double>(tokens) * static_cast<double>(*options.kv_bytes_per_token) / 1e9;
}

uint64_t Analysis::reach_of(size_t tier) const {
  uint64_t pinned = 0;
  uint64_t others = 0;
  for (const TierCounts& counts : std::span(tiers).first(tier + 1)) {
    uint64_t& held = counts.name == pin_tier_name ? pinned : others;
    held = options.cache.inclusive ? std::max(held, counts.capacity_tokens)
                                   : held + counts.capacity_tokens;
  }
  return pinned + others;
}

std::vector<Lead> find_leads(const PolicyResult& one, const PolicyResult& other,
                             uint64_t input_tokens) {
  constexpr double least_lead = 0.001;
  std::vector<Lead> leads;
  std::optional<Policy> ahead_before;
  for (size_t i = 0; i < one.curve.size(); ++i) {
    const uint64_t capacity = one.curve[i].capacity;
    const double gap =
        static_cast<double>(one.curve[i].hits) - static_cast<double>(other.curve[i].hits);
    const double share = ratio(std::abs(gap), static_cast<double>(input_tokens)).value_or(0);
    if (share < least_lead) {
      ahead_before.reset();
      continue;
    }
    const Policy ahead = gap > 0 ? one.policy : other.policy;
    if (std::exchange(ahead_before, ahead) != ahead) leads.push_back({ahead, capacity});
    Lead& lead = leads.back();
    lead.to = capacity;
    if (share <= lead.most) continue;
    lead.most = share;
    lead.most_at = capacity;
  }
  return leads;
}

Analysis analyze(const Trace& trace, const AnalysisOptions& options) {
  const Pacing& pacing = options.pacing;
  BlockSequence sequence(trace, {.shares_system_prompt = pacing.lanes.has_value()});
  std::vector<Sent> sent;
  AssumedOrder order(trace, pacing);
  while (const auto dispatch = order.next()) {
    sent.push_back(
        {&trace.rows[dispatch->row], pacing.is_closed_loop() ? 0ns : dispatch->send_time()});
    sequence.add(trace.rows[dispatch->row], dispatch->play.prefix_set);
  }
  const BlockTrace& blocks = sequence.sent();

  Analysis analysis{options, select_rows(trace, pacing), order_is_certain(trace, pacing)};
  if (pacing.lanes) analysis.selected.rows = sent.size();
  study_reuse(sent, blocks, analysis);
  play(trace, sent, blocks, analysis);
  const LruCurve curve(blocks);
  analysis.curve = curve.at(round_capacities(blocks));
  for (const int percent : {50, 90, 99, 100}) {
    if (analysis.total.ideal > 0)
      analysis.capacities[percent] = curve.capacity_for(percent / 100.0);
  }
  if (analysis.total.ideal > 0) {
    const uint64_t enough = rounded_up(analysis.capacities[90]);
    analysis.recommended = {enough, curve.hit_tokens(enough)};
  }
  analysis.policies = compare_policies(blocks, options, analysis.total.input_tokens);
  return analysis;
}

Analysis analyze(const LoadedTrace& loaded, const AnalysisOptions& options) {
  loaded.require_sound();
  const Trace& trace = loaded.trace;
  for (const Row& row : trace.rows) {
    if (!trace.is_literal(row)) continue;
    fail(
        "{}:{}: the row brings its own text, whose sharing is unknown without a tokenizer; analyze "
        "a trace with hash_ids",
        loaded.identity.file, row.line);
  }
  loaded.findings.log_remarks();
  Analysis analysis = analyze(trace, options);
  if (!trace.messages.empty()) note_message_losses(trace, analysis);
  for (const TierCounts& tier : analysis.tiers) {
    if (tier.capacity_tokens >= trace.block_size) continue;
    log::warning(
        fmt::format("the tier {} is smaller than one block of {} tokens, so it holds nothing",
                    tier.name, trace.block_size));
  }
  return analysis;
}

std::vector<TrafficWindow> coarse_windows(const std::vector<TrafficWindow>& windows) {
  const size_t at_least = (windows.size() + 11) / 12;
  const size_t group = at_least > 2 ? (at_least + 4) / 5 * 5 : at_least;
  std::vector<TrafficWindow> joined;
  for (size_t i = 0; i < windows.size(); ++i) {
    if (i % group == 0) {
      joined.push_back(windows[i]);
      continue;
    }
    TrafficWindow& sum = joined.back();
    sum.length += windows[i].length;
    sum.traffic += windows[i].traffic;
    for (size_t tier = 0; tier < sum.tiers.size(); ++tier) {
      sum.tiers[tier].hit_tokens += windows[i].tiers[tier].hit_tokens;
      sum.tiers[tier].evicted_tokens += windows[i].tiers[tier].evicted_tokens;
    }
  }
  return joined;
}

}  // namespace replay
