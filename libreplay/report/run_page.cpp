#include "report/run_page.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/agent_report.hpp"
#include "report/answer.hpp"
#include "report/console.hpp"
#include "report/engine_report.hpp"
#include "report/simulation_report.hpp"
#include "results/causes/wording.hpp"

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
    text += fmt::format(" Checks that failed: {}.", join(failed, ", "));
  } else if (std::ranges::count(verdict.checks, CheckId::slo, &Check::id) > 0) {
    text += " The objectives were met.";
  } else if (!result.summary.causes.episodes.empty()) {
    text += " The measurement is sound, but some requests were slow.";
  }
  if (!verdict.warnings.empty())
    text +=
        fmt::format(" See the {} below.", verdict.warnings.size() == 1 ? "warning" : "warnings");
  return {verdict_tone(result.summary), verdict_word(result.run, verdict), text};
}

bool has_gpus(const Results& results) {
  return std::ranges::any_of(results,
                             [](const Result& result) { return result.run.info.gpus.has_value(); });
}

Tiles tiles_of(const Result& result, bool with_goodput, bool with_gpus) {
  const Figures& figures = result.summary.overall.figures;
  Tiles tiles;
  const auto add = [&](std::string label, std::optional<double> value, const char* unit) {
    tiles.push_back({std::move(label), format_known(value), value ? unit : ""});
  };
  add("Throughput", figures.scalar(total::request_rate), "req/s");
  if (with_goodput) add("Goodput", figures.scalar(total::goodput), "req/s");
  add("Output", figures.scalar(total::output_rate), "tok/s");
  if (with_gpus) add("Per GPU", figures.scalar(total::output_rate_per_gpu), "tok/s");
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

std::vector<GridRow> failed_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const Check& check : result.summary.verdict.checks) {
    // The objectives have a table of their own, and their remedy is the advice.
    if (check.passed || (check.id == CheckId::slo && result.summary.causes.tail_missed_objective))
      continue;
    rows.push_back(
        {check.name(), {"failed", Tone::bad}, fmt::format("{}: {}", check.detail, check.remedy)});
  }
  return rows;
}

void open_with_one_run(const Result& result, Section& section) {
  const auto& [label, run, summary, breakdown] = result;
  section.parts.emplace_back(banner_of(result));
  std::string answer = describe_performance(run, summary);
  const std::vector<const Episode*> episodes = main_episodes(summary.causes);
  if (!episodes.empty()) {
    answer += ' ' + describe_cause_of_tail(run, summary.causes, *episodes.front());
  } else if (!answer.empty() && summary.verdict.is_sound() && summary.causes.slow_ms > 0) {
    answer += " No stretch of the run was unusually slow.";
  }
  if (!answer.empty()) section.parts.emplace_back(Prose{std::string(trim(answer))});
  if (!episodes.empty()) {
    std::string advice = advice_for(run, *episodes.front());
    replace_all(advice, "`", "\"");
    section.parts.emplace_back(Prose{fmt::format("What to try: {}.", advice)});
  }
  if (!summary.verdict.is_valid() && !summary.errors.empty()) {
    const auto& [example, line, count, turn] = summary.errors.front();
    section.parts.emplace_back(
        Note{fmt::format("Most errors ({}) are {}: {}", format_count(count),
                         describe_cause(example), printable(example.message, 300)),
             Tone::bad});
  }
}

/// Names the runs with the most output and with the shortest tail, among the sound ones.
std::string describe_leaders(const Results& results) {
  const auto best_by = [&](const auto& figure_of, double sign) {
    std::pair<const Result*, double> best{nullptr, 0};
    for (const Result& result : results) {
      const std::optional<double> value = figure_of(result.summary.overall.figures);
      if (!value || !result.summary.verdict.is_sound()) continue;
      if (best.first == nullptr || sign * *value > sign * best.second) best = {&result, *value};
    }
    return best;
  };
  const auto [busiest, output] =
      best_by([](const Figures& figures) { return figures.scalar(total::output_rate); }, 1);
  const auto [quickest, ttft] =
      best_by([](const Figures& figures) { return figures.percentile(Metric::ttft, 99); }, -1);
  const auto valid = std::ranges::count_if(
      results, [](const Result& result) { return result.summary.verdict.is_valid(); });
  std::string text = fmt::format("{} of these {} runs {} valid.", valid, results.size(),
                                 valid == 1 ? "is" : "are");
  if (busiest == nullptr || quickest == nullptr) return text;
  const auto name_of_run = [](const Result* result) {
    return in_quotes(result->label) + (result->run.info.simulation ? " (simulated)" : "");
  };
  return text + fmt::format(
                    " {} had the most output, at {} tokens a second, and {} had the lowest TTFT "
                    "p99, at {}.",
                    name_of_run(busiest), format_number(output),
                    quickest == busiest ? "it" : name_of_run(quickest), format_ms(ttft));
}

