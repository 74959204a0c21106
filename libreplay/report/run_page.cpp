#include "report/run_page.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/causes.hpp"
#include "report/mix.hpp"
#include "report/run_sections.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

std::string describe_performance(const RunData& run, const Summary& summary) {
  const Figures& figures = summary.leading().overall.figures;
  const bool streamed = figures.has(naming(Metric::ttft));
  const auto times = shown_time(figures, streamed ? Metric::ttft : Metric::latency);
  const auto rate = figures.scalar(total::request_rate);
  if (!times || !rate) return "";
  const char* subject = run.info.source == Source::stub ? "stub" : "server";
  if (run.info.simulation) subject = "simulated deployment";
  const auto output = figures.scalar(total::output_rate);
  return fmt::format(
      "{} {} completed {} requests{} a second, with a median {} of {} and a p99 of {}.",
      summary.window.counted ? "In the steady window, the" : "The", subject, format_number(*rate),
      output ? fmt::format(" and {} output tokens", format_number(*output)) : "",
      streamed ? "TTFT" : "latency", format_ms(times->percentile(50)),
      format_ms(times->percentile(99)));
}

Banner banner_of(const Result& result) {
  const auto& [label, run, summary, breakdown] = result;
  const Verdict& verdict = summary.verdict;
  std::vector<std::string> failed;
  for (const Check& check : verdict.checks) {
    if (!check.passed) failed.emplace_back(check.name());
  }
  std::string text = describe_rows(summary.rows);
  if (const auto window = run.timed_window()) text += " in " + format_duration(window->length());
  text += '.';
  const auto objectives = std::ranges::find(verdict.checks, CheckId::slo, &Check::id);
  if (!verdict.is_sound()) {
    text += fmt::format(" Checks that failed: {}.", join(failed, ", "));
  } else if (!verdict.is_valid()) {
    text = fmt::format("{}.{}\n{}", objectives->detail,
                       run.info.simulation ? "" : " The measurement itself is sound.", text);
  } else if (objectives != verdict.checks.end()) {
    text += " The objectives were met.";
  } else if (!summary.causes.episodes.empty()) {
    text += " The measurement is sound, but some requests were slow.";
  }
  if (!verdict.warnings.empty())
    text +=
        fmt::format(" See the {} below.", verdict.warnings.size() == 1 ? "warning" : "warnings");
  if (const uint64_t rows = summary.delivery.never_due.value_or(0); rows > 0) {
    text +=
        fmt::format("\nLeft out of the verdict: {} that did not become due within the duration.",
                    count_of(rows, "row"));
  }
  if (const auto& [shards, skew] = run.info.merged; shards > 0) {
    text += fmt::format("\nMerged from {}, with a start skew of {}.", count_of(shards, "shard"),
                        skew ? format_duration(*skew) : "n/a");
  }
  return {verdict_tone(summary), verdict_word(run, verdict), text};
}

/// Each of `results` gets the same tiles.
Tiles tiles_of(const Result& result, const Results& results) {
  const Figures& figures = result.summary.leading().overall.figures;
  Tiles tiles;
  const auto add = [&](std::string label, std::optional<double> value, const char* unit) {
    tiles.push_back({std::move(label), format_known(value), value ? unit : ""});
  };
  if (any_run_has(results, total::request_rate)) {
    add("Throughput", figures.scalar(total::request_rate), "req/s");
    if (has_goodput(results)) add("Goodput", figures.scalar(total::goodput), "req/s");
    add("Output", figures.scalar(total::output_rate), "tok/s");
    if (any_run_has(results, total::output_rate_per_gpu))
      add("Per GPU", figures.scalar(total::output_rate_per_gpu), "tok/s");
    add("Per user", figures.percentile(Metric::output_rate, 50), "tok/s");
    add("TTFT p50", shown_percentile(figures, Metric::ttft, 50), "ms");
    add("TTFT p99", shown_percentile(figures, Metric::ttft, 99), "ms");
    add("ITL p50", figures.percentile(Metric::itl, 50), "ms");
  }
  const auto reported = result.summary.overall.cache.reported;
  tiles.push_back({"Cache hits",
                   format_share(reported ? reported : result.summary.server.whole.hits.overall),
                   ""});
  return tiles;
}

