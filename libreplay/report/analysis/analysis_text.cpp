#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/analysis/analysis_report.hpp"
#include "report/trace_report.hpp"
#include "schedule/selection.hpp"

namespace replay {
namespace {

/// Makes the sections of one analysis. One with nothing to say is empty.
struct AnalysisText {
  const Analysis& analysis;
  Palette palette;

  [[nodiscard]] std::string section(std::string_view title, std::string_view note,
                                    const Table& table) const {
    return fmt::format("{}{}\n{}", palette.paint(title, Colour::bold), note,
                       format_table(table, 1));
  }

  [[nodiscard]] std::string size(uint64_t tokens) const {
    const auto gigabytes = analysis.gigabytes(tokens);
    if (!gigabytes) return format_tokens(tokens);
    return fmt::format("{} ({} GB)", format_tokens(tokens), format_number(*gigabytes));
  }

  [[nodiscard]] std::string rate(uint64_t hits) const {
    return format_share(analysis.total.share(hits));
  }

  [[nodiscard]] std::string facts(const LoadedTrace& loaded) const {
    const WorkingSet& set = analysis.working_set;
    Table table{
        {"rows", describe_load(analysis.selected)},
        {"order", describe_order(analysis)},
        {"block size", describe_block_size(loaded)},
        {"ideal", fmt::format("{} of the prompt tokens could hit: {} of {}",
                              rate(analysis.total.ideal), format_count(analysis.total.ideal),
                              format_count(analysis.total.input_tokens))},
        {"working set", fmt::format("{} distinct, {} reused, at most {} awaiting reuse at one time",
                                    size(set.distinct), size(set.reused), size(set.peak_live))}};
    if (const auto& waits = analysis.reuse_wait_ms) {
      const auto wait = [&](int rank) { return format_duration(from_ms(waits->percentile(rank))); };
      table.push_back({"reuse after", fmt::format("{} at p50, {} at p90, {} at p99", wait(50),
                                                  wait(90), wait(99))});
    }
    std::vector<std::string> reaches;
    reaches.reserve(analysis.capacities.size());
    for (const auto& [percent, tokens] : analysis.capacities) {
      reaches.push_back(fmt::format("{} for {}%", size(tokens), percent));
    }
    if (!reaches.empty()) table.push_back({"LRU needs", join(reaches, ", ") + " of the ideal"});
    return palette.paint(loaded.identity.name, Colour::bold) + '\n' +
           wrapped(describe_answer(analysis)) + '\n' + format_table(table, 2);
  }

  [[nodiscard]] std::string tiers() const {
    if (analysis.tiers.empty()) return "";
    Table table{{"tier", "capacity", "hits", "hit rate", "evicted"}};
    for (const TierCounts& tier : analysis.tiers) {
      table.push_back({tier.name, size(tier.capacity_tokens), format_count(tier.hit_tokens),
                       rate(tier.hit_tokens), format_count(tier.evicted_tokens)});
    }
    table.push_back(
        {"total", "", format_count(analysis.total.hits), rate(analysis.total.hits), ""});
    const CacheOptions& cache = analysis.options.cache;
    for (const PolicyResult& other : analysis.policies) {
      if (other.policy == cache.policy) continue;
      table.front().push_back(fmt::format("under {}", name_of(other.policy)));
      uint64_t total = 0;
      for (size_t i = 0; i < other.tiers.size(); ++i) {
        table[i + 1].push_back(rate(other.tiers[i].hit_tokens));
        total += other.tiers[i].hit_tokens;
      }
      table.back().push_back(rate(total));
    }
    return section("Tiers",
                   fmt::format(", in tokens, under {}; {}", name_of(cache.policy),
                               cache.inclusive ? "inclusive: each gets a copy of every block"
                                               : "exclusive: what one evicts falls into the next"),
                   table);
  }

