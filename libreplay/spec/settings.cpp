#include "spec/settings.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Settings that had no effect on the run get their defaults, so that they make no difference.
RunInfo with_effective_load(const RunInfo& run) {
  RunInfo info{.load = run.load};
  Load& load = info.load;
  Pacing& pacing = load.pacing;
  if (pacing.is_closed_loop() || !pacing.concurrency || !load.appends_history)
    pacing.cap_unit = CapUnit::requests;
  if (pacing.prefixes != Prefixes::per_conversation) load.body.shares_system_prompt = false;
  if (!load.warmup.is_wanted()) load.warmup = {};
  load.appends_history = load.appends_history == true;
  return info;
}

std::string describe_shaping(const Shaped& shaped) {
  return shaped.changes.empty() ? "none" : join(shaped.changes, ", ");
}

/// run.json has the values of the settings that shape the load, unless they may hold a secret.
bool is_compared_as_text(const Setting& setting) {
  if (setting.role == SettingRole::incidental) return false;
  return !setting.recorded || setting.recorded->load_label.empty() ||
         setting.in_command != InCommand::as_given;
}

/// The values of each flag in a run's command that `load_differences` does not cover.
std::map<std::string, std::multiset<std::string>> unrecorded_flags(std::string_view command) {
  std::map<std::string, std::multiset<std::string>> flags;
  const std::vector<std::string> words = words_of_command(command);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("--")) continue;  // The trace is known by its hash.
    const Setting* setting = find_setting(*word);
    if (setting != nullptr && !is_compared_as_text(*setting)) continue;
    std::multiset<std::string>& values = flags[*word];
    if (setting != nullptr && !setting->repeatable) values.clear();
    const bool has_value = std::next(word) != words.end() && !std::next(word)->starts_with("--") &&
                           (setting == nullptr || !setting->value.empty());
    values.insert(has_value ? *std::next(word) : "");
  }
  return flags;
}

bool has_same_model(const RunInfo& first, const RunInfo& second) {
  if (!first.simulation || !second.simulation) return !first.simulation && !second.simulation;
  return first.simulation->deployment == second.simulation->deployment &&
         first.simulation->step_time == second.simulation->step_time;
}

bool has_same_rules(Rules first, Rules second) {
  return std::ranges::is_permutation(std::exchange(first.slos, {}),
                                     std::exchange(second.slos, {})) &&
         first == second;
}

}  // namespace

const Setting* find_setting(std::string_view flag) {
  const auto found = std::ranges::find(all_settings(), flag, &Setting::flag);
  return found != all_settings().end() && !flag.empty() ? &*found : nullptr;
}

void forget(RunSpec& spec, std::string_view flag) {
  std::erase_if(spec.given, [&](const Given& given) { return given.flag == flag; });
}

void set(RunSpec& spec, std::string_view flag, std::string_view value) {
  const Setting& setting = *find_setting(flag);
  setting.apply(spec, value);
  if (!setting.repeatable) forget(spec, flag);
  spec.given.push_back({std::string(flag), std::nullopt, setting.in_command});
  if (!setting.value.empty()) spec.given.back().value = value;
}

void refuse_unused(const RunSpec& spec, CommandSet command) {
  for (const Given& given : spec.given) {
    const Setting& setting = *find_setting(given.flag);
    if (command == in_simulate && (setting.commands & in_simulate) == 0)
      fail("{} is for a live run, and this one is simulated; leave it out", given.flag);
    for (const Need& need : setting.needs) {
      if (!need.holds(spec, command)) fail("{} {}", given.flag, need.otherwise);
    }
  }
}

