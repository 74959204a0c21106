#include "reference.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "compat/settings.hpp"
#include "page/page.hpp"
#include "protocol/reply.hpp"
#include "results/figures.hpp"
#include "serving/model_fields.hpp"
#include "serving/model_file.hpp"

namespace replay {
namespace {

/// "`-o`, `--out`" for "-o,--out".
std::string as_code(std::string_view names) {
  std::string code = fmt::format("`{}`", names);
  replace_all(code, ",", "`, `");
  return code;
}

Grid text_grid(std::string caption, std::vector<std::string> heading) {
  const size_t columns = heading.size();
  return {.caption = std::move(caption), .heading = std::move(heading), .text_columns = columns};
}

/// A flag, and the commands in which it has the same name and help.
struct OptionEntry {
  const Flag* flag = nullptr;
  std::string topic;
  std::vector<std::string> commands;
};

std::vector<OptionEntry> option_entries(const std::vector<Command>& commands) {
  std::vector<OptionEntry> entries;
  for (const Command& command : commands) {
    for (const FlagGroup& group : command.groups) {
      // The groups of `run` name the topics. Another command's titles make sense only in its help.
      const std::string topic = command.name == "run" ? group.title : "Other shared options";
      for (const Flag& flag : group.flags) {
        if (flag.help.empty()) continue;
        const auto same = std::ranges::find_if(entries, [&](const OptionEntry& entry) {
          return entry.flag->name == flag.name && entry.flag->help == flag.help;
        });
        (same != entries.end() ? *same : entries.emplace_back(OptionEntry{&flag, topic}))
            .commands.push_back(command.name);
      }
    }
  }
  return entries;
}

Section options_reference(const std::vector<Command>& commands) {
  std::vector<Grid> shared;
  std::vector<Grid> own;
  for (const auto& [flag, topic, names] : option_entries(commands)) {
    const bool is_shared = names.size() > 1;
    std::vector<Grid>& grids = is_shared ? shared : own;
    const std::string caption = is_shared ? topic : "Only for replay " + names.front();
    auto grid = std::ranges::find(grids, caption, &Grid::caption);
    if (grid == grids.end())
      grid = grids.insert(grid, text_grid(caption, {"Option", "Meaning", "Commands"}));
    const bool has_value = flag->name.starts_with('-') && !flag->value.empty();
    grid->rows.push_back({as_code(flag->name) + (has_value ? ' ' + flag->value : ""), flag->help,
                          is_shared ? join(names, ", ") : ""});
  }
  Section section{"Options"};
  section.add(
      Prose{"The options that several commands share come first, by topic. Those of a single "
            "command follow. `replay COMMAND --help-all` prints all the options of one command."});
  for (Grid& grid : shared) section.add(std::move(grid));
  for (Grid& grid : own) section.add(std::move(grid));
  return section;
}

Grid model_grid(std::string caption, const serving::ModelFields& fields) {
  Grid grid = text_grid(std::move(caption), {"Key", "Meaning", "Default"});
  for (const serving::ModelField& field : fields) {
    const bool is_required =
        is_one_of(field.key, {"kv_tokens", "page_size", "floor_ms", "token_us"});
    grid.rows.push_back(
        {as_code(field.key), std::string(field.help), is_required ? "required" : field.get()});
  }
  return grid;
}

void add_keys(Grid& grid, std::initializer_list<serving::CompoundKey> keys) {
  for (const auto& [key, help] : keys) {
    std::string line(help);
    std::ranges::replace(line, '\n', ' ');
    grid.rows.push_back({as_code(key), line});
  }
}

Section model_reference() {
  serving::Deployment deployment;
  serving::StepTime step_time;
  serving::Calibration calibration;
  Grid top = model_grid("At the top level", fields_of(deployment));
  add_keys(top, {serving::step_time_key, serving::calibration_key});
  Grid fit = model_grid("Under calibration", fields_of(calibration));
  add_keys(fit, {serving::unidentified_key, serving::rivals_key, serving::notes_key});
  return {"Model file",
          {Prose{"A model file is the YAML that `replay calibrate` writes and `--like` reads. Its "
                 "sizes are those of one worker. A key at the top level takes the same values as "
                 "the option of its name, which overrides it: `--kv-tokens` for `kv_tokens`. The "
                 "option for `cpu_tokens` is `--tier cpu=TOKENS`."},
           top, model_grid("Under step_time", fields_of(step_time)), fit}};
}

GridRow metric_row(const Naming& name) {
  return {as_code(name.tag), std::string(name.unit), std::string(name.meaning)};
}

Section metrics_reference() {
  Grid each = text_grid("For each request", {"Key", "Unit", "Definition"});
  for (const Naming& name : metric_table) each.rows.push_back(metric_row(name));
  each.rows.push_back(metric_row(chunk_gaps));
  Grid totals = text_grid("Totals of the summary", each.heading);
  for (const Naming& name : total::all) totals.rows.push_back(metric_row(name));
  for (const auto& [metric, name] : token_totals) {
    totals.rows.push_back(metric_row(name));
    totals.rows.back().back() = "The sum of " + as_code(naming(metric).tag);
  }
  return {
      "Metrics",
      {Prose{"A request starts when the client begins to connect or, on a ready connection, to "
             "write. A chunk is an event of the reply's stream with text, reasoning, a tool call "
             "or a rise in `usage`. It may hold several tokens, and its time is when it reached "
             "the client's kernel."},
       Prose{
           "`profile_export.jsonl` has the metrics of each request. A request that did not succeed "
           "has none of the server's times or counts. The summary, `profile_export_aiperf.json`, "
           "has the distribution of each metric, and the totals. Outside `steady`, its rates are "
           "over the time from the first due request to the end of the run."},
       each, totals}};
}

Section errors_reference() {
  Grid grid = text_grid("", {"Cause", "What happened", "Remedy"});
  for (const auto& [cause, meaning, remedy] : cause_table)
    grid.rows.push_back({as_code(name_of(cause)), std::string(meaning), std::string(remedy)});
  return {"Errors",
          {Prose{"The record of a request that did not succeed has an `error`, with a `message` "
                 "and one of these as its `cause`."},
           grid}};
}

Section aiperf_reference() {
  Grid taken = text_grid("Taken", {"Flags"});
  Grid ignored = text_grid("Ignored, with a notice", {"Flags", "Why"});
  Grid refused = text_grid("Refused", {"Flags", "Why, and what to do"});
  for (const AiperfOption& option : aiperf_options()) {
    if (option.flags.empty()) continue;
    const bool is_ignored = option.effect == Effect::none || option.effect == Effect::differs;
    Grid& unused = is_ignored ? ignored : refused;
    Grid& grid = is_ignored || option.effect == Effect::unsupported ? unused : taken;
    const std::string reason = option.effect == Effect::none ? "They have no bearing on a replay"
                                                             : capitalized(option.reason);
    // The options that share a reason are declared together, and share a row.
    if (grid.rows.empty() || grid.rows.back().back().text != reason)
      grid.rows.push_back({"", reason});
    std::string& flags = grid.rows.back().front().text;
    flags += (flags.empty() ? "" : ", ") + as_code(option.flags);
  }
  return {"AIPerf flags",
          {Prose{"`replay profile` takes, ignores or refuses each of AIPerf's flags. Those that it "
                 "takes are explained under Options, and include a few of its own. It accepts even "
                 "a refused flag with a value that changes nothing, such as `--batch-size 1`."},
           taken, ignored, refused}};
}

}  // namespace

std::string reference_markdown(const std::vector<Command>& commands) {
  return to_markdown(
      {"Reference",
       "This page is generated from the declarations in the code, so do not edit it.",
       {{"", {Prose{"`replay generate reference` prints it."}}},
        options_reference(commands),
        model_reference(),
        metrics_reference(),
        errors_reference(),
        aiperf_reference()}});
}

}  // namespace replay
