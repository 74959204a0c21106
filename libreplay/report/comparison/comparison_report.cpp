#include "report/comparison/comparison_report.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "experiment/compare/model_error.hpp"
#include "report/comparison/headline.hpp"
#include "report/run_page.hpp"
#include "report/simulation_report.hpp"

namespace replay {
namespace {

using Finding = Change::Finding;

Tone tone_of(Finding finding) {
  if (finding == Finding::regression) return Tone::bad;
  if (finding == Finding::inconclusive) return Tone::warning;
  return finding == Finding::improvement ? Tone::good : Tone::faint;
}

bool is_clear(Finding finding) {
  return finding == Finding::regression || finding == Finding::improvement;
}

constexpr std::array change_heading{"Metric", "A", "B", "Change", "99% interval", "Finding"};

GridRow change_row(const Comparison& comparison, const Change& change) {
  const Measure& measure = change.measure;
  const auto value = [&](std::optional<double> known) {
    return measure.is_share() || !known ? format_share(known) : format_number(*known) + " ms";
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
Grid settings_grid(const Comparison& comparison, size_t most_others) {
  Grid grid{.heading = {"Setting", "A", "B"}, .text_columns = 3};
  std::vector<GridRow> others;
  for (const SettingPair& pair : comparison.settings) {
    if (!pair.is_main && !pair.differs()) continue;
    const Tone tone = pair.differs() ? Tone::warning : Tone::plain;
    (pair.is_main ? grid.rows : others)
        .push_back({pair.is_main ? capitalized(pair.label) : pair.label,
                    {pair.in_words(pair.a), tone},
                    {pair.in_words(pair.b), tone}});
  }
  std::ranges::move(first_rows(std::move(others), most_others), std::back_inserter(grid.rows));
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
    const auto& [kind, measure, limit] = result.gate;
    Cell outcome = result.has_failed() ? Cell("failed", Tone::bad) : Cell("passed", Tone::good);
    if (result.is_inconclusive()) outcome = {"inconclusive", Tone::warning};
    if (!result.change.interval) outcome = {"not judged", Tone::warning};
    rows.push_back(
        {outcome,
         fmt::format("{}{} changed by {}, and may worsen by {}{}", kind ? *kind + ": " : "",
                     measure.label(), change_row(comparison, result.change)[3].text,
                     format_plain(limit * 100), measure.is_share() ? " pt" : "%")});
  }
  return rows;
}

Grid change_grid(const Comparison& comparison, const GroupChanges& group) {
  // On a logarithmic scale, so that half the time is as far from the middle as twice the time.
  const auto place = [](double change) { return std::log1p(std::max(change, -0.99)); };
  double reach = 5 * negligible_change;
  for (const Change& change : group.changes) {
    if (change.interval) reach = std::max(reach, 1.5 * std::abs(place(change.change.value_or(0))));
  }
  Grid grid{.heading = {change_heading.begin(), change_heading.end()}};
  grid.heading.insert(grid.heading.begin() + 4, "");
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

void write_change(JsonWriter& json, const Change& change) {
  json.field("metric", change.measure.metric());
  json.field("percentile", change.measure.rank);
  json.field("a", change.a);
  json.field("b", change.b);
  json.field("change", change.change);
  json.key("interval").object_or_null(change.interval, [&](const Interval& interval) {
    json.field("low", interval.low);
    json.field("high", interval.high);
  });
  json.field("finding", name_of(change.finding()));
}

void write_group(JsonWriter& json, const GroupChanges& group) {
  json.field("finding", name_of(group.finding()));
  json.field("rows", group.rows);
  json.field("pairs", group.pairs);
  json.key("changes").objects(group.changes,
                              [&](const Change& change) { write_change(json, change); });
}

}  // namespace

std::string comparison_text(const Results& results, const Comparison& comparison, Palette palette) {
  const Banner outcome = outcome_of(results, comparison, comparison.overall);
  std::string text =
      fmt::format("{}  {}\n\n", painted(Cell(outcome.word, outcome.tone), palette), outcome.text);
  if (const std::string reasons = describe_reasons(results, comparison); !reasons.empty())
    text += wrapped(reasons) + '\n';
  text += format_table({{"A", results[0].label},
                        {"B", results[1].label},
                        {comparison.repeats ? "runs" : "pairs", describe_basis(comparison)}},
                       2);
  for (const Result& result : results) {
    if (const auto& simulation = result.run.info.simulation)
      text += (&result == &results[0] ? "A is " : "B is ") + simulation_text(*simulation, palette);
  }
  for (const std::string& warning : comparison.warnings)
    text += fmt::format("  {} {}\n", palette.paint("warning:", Colour::yellow), warning);
  const Grid settings = settings_grid(comparison, 10);
  std::vector<GridRow> rows = settings.rows;
  rows.emplace(rows.begin(), settings.heading.begin(), settings.heading.end());
  if (rows.size() > 1) text += '\n' + format_table(painted(rows, palette), 3);

  rows = {GridRow(change_heading.begin(), change_heading.end())};
  for (const Change& change : comparison.overall.changes)
    rows.push_back(change_row(comparison, change));
  std::ranges::transform(comparison.effects, std::back_inserter(rows), effect_row);
  text += '\n' + format_table(painted(rows, palette), 1);

  rows = {{"Kind", "Pairs", "Finding", ""}};
  for (const GroupChanges& group : comparison.kinds) {
    const Banner found = outcome_of(results, comparison, group);
    rows.push_back({printable(group.kind.value_or(""), 24),
                    format_count(group.pairs),
                    {lower_case(found.word), found.tone},
                    found.tone == Tone::plain && !comparison.is_model_error ? "" : found.text});
  }
  if (rows.size() > 1 && !comparison.not_ranked)
    text += '\n' + format_table(shortened(painted(rows, palette)), 4);
  if (!comparison.gates.empty())
    text += '\n' + format_table(painted(gate_rows(comparison), palette), 2);
  return text;
}

void write_comparison(JsonWriter& json, const Results& results, const Comparison& comparison) {
  json.field("a", results[0].label);
  json.field("b", results[1].label);
  json.field("confidence", comparison_confidence);
  if (const auto& repeats = comparison.repeats) {
    json.field("a_runs", repeats->first);
    json.field("b_runs", repeats->second);
  }
  json.field("not_ranked", comparison.not_ranked);
  const RunInfo& a = results[0].run.info;
  json.field("a_source", source_names.at(static_cast<size_t>(a.source)));
  json.field("b_source", source_names.at(static_cast<size_t>(results[1].run.info.source)));
  for (const Result& result : results) {
    if (!result.run.info.simulation) continue;
    json.key(&result == &results[0] ? "a_simulated" : "b_simulated").object([&] {
      write_source(json, *result.run.info.simulation);
    });
  }
  if (comparison.is_model_error) {
    json.key("model_error").objects(comparison.overall.changes, [&](const Change& change) {
      json.field("metric", change.measure.metric());
      json.field("percentile", change.measure.rank);
      json.field("error", model_error(change, a.simulation.has_value()));
    });
  }
  write_group(json, comparison.overall);
  json.field("trade_off", comparison.is_trade_off(comparison.overall));
  json.key("settings").objects(comparison.settings, [&](const SettingPair& pair) {
    json.field("name", pair.key);
    json.field("a", pair.a);
    json.field("b", pair.b);
    json.field("differs", pair.differs());
  });
  json.key("effects").objects(comparison.effects, [&](const FigurePair& effect) {
    json.field("metric", effect.key);
    json.field("a", effect.a);
    json.field("b", effect.b);
    json.field("change", effect.change());
  });
  json.key("by_kind").object([&] {
    for (const GroupChanges& group : comparison.kinds)
      json.key(group.kind.value_or("")).object([&] { write_group(json, group); });
  });
  json.key("fail_on").objects(comparison.gates, [&](const GateResult& result) {
    json.field("kind", result.gate.kind);
    write_change(json, result.change);
    json.field("limit", result.gate.limit);
    json.field("passed",
               result.change.interval ? std::optional(!result.has_failed()) : std::nullopt);
  });
  json.field("warnings", comparison.warnings);
}

Page comparison_page(const Results& results, const Comparison& comparison) {
  Section changes{"", {outcome_of(results, comparison, comparison.overall)}};
  if (std::string reasons = describe_reasons(results, comparison); !reasons.empty())
    changes.parts.emplace_back(Prose{std::move(reasons)});
  changes.add(Grid{.rows = gate_rows(comparison), .text_columns = 2});
  Grid settings = settings_grid(comparison, 50);
  settings.caption = "What was tested";
  settings.heading = {"Setting", "A: " + results[0].label, "B: " + results[1].label};
  changes.add(std::move(settings));
  Grid followed = change_grid(comparison, comparison.overall);
  followed.caption = "What followed";
  changes.add(std::move(followed));
  for (const std::string& warning : comparison.warnings)
    changes.parts.emplace_back(Note{warning, Tone::warning});
  for (const GroupChanges& group :
       std::span(comparison.kinds).first(std::min<size_t>(comparison.kinds.size(), 50))) {
    Grid grid = change_grid(comparison, group);
    grid.caption = fmt::format("{}, {}: {}", group.kind.value_or(""), count_of(group.pairs, "pair"),
                               lower_case(outcome_of(results, comparison, group).word));
    grid.collapsed = true;
    changes.add(std::move(grid));
  }
  Page page = run_page(results);
  page.title = fmt::format("{} against {}", results[1].label, results[0].label);
  page.subtitle =
      fmt::format("The change from A ({}) to B ({}), over the {} that succeeded in both",
                  results[0].label, results[1].label, count_of(comparison.overall.pairs, "row"));
  if (comparison.repeats)
    page.subtitle = "The change from A to B, over the runs: " + describe_basis(comparison);
  retitle_opening(page, comparison.repeats ? "The first run of each" : "The two runs");
  page.sections.insert(page.sections.begin(), std::move(changes));
  return page;
}

}  // namespace replay
