#include <fmt/format.h>

#include "base/text.hpp"
#include "report/console.hpp"
#include "report/engine_report.hpp"
#include "report/run_page.hpp"
#include "report/trace_report.hpp"

namespace replay {
namespace {

/// In UTC, so that a report is the same wherever it is rebuilt.
std::string utc_time(Nanos unix_time) {
  const auto days = std::chrono::floor<std::chrono::days>(unix_time);
  const std::chrono::year_month_day date{std::chrono::sys_days(days)};
  return fmt::format("{}-{:02}-{:02} {:02}:{:02} UTC", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     (unix_time - days) / 1h, unix_time % 1h / 1min);
}

std::vector<GridRow> facts_of(const Result& result) {
  const RunInfo& info = result.run.info;
  const auto or_unknown = [](const std::string& text) { return text.empty() ? "n/a" : text; };
  std::vector<GridRow> rows{{"Trace", or_unknown(info.load.trace.name)},
                            {"Model", or_unknown(info.load.body.model)},
                            {"Engine", describe_engine(info, result.summary.engine)}};
  if (!result.run.is_from_other_tool()) {
    rows.insert(rows.begin() + 1, {{"sha256", describe_pin(info.load.trace)},
                                   {"Rows", describe_load(result.run.selected, info.load.pacing)}});
    const std::string server =
        info.simulation
            ? "SIMULATED: " + describe(info.simulation->deployment)
            : join(info.server.urls, ", ") + (info.source == Source::stub ? " (the stub)" : "");
    rows.insert(
        rows.end(),
        {{"Server", server}, {"Requests", describe_pacing(info)}, {"Seed", describe_seed(info)}});
  }
  if (const auto& slots = result.summary.delivery.slots)
    rows.push_back({"Concurrency", describe_slots(info, *slots)});
  if (info.gpus) rows.push_back({"GPUs", format_count(*info.gpus)});
  if (!info.load.shaped.changes.empty())
    rows.push_back({"Shaping", join(info.load.shaped.changes, "; ")});
  rows.push_back({"Made", describe_origin(result.run)});
  return rows;
}

std::vector<GridRow> setting_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const ShownSetting& setting : show_settings(result.summary.engine))
    rows.push_back({setting.is_main ? capitalized(setting.label) : setting.label,
                    setting_in_words(setting.key, setting.value)});
  return rows;
}

std::vector<GridRow> passed_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const Check& check : result.summary.verdict.checks) {
    if (!check.passed) continue;
    rows.push_back(
        {check.name(), check.observed ? Cell("passed", Tone::good) : Cell("n/a"), check.detail});
  }
  return rows;
}

}  // namespace

std::string describe_origin(const RunData& run) {
  if (run.info.simulation) return "Simulated by " + client_of(run);
  return fmt::format("Measured by {}, {}", client_of(run), utc_time(run.info.start));
}

Section passed_section(const Results& results) {
  Section section{.title = "Checks that passed", .folded = true};
  section.add(grid_of_runs(results, {.text_columns = 3}, passed_rows));
  return section;
}

Section setup_section(const Results& results) {
  Section section{.title = "What was run", .folded = true};
  section.add(grid_of_runs(results, {.text_columns = 2}, facts_of));
  for (const Result& result : results) {
    if (result.run.info.command.empty()) continue;
    section.parts.emplace_back(
        Note{fmt::format("To repeat {}{}:", results.size() > 1 ? result.label : "it",
                         result.run.info.simulation ? "" : " with a fresh seed")});
    section.parts.emplace_back(Code{result.run.info.command});
  }
  section.add(grid_of_runs(
      results, {.caption = "The engine's settings", .text_columns = 2, .collapsed = true},
      setting_rows));
  return section;
}

}  // namespace replay
