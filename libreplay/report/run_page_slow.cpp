#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/answer.hpp"
#include "report/console.hpp"
#include "report/run_page.hpp"
#include "results/causes/wording.hpp"

namespace replay {
namespace {

std::string place_in_trace(uint32_t line, const std::string& turn) {
  if (!turn.empty()) return turn;
  return line > 0 ? std::to_string(line) : "n/a";
}

std::vector<GridRow> episode_rows(const Result& result) {
  const Causes& causes = result.summary.causes;
  std::vector<GridRow> rows;
  rows.reserve(causes.episodes.size());
  for (const Episode& episode : causes.episodes) {
    rows.push_back(
        {capitalized(title_of(episode.cause)), describe_time_of(result.run, episode),
         fmt::format("{} ({})", format_count(episode.requests), format_percent(episode.share)),
         describe_evidence(result.run, causes, episode)});
  }
  return first_rows(std::move(rows), 10);
}

std::string describe_slowness(const Result& result) {
  const Causes& causes = result.summary.causes;
  if (causes.tail_missed_objective)
    return "The shares are of the requests that missed an objective.";
  return fmt::format(
      "A request counts as slow here if it waited over {} for {}. The shares are of all such "
      "requests.",
      format_ms(causes.slow_ms),
      result.run.info.load.body.stream ? "a token, or decoded far slower than usual" : "its reply");
}

std::vector<GridRow> error_rows(const Result& result) {
  std::vector<GridRow> rows;
  rows.reserve(result.summary.errors.size());
  for (const auto& [example, line, count, turn] : result.summary.errors) {
    rows.push_back({describe_cause(example), printable(example.message, 500),
                    place_in_trace(line, turn), format_count(count)});
  }
  return first_rows(std::move(rows));
}

std::string format_token_count(std::optional<double> tokens) {
  return tokens ? format_count(static_cast<uint64_t>(std::clamp(*tokens, 0.0, 1e18))) : "n/a";
}

std::vector<GridRow> slowest_rows(const Result& result, bool with_cap) {
  const RunData& run = result.run;
  std::vector<GridRow> rows;
  for (const auto& [record, own_prefill, behind_others, company] : result.breakdown.slowest) {
    const Metrics& metrics = record->metrics;
    auto cached = metrics[Metric::usage_cached];
    if (run.cache_reported && metrics[Metric::usage_prompt]) cached = cached.value_or(0);
    GridRow& row = rows.emplace_back(GridRow{
        place_in_trace(record->trace_line, record->turn_name()), record->kind,
        format_clock(record->start - run.info.start), format_known(metrics[Metric::ttft]),
        format_known(own_prefill), format_known(behind_others), format_count(company.in_flight),
        format_count(company.ahead), format_token_count(company.ahead_tokens),
        format_token_count(metrics[Metric::input_tokens]), format_token_count(cached),
        format_token_count(metrics[Metric::output_tokens]),
        format_known(metrics[Metric::latency])});
    if (with_cap) row.emplace(row.begin() + 3, format_known(metrics[Metric::concurrency_wait]));
  }
  return rows;
}

}  // namespace

Section causes_section(const Results& results) {
  Section section{"Why requests were slow"};
  section.add(grid_of_runs(results,
                           {.heading = {"Likely cause", "When", "Requests", "Evidence"},
                            .text_columns = 4,
                            .stacks = true},
                           episode_rows));
  if (section.parts.empty() || results.size() > 1) return section;
  section.parts.emplace_back(Note{describe_slowness(results.front())});
  return section;
}

Section requests_section(const Results& results) {
  Section section{"Errors and slowest requests"};
  section.add(grid_of_runs(
      results, {"Errors by cause", {"Cause", "First message", "Its trace line", "Requests"}, {}, 2},
      error_rows));
  if (section.parts.empty()) section.parts.emplace_back(Note{"No request ended in an error."});
  Grid slowest{"The longest waits for a first token, with times in ms",
               {"Trace line", "Kind", "Sent at", "TTFT", "Own prefill", "Behind others",
                "In flight", "Ahead", "Tokens ahead", "Input", "Cached", "Output", "Latency"},
               {},
               2,
               results.size() > 1};
  const bool with_cap = has_cap_waits(results);
  if (with_cap) slowest.heading.emplace(slowest.heading.begin() + 3, "Held back");
  const size_t parts = section.parts.size();
  section.add(grid_of_runs(results, slowest,
                           [&](const Result& result) { return slowest_rows(result, with_cap); }));
  if (section.parts.size() == parts || results.size() > 1) return section;
  section.parts.emplace_back(
      Note{"When a request was sent, its server had these others in flight. Those ahead had no "
           "first token yet, and the tokens ahead are their uncached prompt tokens. Own prefill is "
           "an estimate: the best time that this run saw for a prompt of that size."});
  return section;
}

}  // namespace replay
