// The sections on a run's requests: their load and latency, their errors, and why some were slow.

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/causes.hpp"
#include "report/run_page.hpp"
#include "report/run_sections.hpp"

namespace replay {
namespace {

constexpr std::array shown_ranks{50, 90, 99};

std::vector<GridRow> latency_rows(const Result& result) {
  const Summary& summary = result.summary;
  if (summary.rows.succeeded == 0) return {spread_row("No request succeeded", std::nullopt)};
  const Figures& figures = summary.leading().overall.figures;
  std::vector<GridRow> rows;
  const auto add = [&](const std::string& label, Metric metric) {
    rows.push_back(spread_row(label, shown_time(figures, metric)));
  };
  const bool waited_at_cap = figures.longest(Metric::concurrency_wait) > 0;
  const bool waited_for_turns = figures.longest(Metric::turn_wait) > 0;
  const bool was_sent_late = waited_at_cap || figures.percentile(Metric::lateness, 99) >= 10.0;
  // The times from the send and from the due time get rows only where they differ.
  const auto add_starts = [&](const std::string& label, Metric from_send, Metric from_due) {
    add(label, from_send);
    if (waited_for_turns) add(label + " from due", from_due);
    if (was_sent_late)
      rows.push_back(spread_row(label + " from send", figures.distribution(naming(from_send))));
  };
  if (result.run.info.load.body.stream) {
    add_starts("TTFT", Metric::ttft, Metric::ttft_from_due);
    const auto& split = summary.leading().ttft_split;
    if (split && !split->stages.empty()) {
      for (const Stage stage : ttft_stages) {
        rows.push_back(spread_row(fmt::format("TTFT: {}", title_of(stage)),
                                  split->stages[static_cast<size_t>(stage)]));
      }
    } else if (split) {
      rows.push_back(spread_row("TTFT: own prefill (estimated)", split->own_prefill));
      rows.push_back(spread_row("TTFT: behind others (estimated)", split->behind_others));
    }
    add(summary.estimated > 0 ? "ITL, per token (estimated)" : "ITL, per token", Metric::itl);
    rows.push_back(
        spread_row(summary.window.counted ? "Gap between chunks (whole run)" : "Gap between chunks",
                   summary.overall.figures.distribution(chunk_gaps)));
  }
  add_starts("Latency", Metric::latency, Metric::latency_from_due);
  if (waited_at_cap) add("Wait for --concurrency", Metric::concurrency_wait);
  if (waited_for_turns) add("Wait for the turn before", Metric::turn_wait);
  if (!result.run.info.simulation && !result.run.is_recording())
    add("Client's lateness", Metric::lateness);
  return rows;
}

std::string describe_rates(std::optional<double> requests, std::optional<double> input,
                           std::optional<double> output) {
  return fmt::format("{} req/s, {} input and {} output tokens/s", format_known(requests),
                     format_known(input), format_known(output));
}

std::string describe_rates(const Figures& figures) {
  return describe_rates(figures.scalar(total::request_rate), figures.scalar(total::input_rate),
                        figures.scalar(total::output_rate));
}

/// Where the window lies, and what the figures above it are of.
std::string describe_window(const RunData& run, const Summary& summary) {
  const auto& [span, reason, settling, counted] = summary.window;
  if (!span) return fmt::format("none, so the figures are of the whole run: {}", reason);
  std::string text = fmt::format("from {} to {}", format_duration(span->from - run.info.start),
                                 format_duration(span->to - run.info.start));
  text += counted ? fmt::format("; the figures leave out {} before and after it",
                                count_of(summary.rows_outside, "request"))
                  : ", with " + describe_rates(summary.steady.overall.figures);
  return summary.backlog.sustained == false ? text + "; not sustained, as " + summary.backlog.detail
                                            : text;
}

std::string describe_output_rates(const RunData& run, const Figures& figures) {
  const std::string per_user = format_known(figures.percentile(Metric::output_rate, 50));
  if (!run.info.gpus)
    return per_user + " tokens/s per user (the median); --gpus N adds the rate per GPU";
  return fmt::format("{} tokens/s per GPU, and {} per user (the median)",
                     format_known(figures.scalar(total::output_rate_per_gpu)), per_user);
}

std::vector<GridRow> load_rows(const Result& result) {
  const auto& [label, run, summary, breakdown] = result;
  const Figures& figures = summary.leading().overall.figures;
  std::vector<GridRow> rows;
  if (const auto& [requests, input, output] = breakdown.offered; requests)
    rows.push_back({"Offered", describe_rates(requests, input, output)});
  rows.push_back(
      {"Throughput", describe_rates(figures) + (summary.estimated > 0 ? " (estimated)" : "")});
  if (const auto share = summary.good_share()) {
    rows.push_back({"Goodput", fmt::format("{} req/s: {} of the requests met their objectives",
                                           format_known(figures.scalar(total::goodput)),
                                           format_percent(*share))});
  }
  if (const auto& slots = summary.delivery.slots) {
    rows.push_back(
        {"Concurrency", fmt::format("{:.1f} of {} at work, on average", slots->working(),
                                    count_of(run.info.total_concurrency(),
                                             run.info.load.pacing.lanes ? "lane" : "slot"))});
  }
  rows.push_back({"Output", describe_output_rates(run, figures)});
  if (const auto lead = run.info.aiperf.measurement_start)
    rows.push_back({"Measured", fmt::format("from {} on: {} of the {}", format_duration(*lead),
                                            format_count(run.measured_records().size()),
                                            count_of(run.records.size(), "request"))});
  rows.push_back({"Steady window", describe_window(run, summary)});
  if (summary.window.counted)
    rows.push_back({"Whole run", describe_rates(summary.overall.figures)});
  return rows;
}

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
    rows.push_back({describe_failure(example), format_count(count), place_in_trace(line, turn),
                    printable(example.message, 500)});
  }
  return first_rows(std::move(rows));
}