std::vector<GridRow> failed_rows(const Result& result, bool has_banner) {
  const Summary& summary = result.summary;
  std::vector<GridRow> rows;
  for (const Check& check : summary.verdict.checks) {
    if (check.passed) continue;
    // The page gives the advice with the cause, and a sound run's banner names the objective.
    const bool is_advised =
        has_banner && check.id == CheckId::slo && summary.causes.tail_missed_objective;
    if (is_advised && summary.verdict.is_sound()) continue;
    rows.push_back({{"FAIL", Tone::bad}, check.name(), check.detail});
    if (!is_advised) rows.push_back({"", "", remedy_for(result.run, summary, check)});
  }
  return rows;
}

std::vector<GridRow> passed_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const Check& check : result.summary.verdict.checks) {
    if (check.passed)
      rows.push_back(
          {check.observed ? Cell("ok", Tone::good) : Cell("n/a"), check.name(), check.detail});
  }
  return rows;
}

std::vector<GridRow> slo_rows(const Result& result) {
  std::vector<GridRow> rows;
  for (const SloResult& found : result.summary.slos) {
    Cell observed(found.slo.rank ? "n/a" : "");
    if (found.observed)
      observed = {format_time(found.observed), found.holds() ? Tone::good : Tone::bad};
    rows.push_back(
        {found.slo.subject(), found.slo.bound(), observed, format_share(found.share_met())});
  }
  return rows;
}

void open_with_one_run(const Result& result, Section& section) {
  const auto& [label, run, summary, breakdown] = result;
  section.add(banner_of(result), Shown::everywhere);
  section.add(Prose{describe_interference(summary.interference.pairs)}, Shown::everywhere);
  std::string answer = describe_performance(run, summary);
  const std::vector<Episode>& episodes = summary.causes.episodes;
  if (!episodes.empty()) {
    answer += ' ' + capitalized(describe_cause(run, summary.causes, episodes.front()));
  } else if (!answer.empty() && summary.verdict.is_sound() && summary.causes.slow_ms > 0) {
    answer += " No stretch of the run was unusually slow.";
  }
  section.add(Prose{std::string(trim(answer))});
  if (!episodes.empty()) section.add(what_to_try(run, episodes.front()));
  if (!summary.verdict.is_valid() && !summary.errors.empty()) {
    const auto& [example, line, count, turn] = summary.errors.front();
    section.add(Note{fmt::format("Most errors ({}) are {}: {}", format_count(count),
                                 describe_failure(example), printable(example.message, 300)),
                     Tone::bad});
  }
}

/// Names the runs with the most output and with the shortest tail, among the valid ones.
std::string describe_leaders(const Results& results) {
  const auto best_by = [&](const auto& figure_of, double sign) {
    std::pair<const Result*, double> best{nullptr, 0};
    for (const Result& result : results) {
      const std::optional<double> value = figure_of(result.summary.leading().overall.figures);
      if (!value || !result.summary.verdict.is_valid()) continue;
      if (best.first == nullptr || sign * *value > sign * best.second) best = {&result, *value};
    }
    return best;
  };
  const auto [busiest, output] =
      best_by([](const Figures& figures) { return figures.scalar(total::output_rate); }, 1);
  const auto [quickest, ttft] = best_by(
      [](const Figures& figures) { return shown_percentile(figures, Metric::ttft, 99); }, -1);
  std::string text = describe_verdicts(results);
  const auto valid = std::ranges::count_if(
      results, [](const Result& result) { return result.summary.verdict.is_valid(); });
  if (busiest == nullptr || quickest == nullptr || valid < 2) return text;
  const auto name_of_run = [](const Result* result) {
    return in_quotes(result->label) + (result->run.info.simulation ? " (simulated)" : "");
  };
  return text + fmt::format(
                    " {}{} had the most output, at {} tokens a second, and {} had the lowest TTFT "
                    "p99, at {}.",
                    valid < std::ssize(results) ? "Of those, " : "", name_of_run(busiest),
                    format_number(output), quickest == busiest ? "it" : name_of_run(quickest),
                    format_ms(ttft));
}

Grid runs_grid(const Results& results) {
  Grid grid{.heading = {"Verdict"}};
  for (const Tile& tile : tiles_of(results.front(), results)) grid.heading.push_back(tile.label);
  return grid_of_runs(results, grid, [&](const Result& result) {
    GridRow row{
        Cell(verdict_word(result.run, result.summary.verdict), verdict_tone(result.summary))};
    for (const Tile& tile : tiles_of(result, results))
      row.emplace_back(std::string(trim(tile.value + ' ' + tile.unit)));
    return std::vector<GridRow>{row};
  });
}