std::vector<std::string> stub_arguments(const RunSpec& spec) {
  std::vector<std::string> flags;
  const auto pass = [&](std::string_view flag, const auto& value) {
    flags.push_back(fmt::format("{}={}", flag, value));
  };
  for (const Given& given : spec.given) {
    const SettingRole role = find_setting(given.flag)->role;
    if (role != SettingRole::stub && role != SettingRole::model) continue;
    flags.push_back(given.value ? given.flag + '=' + *given.value : given.flag);
  }
  if (spec.output.overwrite || spec.replaces_stub_log) flags.emplace_back("--overwrite");
  if (!spec.body.model.empty()) pass("--model", spec.body.model);
  for (const KindSpec& kind : spec.kinds) {
    if (kind.model) pass("--adapter", *kind.model);
  }
  if (spec.max_context) pass("--max-context", *spec.max_context);
  // The stub gets the bytes of a token, since config.json may have been a pipe.
  for (const auto& [name, capacity] : spec.cache.tiers)
    pass("--tier", fmt::format("{}={}", name, capacity));
  if (spec.cache.token) pass("--kv-bytes-per-token", spec.cache.token->per_token);
  if (spec.cache.inclusive) flags.emplace_back("--inclusive");
  for (const Policy policy : spec.cache.policies) pass("--policy", name_of(policy));
  return flags;
}

std::vector<Difference> load_differences(const RunInfo& first, const RunInfo& second) {
  std::vector<Difference> differences;
  const RunInfo ours = with_effective_load(first);
  const RunInfo theirs = with_effective_load(second);
  const auto compare = [&](std::string_view what, const auto& text_of) {
    if (text_of(ours) != text_of(theirs))
      differences.push_back({what, printable(text_of(ours), 200), printable(text_of(theirs), 200)});
  };
  compare("the trace",
          [](const RunInfo& run) { return fmt::format("sha256 {:.12}", run.load.trace.sha256); });
  compare("the block size", [](const RunInfo& run) { return std::to_string(run.load.block_size); });
  const bool both_in_lanes = first.load.pacing.lanes && second.load.pacing.lanes;
  for (const Setting& setting : all_settings()) {
    const auto& recorded = setting.recorded;
    if (recorded && !recorded->load_label.empty() && (both_in_lanes || !recorded->of_lanes))
      compare(recorded->load_label, recorded->text);
  }
  if (!same_shaping(first, second)) {
    differences.push_back(
        {"the shaping", describe_shaping(first.load.shaped), describe_shaping(second.load.shaped)});
  }
  return differences;
}

bool same_shaping(const RunInfo& first, const RunInfo& second) {
  const Shaped& ours = first.load.shaped;
  const Shaped& theirs = second.load.shaped;
  if (ours.changes.empty() || theirs.changes.empty())
    return ours.changes.size() == theirs.changes.size();
  if (ours.digest && theirs.digest) return ours.digest == theirs.digest;
  // A run of format 1 has no digest of its rows, so their totals must do.
  const auto totals = [](const RunInfo& info) {
    const Selection& whole = info.plan.whole;
    return std::tuple(info.load.shaped.dropped_rows, whole.rows, whole.input_tokens,
                      whole.output_tokens, whole.last_due);
  };
  return totals(first) == totals(second);
}

std::optional<std::string> first_difference(const RunInfo& first, const RunInfo& second) {
  for (const Difference& difference : load_differences(first, second)) {
    // run.json hides the secrets in --extra, so that flag is compared in the commands.
    if (difference.what == "--extra") continue;
    return fmt::format("{} was {}, and is now {}", difference.what, difference.first,
                       difference.second);
  }
  // The stub has a new URL for each run, and a model that was not named is not known ahead.
  if (!second.server.urls.empty() && first.server.urls != second.server.urls)
    return "the URL differs";
  if (!second.load.body.model.empty() && first.load.body.model != second.load.body.model)
    return "the model differs";
  const auto pinned_seed = [](const RunInfo& run) {
    return run.seed_pinned == true ? std::optional(run.seed) : std::nullopt;
  };
  if (pinned_seed(first) != pinned_seed(second)) return "the seed differs";
  if (!has_same_rules(first.rules, second.rules)) return "the objectives or the checks differ";
  if (!has_same_model(first, second)) return "the simulated deployment differs";
  const auto ours = unrecorded_flags(first.command);
  const auto theirs = unrecorded_flags(second.command);
  std::vector<std::pair<std::string, std::multiset<std::string>>> different;
  std::ranges::set_symmetric_difference(ours, theirs, std::back_inserter(different));
  if (different.empty()) return std::nullopt;
  return fmt::format("{} differs", printable(different.front().first, 60));
}

}  // namespace replay