std::string format_token_count(std::optional<double> tokens) {
  return tokens ? format_count(static_cast<uint64_t>(std::clamp(*tokens, 0.0, 1e18))) : "n/a";
}

std::vector<GridRow> slowest_rows(const Result& result, bool with_cap) {
  const RunData& run = result.run;
  std::vector<GridRow> rows;
  for (const auto& [record, own_prefill, behind_others, backlog] : result.breakdown.slowest) {
    const Metrics& metrics = record->metrics;
    auto cached = metrics[Metric::usage_cached];
    if (run.cache_reported && metrics[Metric::usage_prompt]) cached = cached.value_or(0);
    GridRow& row = rows.emplace_back(GridRow{
        place_in_trace(record->trace_line, record->turn_name()), record->kind,
        format_clock(record->start - run.info.start), format_known(metrics[Metric::ttft]),
        format_known(own_prefill), format_known(behind_others), format_count(backlog.in_flight),
        format_count(backlog.ahead), format_token_count(backlog.ahead_tokens),
        format_token_count(metrics[Metric::input_tokens]), format_token_count(cached),
        format_token_count(metrics[Metric::output_tokens]),
        format_known(metrics[Metric::latency])});
    if (with_cap) row.emplace(row.begin() + 3, format_known(metrics[Metric::concurrency_wait]));
  }
  return rows;
}

}  // namespace

GridRow spread_row(std::string label, const std::optional<Distribution>& values) {
  GridRow row{Cell(std::move(label))};
  for (const int rank : shown_ranks)
    row.emplace_back(values ? format_number(values->percentile(rank)) : "n/a");
  row.emplace_back(values ? format_number(values->max) : "n/a");
  return row;
}

std::string describe_failure(const Failure& failure) {
  return fmt::format("{}{}", name_of(failure.cause),
                     failure.code ? fmt::format(" {}", *failure.code) : "");
}

Prose what_to_try(const RunData& run, const Episode& episode) {
  return {fmt::format("What to try: {}.", advice_for(run, episode))};
}

Section causes_section(const Results& results) {
  Section section{"Why requests were slow"};
  section.add(grid_of_runs(results,
                           {.heading = {"Likely cause", "When", "Requests", "Evidence"},
                            .text_columns = 4,
                            .stacks = true},
                           episode_rows));
  if (section.parts.empty() || results.size() > 1) return section;
  const auto& [label, run, summary, breakdown] = results.front();
  section.add(Note{describe_slowness(results.front())});
  // The grid is too wide for a terminal.
  for (const Episode* episode : main_episodes(summary.causes)) {
    section.add(Prose{capitalized(describe_cause(run, summary.causes, *episode))},
                Shown::in_terminal);
    section.add(what_to_try(run, *episode), Shown::in_terminal);
  }
  return section;
}

Section load_section(const Results& results) {
  Section section{.title = "Load and latency", .shown = shown_for_successes(results)};
  if (!any_run_has(results, total::request_rate)) return section;
  section.add(grid_of_runs(results, {.heading = spread_heading()}, latency_rows));
  section.add(grid_of_runs(results, {.text_columns = 2}, load_rows));
  section.add(
      Note{"TTFT and latency count from when a request could first be sent, so they include any "
           "wait for --concurrency. The offered load is what the trace asked for. The throughput "
           "counts only successes. For a closed loop or a rate the figures are those of the steady "
           "window, which leaves out the ramp, the opening burst and the drain."},
      Shown::in_files);
  return section;
}

Section requests_section(const Results& results) {
  Section section{"Errors and slowest requests"};
  section.add(grid_of_runs(results,
                           {.caption = "Errors by cause, with the first of each",
                            .heading = {"Cause", "Requests", "Trace line", "Message"},
                            .text_columns = 4,
                            .stacks = true},
                           error_rows),
              shown_for_one_run(results));
  if (section.parts.empty()) section.add(Note{"No request ended in an error."});
  Grid slowest{
      .caption = "The longest waits for a first token, with times in ms",
      .heading = {"Trace line", "Kind", "Sent at", "TTFT", "Own prefill", "Behind others",
                  "In flight", "Ahead", "Tokens ahead", "Input", "Cached", "Output", "Latency"},
      .text_columns = 2,
      .collapsed = results.size() > 1};
  const bool with_cap = has_cap_waits(results);
  if (with_cap) {
    slowest.heading[3] += " from send";
    slowest.heading.back() += " from send";
    slowest.heading.emplace(slowest.heading.begin() + 3, "Held back");
  }
  section.add(grid_of_runs(results, slowest,
                           [&](const Result& result) { return slowest_rows(result, with_cap); }));
  if (results.size() > 1 || results.front().breakdown.slowest.empty()) return section;
  section.add(
      Note{"When a request was sent, its server had these others in flight. Those ahead had no "
           "first token yet, and the tokens ahead are their uncached prompt tokens. Own prefill is "
           "an estimate: the best time that this run saw for a prompt of that size."});
  return section;
}

}  // namespace replay