  [[nodiscard]] std::string kinds() const {
    if (analysis.kinds.empty()) return "";
    const bool modelled = !analysis.tiers.empty();
    Table table{{"kind", "rows", "prompt tokens", "ideal", modelled ? "hit rate" : ""}};
    for (const auto& [kind, traffic] : analysis.kinds) {
      table.push_back({printable(kind, 40), format_count(traffic.rows),
                       format_count(traffic.input_tokens),
                       format_share(traffic.share(traffic.ideal)),
                       modelled ? format_share(traffic.share(traffic.hits)) : ""});
    }
    return section("By kind", "", shortened(std::move(table)));
  }

  /// Leaves out the foot of the curve and every other point, but none where a lead is largest.
  [[nodiscard]] bool is_worth_a_line(const CurvePoint& point) const {
    const auto wins_here = [&](const PolicyResult& result) {
      return std::ranges::count(result.leads, point.capacity, &Lead::most_at) > 0;
    };
    if (&point == &analysis.curve.back() || std::ranges::any_of(analysis.policies, wins_here))
      return true;
    const std::string digits = std::to_string(point.capacity);
    return point.capacity * 2000 >= analysis.curve.back().capacity &&
           (digits.starts_with("10") || digits.starts_with('2') || digits.starts_with('5'));
  }

  [[nodiscard]] std::string curve() const {
    if (analysis.total.ideal == 0 || !analysis.policies.empty()) return "";
    Table table{{"capacity", "hit rate", "of ideal", ""}};
    for (const CurvePoint& point : analysis.curve) {
      if (!is_worth_a_line(point)) continue;
      const double share =
          static_cast<double>(point.hits) / static_cast<double>(analysis.total.ideal);
      table.push_back(
          {size(point.capacity), rate(point.hits), format_percent(share), bar(share, 30)});
    }
    return section("Capacity", ", in tokens, of one LRU tier", table);
  }

  [[nodiscard]] std::string leads(const PolicyResult& result) const {
    if (result.leads.empty())
      return fmt::format("  {} is within 0.1 points of lru at every capacity tried\n",
                         name_of(result.policy));
    std::string text;
    for (const Lead& lead : result.leads) {
      const Policy loser = lead.winner == Policy::lru ? result.policy : Policy::lru;
      text += fmt::format("  {} beats {} ", name_of(lead.winner), name_of(loser));
      text += lead.from == lead.to
                  ? fmt::format("at {}, by {:.2f} points\n", size(lead.from), 100 * lead.most)
                  : fmt::format("from {} to {}, by up to {:.2f} points at {}\n", size(lead.from),
                                size(lead.to), 100 * lead.most, size(lead.most_at));
    }
    return text;
  }

  [[nodiscard]] std::string policies() const {
    if (analysis.policies.empty()) return "";
    const bool pinned = analysis.options.cache.pin_tokens > 0;
    Table table{{"capacity"}};
    if (pinned) table.front().emplace_back(pin_tier_name);
    std::string winners;
    for (const PolicyResult& result : analysis.policies) {
      table.front().emplace_back(name_of(result.policy));
      if (result.policy == Policy::lru) continue;
      winners += leads(result);
    }
    for (size_t i = 0; i < analysis.curve.size(); ++i) {
      if (!is_worth_a_line(analysis.curve[i])) continue;
      auto& row = table.emplace_back(std::vector{size(analysis.curve[i].capacity)});
      if (pinned) row.push_back(rate(analysis.tiers.front().hit_tokens));
      for (const PolicyResult& result : analysis.policies) {
        row.push_back(
            fmt::format("{:.2f}%", 100 * analysis.total.share(result.curve[i].hits).value_or(0)));
      }
    }
    return section("Policies",
                   pinned ? ": the hit rate of one tier, on top of the pinned one's"
                          : ": the hit rate of one tier",
                   table) +
           winners;
  }

