#include "report/run_page.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/agent_report.hpp"
#include "report/console.hpp"
#include "report/simulation_report.hpp"
#include "report/trace_report.hpp"

namespace replay {
namespace {

Banner banner_of(const Result& result) {
  const Verdict& verdict = result.summary.verdict;
  std::vector<std::string> failed;
  for (const Check& check : verdict.checks) {
    if (!check.passed) failed.push_back(check.name());
  }
  std::string text = describe_rows_and_time(result.run, result.summary.rows) + '.';
  if (const std::string rest = describe_never_due(result.summary.delivery); !rest.empty())
    text += ' ' + rest;
  if (const std::string miss = describe_miss(result.run, verdict); !miss.empty()) {
    text = miss + ' ' + text;
  } else if (!failed.empty()) {
    text += fmt::format(" Failed: {}.", join(failed, ", "));
  }
  if (!verdict.warnings.empty())
    text +=
        fmt::format(" See the {} below.", verdict.warnings.size() == 1 ? "warning" : "warnings");
  return {verdict_tone(verdict), verdict_word(result.run, verdict), text};
}

Tiles tiles_of(const Result& result, bool with_goodput) {
  const Figures& figures = result.summary.overall.figures;
  Tiles tiles;
  const auto add = [&](std::string label, std::optional<double> value, const char* unit) {
    tiles.push_back({std::move(label), format_known(value), value ? unit : ""});
  };
  add("Throughput", figures.scalar(total::request_rate), "req/s");
  if (with_goodput) add("Goodput", figures.scalar(total::goodput), "req/s");
  add("Output", figures.scalar(total::output_rate), "tok/s");
  add("Per GPU", figures.scalar(total::output_rate_per_gpu), "tok/s");
  add("Per user", figures.percentile(Metric::output_rate, 50), "tok/s");
  add("TTFT p50", figures.percentile(Metric::ttft, 50), "ms");
  add("TTFT p99", figures.percentile(Metric::ttft, 99), "ms");
  add("ITL p50", figures.percentile(Metric::itl, 50), "ms");
  const auto reported = result.summary.overall.cache.reported;
  tiles.push_back({"Cache hits",
                   format_share(reported ? reported : result.summary.server.whole.hits.overall),
                   ""});
  return tiles;
}

/// In UTC, so that a report is the same wherever it is rebuilt.
std::string utc_time(Nanos unix_time) {
  const auto days = std::chrono::floor<std::chrono::days>(unix_time);
  const std::chrono::year_month_day date{std::chrono::sys_days(days)};
  return fmt::format("{}-{:02}-{:02} {:02}:{:02} UTC", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     (unix_time - days) / 1h, unix_time % 1h / 1min);
}

/// "Measured by", and the tool and the time.
std::pair<std::string, std::string> origin_of(const RunData& run) {
  if (run.info.simulation) return {"Simulated by", client_of(run)};
  return {"Measured by", fmt::format("{}, {}", client_of(run), utc_time(run.info.start))};
}

std::vector<GridRow> facts_of(const Result& result) {
  const RunInfo& info = result.run.info;
  const auto or_unknown = [](const std::string& text) { return text.empty() ? "n/a" : text; };
  std::vector<GridRow> rows{{"Trace", or_unknown(info.load.trace.name)},
                            {"Model", or_unknown(info.load.body.model)}};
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
  const auto [made_by, tool] = origin_of(result.run);
  rows.push_back({made_by, tool});
  return rows;
}

std::vector<GridRow> verdict_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const Check& check : result.summary.verdict.checks) {
    if (check.passed) {
      rows.push_back(
          {check.name(), check.observed ? Cell("passed", Tone::good) : Cell("n/a"), check.detail});
    } else {
      rows.push_back(
          {check.name(), {"failed", Tone::bad}, fmt::format("{}: {}", check.detail, check.remedy)});
    }
  }
  return rows;
}

}  // namespace

bool has_goodput(const Results& results) {
  return std::ranges::any_of(results,
                             [](const Result& result) { return !result.summary.slos.empty(); });
}