Grid runs_grid(const Results& results) {
  const bool with_goodput = has_goodput(results);
  const bool with_gpus = has_gpus(results);
  Grid grid{.heading = {"Verdict"}};
  for (const Tile& tile : tiles_of(results.front(), with_goodput, with_gpus))
    grid.heading.push_back(tile.label);
  return grid_of_runs(results, grid, [&](const Result& result) {
    const Banner banner = banner_of(result);
    GridRow row{Cell(banner.word, banner.tone)};
    for (const Tile& tile : tiles_of(result, with_goodput, with_gpus))
      row.emplace_back(std::string(trim(tile.value + ' ' + tile.unit)));
    return std::vector<GridRow>{row};
  });
}

/// All that the reader must know before trusting the figures.
void add_caveats(const Results& results, Section& section) {
  section.add(grid_of_runs(results, {.text_columns = 3}, failed_rows));
  if (std::ranges::any_of(
          results, [](const Result& result) { return result.run.info.source == Source::stub; })) {
    section.parts.emplace_back(
        Note{"A dry run against the stub measures no model.", Tone::warning});
  }
  for (const Result& result : results) {
    const std::string label = results.size() > 1 ? result.label : "";
    for (const std::string& warning : result.summary.verdict.warnings)
      section.parts.emplace_back(
          Note{label.empty() ? capitalized(warning) : fmt::format("{}: {}", label, warning),
               Tone::warning});
    if (const auto& simulation = result.run.info.simulation)
      add_simulation_notes(section, *simulation, label);
  }
}

}  // namespace

bool has_goodput(const Results& results) {
  return std::ranges::any_of(results,
                             [](const Result& result) { return !result.summary.slos.empty(); });
}

bool has_cap_waits(const Results& results) {
  return std::ranges::any_of(results, [](const Result& result) {
    const auto waits =
        result.summary.overall.figures.distribution(naming(Metric::concurrency_wait));
    return waits && waits->max > 0;
  });
}

bool has_times(const Results& results) {
  return std::ranges::any_of(results,
                             [](const Result& result) { return result.run.info.has_times(); });
}

Section headline_section(const Results& results) {
  Section section;
  if (results.size() == 1) {
    open_with_one_run(results.front(), section);
  } else {
    section.parts.emplace_back(Prose{describe_leaders(results)});
    section.add(runs_grid(results));
  }
  section.add(objectives_grid(results));
  section.add(opening_charts(results));
  if (results.size() == 1) {
    const Tiles tiles = tiles_of(results.front(), has_goodput(results), has_gpus(results));
    section.parts.emplace_back(has_times(results) ? tiles : Tiles{tiles.back()});
  }
  add_caveats(results, section);
  return section;
}

void retitle_opening(Page& page, std::string title) {
  Section& opening = page.sections.front();
  opening.title = std::move(title);
  std::erase_if(opening.parts,
                [](const Part& part) { return std::holds_alternative<Prose>(part.content); });
}

Page run_page(const Results& results) {
  Page page{.sections = {headline_section(results), causes_section(results), load_section(results),
                         kinds_section(results), servers_section(results), cache_section(results),
                         agents_section(results), time_section(results), requests_section(results),
                         passed_section(results), setup_section(results), client_section(results)}};
  if (results.size() > 1) {
    std::vector<std::string> labels(results.size());
    std::ranges::transform(results, labels.begin(), &Result::label);
    page.title = count_of(results.size(), "run");
    page.subtitle = "Runs: " + printable(join(labels, ", "), 400);
    return page;
  }
  const Result& result = results.front();
  const RunInfo& info = result.run.info;
  page.title = info.load.trace.name.empty() ? "A replay"
                                            : fs::path(info.load.trace.name).filename().string();
  if (!info.load.body.model.empty()) page.title += " on " + printable(info.load.body.model, 100);
  if (!info.label.empty()) page.subtitle = std::exchange(page.title, info.label) + ". ";
  if (info.simulation) page.title = "SIMULATED: " + page.title;
  if (info.source != Source::stub && !info.simulation && !result.summary.engine.name.empty())
    page.subtitle += fmt::format("Served by {}. ", describe_engine(info, result.summary.engine));
  page.subtitle += describe_origin(result.run) + '.';
  return page;
}

}  // namespace replay
