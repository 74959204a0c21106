#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>

#include "base/text.hpp"
#include "experiment/compare/differences.hpp"
#include "report/causes.hpp"
#include "report/comparison/comparison_report.hpp"
#include "report/run_page.hpp"
#include "report/setup.hpp"

namespace replay {
namespace {

using Finding = Change::Finding;

/// "+12.5%" or, for a share, "+1.2 pt".
std::string signed_change(bool is_share, double change) {
  if (std::isinf(change)) return "+∞";
  const double rounded = std::round(change * 1000) / 10;
  std::string number = rounded == 0 ? "0" : fmt::format("{:+.1f}", rounded);
  if (rounded >= 100) number = '+' + format_number(rounded);
  return number + (is_share ? " pt" : "%");
}

/// "TTFT (p50 +35%)" for each metric with this finding, at the lowest percentile that has it.
std::vector<std::string> metrics_with(const GroupChanges& group, Finding finding) {
  constexpr std::array names{"TTFT",   "ITL",        "latency", "cache hits",
                             "errors", "throughput", "goodput"};
  std::vector<std::string> found;
  std::optional<Measure::What> last;
  for (const Change& change : group.changes) {
    const Measure& measure = change.measure;
    if (change.finding() != finding || std::exchange(last, measure.what) == measure.what) continue;
    const std::string label = measure.label();
    found.push_back(fmt::format("{} ({}{})", names.at(static_cast<size_t>(measure.what)),
                                !measure.is_time() ? "" : label.substr(label.rfind(' ') + 1) + ' ',
                                signed_change(measure.is_share(), change.change.value_or(0))));
  }
  return found;
}

std::string listed(const std::vector<std::string>& parts) {
  return parts.size() == 2 ? join(parts, " and ") : join_with_and(parts);
}

Banner model_error_of(const Results& results, const GroupChanges& group) {
  std::vector<std::string> errors;
  for (const Change& change : group.changes) {
    const auto error = model_error(change, results[0].run.info.simulation.has_value());
    if (!error || !std::isfinite(*error) || change.measure.what == Measure::What::e2e ||
        change.measure.what == Measure::What::errors)
      continue;
    errors.push_back(fmt::format("{} {}", change.measure.label(),
                                 signed_change(change.measure.is_share(), *error)));
  }
  return {Tone::plain, "MODEL ERROR",
          errors.empty() ? "the two runs have no figure in common"
                         : "simulated against measured: " + join(errors, ", ")};
}

Banner ranking_of(const Comparison& comparison, const GroupChanges& group) {
  std::vector<std::string> worse = metrics_with(group, Finding::regression);
  std::vector<std::string> better = metrics_with(group, Finding::improvement);
  if (group.gains_objective && better.empty()) better.emplace_back("an objective");
  if (group.loses_objective && worse.empty()) worse.emplace_back("an objective");
  for (const GroupChanges& kind : comparison.kinds) {
    if (group.kind || !group.gains_objective || !worse.empty()) break;
    for (const std::string& metric : metrics_with(kind, Finding::regression))
      worse.push_back(fmt::format("{}'s {}", kind.kind.value_or(""), metric));
  }
  const bool is_gated =
      std::ranges::count(group.changes, Measure{Measure::What::throughput}, &Change::measure) > 0;
  if (const auto output = comparison.change_in_output(); output && !group.kind && !is_gated) {
    (*output > 0 ? better : worse)
        .push_back(fmt::format("throughput ({})", signed_change(false, *output)));
  }
  if (comparison.is_trade_off(group)) {
    return {Tone::warning, "TRADE-OFF",
            fmt::format("B is better in {}, but worse in {}.", listed(better), listed(worse))};
  }
  if (group.finding() == Finding::improvement)
    return {Tone::good, "IMPROVEMENT", fmt::format("B is better in {}.", listed(better))};
  if (group.finding() == Finding::inconclusive) {
    const Change& doubt = *std::ranges::find_if(group.changes, &Change::may_be_much_worse);
    return {Tone::warning, "INCONCLUSIVE",
            fmt::format("B is better in {}, but {} may be much worse ({}). Longer runs would tell.",
                        listed(better), doubt.measure.label(),
                        signed_change(false, doubt.change.value_or(0)))};
  }
  return {Tone::bad, "REGRESSION",
          fmt::format("B is worse in {}{}.", listed(worse),
                      better.empty() ? "" : ", though better in " + listed(better))};
}

Banner finding_of(const Comparison& comparison, const GroupChanges& group) {
  if (comparison.not_ranked) return {Tone::warning, "NOT RANKED", *comparison.not_ranked};
  if (group.gains_objective || !metrics_with(group, Finding::improvement).empty())
    return ranking_of(comparison, group);
  const std::string open = listed(metrics_with(group, Finding::inconclusive));
  switch (group.finding()) {
    case Finding::regression:
    case Finding::improvement: return ranking_of(comparison, group);
    case Finding::unknown:
      return {Tone::warning, "UNKNOWN", "Too few rows succeeded in both runs to compare them."};
    case Finding::inconclusive:
      return {Tone::warning, "INCONCLUSIVE",
              "The noise could hide a large change in " + open + ". Longer runs would tell."};
    case Finding::unchanged: break;
  }
  return {Tone::plain, "UNCHANGED",
          "No latency changed by more than the noise, or by more than 2%." +
              (open.empty() ? "" : " The runs are too short to tell for " + open + '.')};
}

std::string describe_differences(const std::vector<SettingPair>& settings) {
  std::vector<const SettingPair*> differing;
  for (const SettingPair& pair : settings) {
    if (pair.differs()) differing.push_back(&pair);
  }
  if (differing.empty()) return "";
  // The engine's own names often say again what a main setting has said.
  std::vector<std::string> parts;
  for (const SettingPair* pair : differing) {
    if (parts.size() == 3 || pair->is_main != differing.front()->is_main) break;
    parts.push_back(fmt::format("{}{} ({} in A, {} in B)",
                                pair->is_main && !pair->label.ends_with('s') ? "the " : "",
                                pair->label, pair->in_words(pair->a), pair->in_words(pair->b)));
  }
  return fmt::format("The deployments differ in {}.", listed(parts));
}

/// "A misses TTFT p90", "B meets the objectives", or "" for a side that has none.
std::string describe_objectives(const Comparison& comparison, std::string_view side,
                                ObjectivePair::Outcome ObjectivePair::* of_side) {
  std::vector<std::string> missed;
  bool has_any = false;
  for (const ObjectivePair& pair : comparison.objectives) {
    const auto& [runs, met, observed] = pair.*of_side;
    has_any |= runs > 0;
    if (met < runs)
      missed.push_back(pair.slo.subject() +
                       (met > 0 ? fmt::format(" in {} of {} runs", runs - met, runs) : ""));
  }
  if (!has_any) return "";
  return missed.empty() ? fmt::format("{} meets the objectives. ", side)
                        : fmt::format("{} misses the objective for {}. ", side, listed(missed));
}

Grid objectives_grid(const Comparison& comparison) {
  const auto cell = [](const ObjectivePair::Outcome& outcome) -> Cell {
    if (outcome.runs == 0) return "n/a";
    const bool is_met = outcome.met == outcome.runs;
    return {fmt::format("{}: {}", is_met ? "met" : "missed", format_time(outcome.observed)),
            is_met ? Tone::good : Tone::bad};
  };
  Grid grid{.heading = {"Objective", "Limit", "A", "B"}, .text_columns = 4};
  for (const auto& [slo, a, b] : comparison.objectives)
    grid.rows.push_back({slo.subject(), slo.bound(), cell(a), cell(b)});
  return grid;
}

/// For all rows, or for those of one kind.
Banner outcome_of(const Results& results, const Comparison& comparison, const GroupChanges& group) {
  if (comparison.is_model_error && !comparison.not_ranked) return model_error_of(results, group);
  Banner banner = finding_of(comparison, group);
  if (!group.kind && !comparison.not_ranked) {
    banner.text = describe_objectives(comparison, "A", &ObjectivePair::a) +
                  describe_objectives(comparison, "B", &ObjectivePair::b) + banner.text;
  }
  if (!group.kind && (results[0].run.info.simulation || results[1].run.info.simulation))
    banner.word = "SIMULATED: " + banner.word;
  return banner;
}

/// What differed in the deployments, and why either run had slow requests.
std::string describe_reasons(const Results& results, const Comparison& comparison,
                             const std::vector<SettingPair>& settings) {
  std::string text = describe_differences(settings);
  for (const Result& result : results) {
    const Causes& causes = result.summary.causes;
    if (causes.episodes.empty() || causes.episodes.front().cause == SlowCause::unexplained)
      continue;
    text += fmt::format(" In {}{}, {}", comparison.repeats ? "the first run of " : "",
                        &result == &results[0] ? "A" : "B",
                        describe_cause(result.run, causes, causes.episodes.front()));
  }
  return std::string(trim(text));
}

Tone tone_of(Finding finding) {
  if (finding == Finding::regression) return Tone::bad;
  if (finding == Finding::inconclusive) return Tone::warning;
  return finding == Finding::improvement ? Tone::good : Tone::faint;
}

bool is_clear(Finding finding) {
  return finding == Finding::regression || finding == Finding::improvement;
}

GridRow change_row(const Comparison& comparison, const Change& change) {
  const Measure& measure = change.measure;
  const auto value = [&](std::optional<double> known) {
    if (measure.is_rate()) return format_known(known);
    return measure.is_share() ? format_share(known) : format_time(known);
  };
  const auto& interval = change.interval;
  std::string finding(name_of(change.finding()));
  Tone tone = tone_of(change.finding());
  if (comparison.is_model_error && is_clear(change.finding())) {
    finding = "differs";
    tone = Tone::warning;
  }
  if (!interval) finding = comparison.not_ranked ? "not ranked" : "too few rows";
  return {measure.label(),
          value(change.a),
          value(change.b),
          change.change ? signed_change(measure.is_share(), *change.change) : "n/a",
          interval ? fmt::format("{} to {}", signed_change(measure.is_share(), interval->low),
                                 signed_change(measure.is_share(), interval->high))
                   : "n/a",
          {change.change ? finding : "n/a", tone}};
}

/// With as many cells as a row of changes.
GridRow effect_row(const FigurePair& effect) {
  const auto value = [&](std::optional<double> known) {
    if (!known || effect.unit == FigurePair::Unit::share) return format_share(known);
    if (effect.unit == FigurePair::Unit::count && *known < 100) return format_plain(*known, 3);
    return format_number(*known) + (effect.unit == FigurePair::Unit::ms ? " ms" : "");
  };
  const auto change = effect.change();
  std::string shown =
      change ? signed_change(effect.unit == FigurePair::Unit::share, *change) : "n/a";
  if (!change && effect.a && effect.b) shown = "from 0";
  return {std::string(effect.label), value(effect.a), value(effect.b), shown, "", ""};
}

/// The main settings, and the others that differ.
Grid settings_grid(const std::vector<SettingPair>& settings) {
  Grid grid{.caption = "What was tested", .heading = {"Setting", "A", "B"}, .text_columns = 3};
  std::vector<GridRow> others;
  for (const SettingPair& pair : settings) {
    if (!pair.is_main && !pair.differs()) continue;
    const Tone tone = pair.differs() ? Tone::warning : Tone::plain;
    (pair.is_main ? grid.rows : others)
        .push_back({pair.is_main ? capitalized(pair.label) : pair.label,
                    {pair.in_words(pair.a), tone},
                    {pair.in_words(pair.b), tone}});
  }
  std::ranges::move(first_rows(std::move(others)), std::back_inserter(grid.rows));
  return grid;
}

std::string describe_basis(const Comparison& comparison) {
  if (!comparison.repeats) return count_of(comparison.overall.pairs, "row") + " succeeded in both";
  return fmt::format(
      "{} of A and {} of B: each figure is their mean, and its interval is across runs",
      comparison.repeats->first, comparison.repeats->second);
}

std::vector<GridRow> gate_rows(const Comparison& comparison) {
  std::vector<GridRow> rows;
  for (const GateResult& result : comparison.gates) {
    const Gate& gate = result.gate;
    Cell outcome("cannot tell", Tone::warning);
    if (result.passed)
      outcome = *result.passed ? Cell("passed", Tone::good) : Cell("failed", Tone::bad);
    rows.push_back(
        {outcome, fmt::format("{} changed by {}, and may worsen by {}{}{}", gate.label(),
                              change_row(comparison, result.change)[3].text,
                              format_plain(gate.limit * 100), gate.measure.is_share() ? " pt" : "%",
                              result.reason.empty() ? "" : ": " + result.reason)});
  }
  return rows;
}

Grid change_grid(const Comparison& comparison, const GroupChanges& group) {
  // On a logarithmic scale, so that half the time is as far from the middle as twice the time.
  const auto place = [](double change) { return std::log1p(std::clamp(change, -0.99, 1e4)); };
  double reach = 5 * negligible_change;
  for (const Change& change : group.changes) {
    if (change.interval) reach = std::max(reach, 1.5 * std::abs(place(change.change.value_or(0))));
  }
  Grid grid{.caption = "What followed",
            .heading = {"Metric", "A", "B", "Change", "", "99% interval", "Finding"}};
  for (const Change& change : group.changes) {
    GridRow& row = grid.rows.emplace_back(change_row(comparison, change));
    Cell drawing("", row.back().tone);
    if (const auto& interval = change.interval) {
      drawing.whisker = {place(interval->low) / reach, place(change.change.value_or(0)) / reach,
                         place(interval->high) / reach, negligible_change / reach};
    }
    row.insert(row.begin() + 4, drawing);
  }
  if (group.kind) return grid;
  for (const FigurePair& effect : comparison.effects)
    grid.rows.emplace_back(effect_row(effect)).emplace_back("");
  return grid;
}

Grid findings_by_kind(const Results& results, const Comparison& comparison) {
  std::vector<GridRow> rows;
  for (const GroupChanges& group : comparison.kinds) {
    const Banner found = outcome_of(results, comparison, group);
    rows.push_back({group.kind.value_or(""),
                    format_count(group.pairs),
                    {lower_case(found.word), found.tone},
                    found.tone == Tone::plain && !comparison.is_model_error ? "" : found.text});
  }
  return {.heading = {"Kind", "Pairs", "Finding", ""},
          .rows = first_rows(std::move(rows)),
          .text_columns = 4,
          .stacks = true};
}

Section changes_section(const Results& results, const Comparison& comparison) {
  const std::vector<SettingPair> settings = pair_settings(results[0], results[1]);
  Section section{.shown = Shown::everywhere};
  section.add(outcome_of(results, comparison, comparison.overall));
  section.add(objectives_grid(comparison));
  section.add(Prose{describe_reasons(results, comparison, settings)});
  section.add(Grid{.rows = gate_rows(comparison), .text_columns = 2});
  section.add(Grid{.rows = {{"A", results[0].label},
                            {"B", results[1].label},
                            {comparison.repeats ? "Runs" : "Pairs", describe_basis(comparison)}},
                   .text_columns = 2});
  // The files have these notes below, with the runs.
  for (const Result& result : results) {
    if (const auto& simulation = result.run.info.simulation)
      add_simulation_notes(section, *simulation, &result == &results[0] ? "A" : "B",
                           Shown::in_terminal);
  }
  for (const std::string& warning : comparison.warnings) section.add(Warning{warning});
  section.add(settings_grid(settings));
  section.add(change_grid(comparison, comparison.overall));
  if (!comparison.not_ranked) section.add(findings_by_kind(results, comparison));
  for (const GroupChanges& group :
       std::span(comparison.kinds).first(std::min<size_t>(comparison.kinds.size(), 50))) {
    Grid grid = change_grid(comparison, group);
    grid.caption = "The changes for " + group.kind.value_or("");
    grid.collapsed = true;
    section.add(std::move(grid), Shown::in_files);
  }
  return section;
}

}  // namespace

Page comparison_page(const Results& results, const Comparison& comparison) {
  Page page = run_page(results);
  page.title = fmt::format("{} against {}", results[1].label, results[0].label);
  page.subtitle =
      fmt::format("The change from A ({}) to B ({})", results[0].label, results[1].label);
  retitle_opening(page, comparison.repeats ? "The first run of each" : "The two runs");
  for (Part& part : page.sections.front().parts) part.shown = Shown::in_files;
  page.sections.insert(page.sections.begin(), changes_section(results, comparison));
  return page;
}

}  // namespace replay