bool has_times(const Results& results) {
  return std::ranges::any_of(results,
                             [](const Result& result) { return result.run.info.has_times(); });
}

std::vector<GridRow> first_rows(std::vector<GridRow> rows) {
  constexpr size_t most = 50;
  if (rows.size() <= most) return rows;
  GridRow rest(rows.front().size(), "");
  rest.front() = {fmt::format("and {} more", format_count(rows.size() - most)), Tone::faint};
  rows.resize(most);
  rows.push_back(rest);
  return rows;
}

Section headline_section(const Results& results) {
  const bool with_goodput = has_goodput(results);
  Section section;
  if (results.size() == 1) {
    Tiles tiles = tiles_of(results.front(), with_goodput);
    if (!has_times(results)) tiles = {tiles.back()};
    section.parts = {banner_of(results.front()), tiles};
    const Summary& summary = results.front().summary;
    if (!summary.verdict.is_valid() && !summary.errors.empty()) {
      const auto& [example, line, count, turn] = summary.errors.front();
      section.parts.emplace_back(
          Note{fmt::format("Most errors ({}) are {}: {}", format_count(count),
                           describe_cause(example), printable(example.message, 300)),
               Tone::bad});
    }
  } else {
    Grid grid{.heading = {"Verdict"}};
    for (const Tile& tile : tiles_of(results.front(), with_goodput))
      grid.heading.push_back(tile.label);
    section.add(grid_of_runs(results, grid, [&](const Result& result) {
      const Banner banner = banner_of(result);
      GridRow row{Cell(banner.word, banner.tone)};
      for (const Tile& tile : tiles_of(result, with_goodput))
        row.emplace_back(std::string(trim(tile.value + ' ' + tile.unit)));
      return std::vector<GridRow>{row};
    }));
  }
  if (std::ranges::any_of(
          results, [](const Result& result) { return result.run.info.source == Source::stub; })) {
    section.parts.emplace_back(
        Note{"A dry run against the stub measures no model.", Tone::warning});
  }
  for (const Result& result : results) {
    if (const auto& simulation = result.run.info.simulation)
      add_simulation_notes(section, *simulation, results.size() > 1 ? result.label : "");
  }
  return section;
}

Section verdict_section(const Results& results) {
  Section section{"Verdict"};
  section.add(grid_of_runs(results, {.text_columns = 3}, verdict_rows));
  for (const Result& result : results) {
    for (const std::string& warning : result.summary.verdict.warnings) {
      section.parts.emplace_back(
          Note{(results.size() > 1 ? result.label + ": " : "") + warning, Tone::warning});
    }
  }
  return section;
}

Section setup_section(const Results& results) {
  Section section{"What was run"};
  section.add(grid_of_runs(results, {.text_columns = 2}, facts_of));
  for (const Result& result : results) {
    if (result.run.info.command.empty()) continue;
    section.parts.emplace_back(
        Note{fmt::format("To repeat {}{}:", results.size() > 1 ? result.label : "it",
                         result.run.info.simulation ? "" : " with a fresh seed")});
    section.parts.emplace_back(Code{result.run.info.command});
  }
  return section;
}

Page run_page(const Results& results) {
  Page page{.sections = {headline_section(results), verdict_section(results),
                         setup_section(results), load_section(results), kinds_section(results),
                         cache_section(results), agents_section(results), time_section(results),
                         requests_section(results), client_section(results)}};
  if (results.size() > 1) {
    std::vector<std::string> labels(results.size());
    std::ranges::transform(results, labels.begin(), &Result::label);
    page.title = count_of(results.size(), "run");
    page.subtitle = "Runs: " + printable(join(labels, ", "), 400);
    return page;
  }
  const RunInfo& info = results.front().run.info;
  page.title = info.load.trace.name.empty() ? "A replay"
                                            : fs::path(info.load.trace.name).filename().string();
  if (!info.load.body.model.empty()) page.title += " on " + printable(info.load.body.model, 100);
  if (info.simulation) page.title = "SIMULATED: " + page.title;
  const auto [made_by, tool] = origin_of(results.front().run);
  page.subtitle = made_by + ' ' + tool;
  return page;
}

}  // namespace replay