/// All that the reader must know before trusting the figures.
void add_caveats(const Results& results, Section& section) {
  const bool is_one = results.size() == 1;
  if (std::ranges::any_of(
          results, [](const Result& result) { return result.run.info.source == Source::stub; }))
    section.add(dry_run_note(), Shown::everywhere);
  for (const Result& result : results) {
    if (const auto& simulation = result.run.info.simulation)
      add_simulation_notes(section, *simulation, is_one ? "" : result.label);
  }
  section.add(grid_of_runs(results, {.text_columns = 3},
                           [&](const Result& result) { return failed_rows(result, is_one); }),
              Shown::everywhere);
  for (const Result& result : results) {
    for (const std::string& warning : result.summary.verdict.warnings)
      section.add(Warning{is_one ? warning : result.label + ": " + warning}, Shown::everywhere);
  }
}

Section opening_section(const Results& results) {
  Section section;
  if (results.size() == 1) {
    open_with_one_run(results.front(), section);
  } else {
    section.add(Prose{describe_leaders(results)}, Shown::everywhere);
    section.add(runs_grid(results), Shown::everywhere);
  }
  section.add(grid_of_runs(
      results, {.heading = {"Objective", "Limit", "Observed", "Within it"}, .text_columns = 2},
      slo_rows));
  section.add(opening_charts(results));
  if (results.size() == 1) section.add(tiles_of(results.front(), results));
  add_caveats(results, section);
  return section;
}

Section passed_section(const Results& results) {
  Section section{
      .title = "Checks that passed", .folded = true, .shown = shown_for_one_run(results)};
  if (results.front().run.is_recording()) section.shown = Shown::in_files;  // Few apply to it.
  section.add(grid_of_runs(results, {.text_columns = 3}, passed_rows));
  return section;
}

/// In UTC, so that a report is the same wherever it is rebuilt.
std::string utc_time(Nanos unix_time) {
  const auto days = std::chrono::floor<std::chrono::days>(unix_time);
  const std::chrono::year_month_day date{std::chrono::sys_days(days)};
  return fmt::format("{}-{:02}-{:02} {:02}:{:02} UTC", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     (unix_time - days) / 1h, unix_time % 1h / 1min);
}

/// "Measured by replay 0.2.0, 2027-01-15 08:00 UTC".
std::string describe_origin(const RunData& run) {
  if (run.info.simulation) return "Simulated by " + client_of(run);
  return fmt::format("{} by {}, {}", run.is_recording() ? "Recorded" : "Measured", client_of(run),
                     utc_time(run.info.start));
}