  [[nodiscard]] std::string prefill() const {
    if (!analysis.prefill) return "";
    Table table{{"rounds", "requests", "share", ""}};
    for (const auto& [most, requests] : analysis.prefill->requests) {
      const double share = static_cast<double>(requests) / static_cast<double>(analysis.total.rows);
      table.push_back(
          {most <= 2 ? std::to_string(most) : fmt::format("{} to {}", (most / 2) + 1, most),
           format_count(requests), format_percent(share), bar(share, 30)});
    }
    const Distribution& rounds = analysis.prefill->rounds;
    return section(
        "Prefill rounds",
        fmt::format(
            " of {} uncached tokens: {:.0f} at p50, {:.0f} at p90, {:.0f} at p99, {:.0f} at most",
            format_count(analysis.options.chunk_size.value_or(0)), rounds.percentile(50),
            rounds.percentile(90), rounds.percentile(99), rounds.max),
        table);
  }

  [[nodiscard]] std::string over_time() const {
    if (analysis.windows.size() < 2) return "";
    Table table{{"from", "req/s", "prompt tokens/s", "ideal"}};
    for (const TierCounts& tier : analysis.tiers) {
      table.front().push_back(tier.name + " hits");
      if (tier.name != pin_tier_name) table.front().emplace_back("evicted");
    }
    for (const TrafficWindow& window : coarse_windows(analysis.windows)) {
      const Traffic& traffic = window.traffic;
      const auto per_second = [&](uint64_t count) {
        return format_number(static_cast<double>(count) / to_seconds(window.length));
      };
      auto& row = table.emplace_back(std::vector{
          format_clock(window.start), per_second(traffic.rows), per_second(traffic.input_tokens),
          format_share(traffic.share(traffic.ideal))});
      for (const TierCounts& tier : window.tiers) {
        row.push_back(format_share(traffic.share(tier.hit_tokens)));
        if (tier.name != pin_tier_name) row.push_back(format_tokens(tier.evicted_tokens));
      }
    }
    return section("Over time", "", table);
  }
};

}  // namespace

std::string describe_order(const Analysis& analysis) {
  const Pacing& pacing = analysis.options.pacing;
  std::string text = pacing.rate ? "as the conversations arrive" : "by the timestamps";
  if (pacing.lanes) {
    text = fmt::format(
        "assumed: {} with their warm-up, in which every request takes its recorded time",
        count_of(pacing.slots(), "lane"));
  } else if (pacing.is_closed_loop()) {
    text = fmt::format(
        "assumed: a closed loop of {} (--concurrency), in which every request takes 1 s",
        count_of(pacing.concurrency.value_or(1), "conversation"));
  } else if (!analysis.order_is_certain) {
    text =
        fmt::format("assumed: {}, with each turn as early as an instant server would allow", text);
  }
  if (pacing.seed) text += fmt::format(", with --schedule-seed {}", *pacing.seed);
  return text;
}

std::string describe_capacity(const Analysis& analysis, uint64_t tokens) {
  const auto gigabytes = analysis.gigabytes(tokens);
  return fmt::format("{} tokens{}", format_tokens(tokens),
                     gigabytes ? fmt::format(" ({} GB)", format_number(*gigabytes)) : "");
}

std::string describe_answer(const Analysis& analysis) {
  const Traffic& total = analysis.total;
  if (!analysis.recommended)
    return "No prompt of this trace shares a prefix with an earlier one, so a cache cannot help.";
  std::string text = fmt::format(
      "An unlimited cache would serve {} of the prompt tokens. The recommended size is {}, which "
      "serves {}: at least nine tenths of that.",
      format_share(total.share(total.ideal)),
      describe_capacity(analysis, analysis.recommended->capacity),
      format_share(total.share(analysis.recommended->hits)));
  if (!analysis.tiers.empty()) {
    text += fmt::format(" Your tiers hold {} and serve {}.",
                        describe_capacity(analysis, analysis.reach_of(analysis.tiers.size() - 1)),
                        format_share(total.share(total.hits)));
  }
  return text + " Running requests need room on top of these sizes.";
}

std::string analysis_text(const LoadedTrace& loaded, const Analysis& analysis, Palette palette) {
  const AnalysisText text{analysis, palette};
  std::vector sections{text.facts(loaded), text.tiers(),   text.kinds(),    text.curve(),
                       text.policies(),    text.prefill(), text.over_time()};
  std::erase(sections, "");
  return join(sections, "\n");
}

}  // namespace replay