std::vector<GridRow> facts_of(const Result& result) {
  const RunInfo& info = result.run.info;
  const auto or_unknown = [](const std::string& text) { return text.empty() ? "n/a" : text; };
  std::vector<GridRow> rows{{"Trace", or_unknown(info.load.trace.name)},
                            {"Model", or_unknown(info.load.body.model)},
                            {"Engine", describe_engine(info, result.summary.engine)}};
  if (result.run.is_recording()) rows.push_back({"Server", join(info.server.urls, ", ")});
  if (result.run.is_replay()) {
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
  for (const KindTreatment& treatment : info.kinds)
    rows.push_back({"For " + treatment.kind, describe_treatment(treatment)});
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

Section setup_section(const Results& results) {
  Section section{.title = "What was run", .folded = true};
  section.add(grid_of_runs(results, {.text_columns = 2}, facts_of));
  for (const Result& result : results) {
    if (result.run.info.command.empty()) continue;
    section.add(Note{fmt::format("To repeat {}{}:", results.size() > 1 ? result.label : "it",
                                 result.run.info.simulation ? "" : " with a fresh seed")});
    section.add(Code{result.run.info.command});
  }
  section.add(grid_of_runs(
      results, {.caption = "The engine's settings", .text_columns = 2, .collapsed = true},
      setting_rows));
  return section;
}

Section client_section(const Results& results) {
  Section section{.title = "How exact the client was", .folded = true};
  section.add(grid_of_runs(results, {.heading = spread_heading()}, [](const Result& result) {
    std::vector<GridRow> rows;
    if (!result.summary.client || result.run.info.simulation) return rows;
    const Figures& figures = result.summary.overall.figures;
    rows.push_back(spread_row("Client's lateness", figures.distribution(naming(Metric::lateness))));
    rows.push_back(spread_row("First token waited to be read",
                              figures.distribution(naming(Metric::read_delay))));
    return rows;
  }));
  for (const Result& result : results) {
    if (result.run.info.simulation || result.run.is_recording()) continue;
    std::string text = "Another tool's records do not say how exact it was.";
    if (const auto& client = result.summary.client) {
      text = fmt::format(
          "Requests resent: {}. With estimated token counts: {}. Whose first token shared a read "
          "with later ones: {}.",
          format_count(client->resent), format_count(result.summary.estimated),
          format_count(client->shared_first_reads));
    }
    section.add(Note{(results.size() > 1 ? result.label + ": " : "") + text});
  }
  return section;
}

}  // namespace

std::string verdict_word(const RunData& run, const Verdict& verdict) {
  if (verdict.is_valid() && run.info.simulation) return "SIMULATED";
  if (verdict.is_valid() && run.is_recording()) return "RECORDED";
  if (verdict.is_valid()) return run.is_from_other_tool() ? "NO CHECK FAILED" : "VALID";
  const std::string prefix = run.info.simulation ? "SIMULATED: " : "";
  if (verdict.is_sound()) return prefix + "OBJECTIVE MISSED";
  return prefix + (verdict.partial ? "INVALID (partial)" : "INVALID");
}

Tone verdict_tone(const Summary& summary) {
  const Verdict& verdict = summary.verdict;
  const bool has_objective = std::ranges::count(verdict.checks, CheckId::slo, &Check::id) > 0;
  if (verdict.is_valid() && (has_objective || summary.causes.episodes.empty())) return Tone::good;
  return verdict.is_sound() ? Tone::warning : Tone::bad;
}

std::string describe_verdicts(const Results& results) {
  size_t sound = 0;
  bool has_objectives = false;
  std::vector<std::string> meeting;
  for (const Result& result : results) {
    const Verdict& verdict = result.summary.verdict;
    const bool is_judged = std::ranges::count(verdict.checks, CheckId::slo, &Check::id) > 0;
    sound += verdict.is_sound() ? 1U : 0U;
    has_objectives |= is_judged;
    if (is_judged && verdict.is_valid()) meeting.push_back(in_quotes(result.label));
  }
  std::string text = sound == results.size()
                         ? fmt::format("All {} runs are sound.", sound)
                         : fmt::format("{} of these {} runs {} sound.", sound, results.size(),
                                       sound == 1 ? "is" : "are");
  if (!has_objectives) return text;
  if (meeting.empty()) return text + " None meets the objectives.";
  if (meeting.size() == results.size()) return text + " All meet the objectives.";
  return fmt::format("{} {} meet{} the objectives.", text, join_with_and(meeting),
                     meeting.size() == 1 ? "s" : "");
}

std::string describe_rows(const RowCounts& rows) {
  std::vector<std::string> parts{fmt::format("{} of {} succeeded", format_count(rows.succeeded),
                                             count_of(rows.selected, "row"))};
  const auto add = [&](uint64_t count, std::string_view what) {
    if (count > 0) parts.push_back(fmt::format("{} {}", format_count(count), what));
  };
  add(rows.failed, "failed");
  add(rows.cancelled, "cancelled");
  add(rows.unsent, "unsent");
  add(rows.unknown, "unknown");
  return join(parts, ", ");
}

Metric from_ready(Metric metric) {
  if (metric == Metric::ttft) return Metric::ttft_from_ready;
  return metric == Metric::latency ? Metric::latency_from_ready : metric;
}

std::optional<Distribution> shown_time(const Figures& figures, Metric metric) {
  const Naming& preferred = naming(from_ready(metric));
  return figures.distribution(figures.has(preferred) ? preferred : naming(metric));
}

std::optional<double> shown_percentile(const Figures& figures, Metric metric, int rank) {
  const auto times = shown_time(figures, metric);
  return times ? std::optional(times->percentile(rank)) : std::nullopt;
}

void retitle_opening(Page& page, std::string title) {
  Section& opening = page.sections.front();
  opening.title = std::move(title);
  std::erase_if(opening.parts,
                [](const Part& part) { return std::holds_alternative<Prose>(part.content); });
}

Page run_page(const Results& results) {
  Page page{.sections = {opening_section(results), causes_section(results), load_section(results),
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
  if (result.run.is_recording()) page.title = "A recording";
  if (!info.load.body.model.empty()) page.title += " on " + printable(info.load.body.model, 100);
  if (!info.label.empty()) page.subtitle = std::exchange(page.title, info.label) + ". ";
  if (info.simulation) page.title = "SIMULATED: " + page.title;
  if (info.source != Source::stub && !info.simulation && !result.summary.engine.name.empty())
    page.subtitle += fmt::format("Served by {}. ", describe_engine(info, result.summary.engine));
  page.subtitle += describe_origin(result.run) + '.';
  return page;
}

std::string format_time(std::optional<double> ms) {
  if (!ms) return "n/a";
  return std::isinf(*ms) ? "no reply" : format_number(*ms) + " ms";
}

}  // namespace replay
