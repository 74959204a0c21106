#include "experiment/axes.hpp"

#include <algorithm>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "drive/workload.hpp"
#include "experiment/deployments.hpp"
#include "experiment/layout.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

// The axes.

std::string name_of_flag(std::string_view flag) {
  return flag.starts_with("--") ? std::string(flag.substr(2)) : lower_case(flag);
}

std::string flag_of_name(std::string_view name) {
  return name == "trace" ? "TRACE" : fmt::format("--{}", name);
}

/// At the commas that are not inside a JSON value.
std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  bool in_string = false;
  for (const char c : text) {
    if (c == '"' && depth > 0 && !values.back().ends_with('\\')) in_string = !in_string;
    if (c == '{' && !in_string) ++depth;
    if (c == '}' && !in_string) --depth;
    if (c == ',' && depth <= 0) {
      values.emplace_back();
    } else {
      values.back() += c;
    }
  }
  for (std::string& value : values) value = std::string(trim(value));
  return values;
}

std::vector<uint32_t> parse_counts(const SettingAxis& axis, uint32_t most) {
  std::vector<uint32_t> counts(axis.values.size());
  std::ranges::transform(axis.values, counts.begin(), [&](const std::string& value) {
    return static_cast<uint32_t>(parse_count(value, 1, most));
  });
  return counts;
}

/// The value of a repeatable flag comes on top of those given, but URLs would take turns.
bool is_given_too(const SettingAxis& axis, const RunSpec& base) {
  return std::ranges::any_of(base.given, [&](const Given& given) {
    if (given.flag != axis.flag) return false;
    if (axis.subject.empty()) return !find_setting(axis.flag)->repeatable || axis.flag == "--url";
    const KindSetting setting = split_kind_setting(given.value.value_or(""));
    return setting.subject() == axis.subject && !setting.adds_up();
  });
}

/// The whole mix first.
SettingAxis axis_of_kinds_to_leave_out(const SweepOptions& options) {
  if (!options.axes.empty() || options.traces.size() > 1 || options.find_max)
    fail(
        "--without-each-kind goes with neither --vary, --find-max nor several traces; sweep those "
        "apart");
  RunSpec whole = options.base;
  whole.trace.shaping.marks_own_text = true;
  if (lacks_end(whole))
    fail("--without-each-kind needs an end for the synthetic rows; give --duration");
  const auto [loaded, pacing] = prepare_workload(whole);
  loaded.require_sound();
  if (pacing.timing != Timing::timestamps || !options.concurrencies.empty() ||
      !options.lanes.empty()) {
    fail(
        "--without-each-kind needs the rows' own times, since at a rate or in a loop the other "
        "kinds would fill the gaps; play the trace at its timestamps");
  }
  SettingAxis axis{"--for", {std::string(nothing_left_out)}, std::string(left_out_label)};
  for (const KindRows& kind : select_rows(loaded.trace, pacing).kinds)
    axis.values.push_back(kind.kind);
  const size_t kinds = axis.values.size() - 1;
  if (kinds < 2 || kinds > limits::kinds) {
    fail(
        "--without-each-kind takes 2 to {} kinds, and the rows have {}; give them a `kind`, or add "
        "one with --for",
        limits::kinds, format_count(kinds));
  }
  return axis;
}

/// Refuses an axis that repeats a value, another axis or a flag.
void check_axes(SweepOptions& options) {
  std::set<std::string> flags;
  for (SettingAxis& axis : options.axes) {
    if (!flags.insert(axis.name()).second || is_given_too(axis, options.base) ||
        (axis.flag == "--lanes" && !options.lanes.empty()))
      fail("{} is varied, so another value of it would have no effect; give it once",
           axis.subject.empty() ? axis.flag : axis.subject);
    std::set<std::string> seen;
    std::erase_if(axis.values,
                  [&](const std::string& value) { return !seen.insert(value).second; });
    for (const std::string& value : axis.values) {
      RunSpec trial = options.base;
      axis.apply(trial, value);
    }
    if (axis.flag != "--workers") continue;
    if (options.base.gpus && axis.values.size() > 1)
      fail("--gpus cannot hold for each number of --workers; leave it out");
    std::ranges::sort(axis.values, {}, parse_layout);
  }
  // The order of the flags must not matter to a resume.
  std::ranges::sort(options.axes, {}, [](const SettingAxis& axis) {
    return std::pair(find_setting(axis.flag), axis.subject);
  });
}

/// For a search, the workers have only the value that it begins with.
std::vector<Setup> list_setups(const SweepOptions& options, size_t loads, bool searches) {
  std::vector<Setup> setups(1);
  for (const SettingAxis& axis : options.axes) {
    const bool is_searched = searches && axis.flag == "--workers";
    std::vector<Setup> longer;
    for (const Setup& labels : setups) {
      for (size_t place = 0; place < (is_searched ? 1 : axis.values.size()); ++place) {
        if (longer.size() * loads >= limits::points)
          fail("the lists give over {} combinations; shorten them", format_count(limits::points));
        longer.push_back(labels);
        longer.back().push_back({axis.name(), axis.values.empty() ? "1" : axis.label_of(place)});
      }
    }
    setups = std::move(longer);
  }
  return setups;
}

std::vector<Place> list_points(const SweepOptions& options, std::span<const Setup> setups,
                               PointMaker& maker) {
  std::vector<Place> points;
  for (const Setup& labels : setups) {
    for (Place& point : maker.places_of(without_idle_values(options, labels))) {
      if (std::ranges::count(points, point.folder, &Place::folder) == 0)
        points.push_back(std::move(point));
    }
  }
  return points;
}

// The load.

/// Points along the load are judged beside each other, so a varied setting that raises the load
/// becomes the load axis. Returns that axis for a speed, copies or a rate.
std::optional<LoadAxis> take_load_axis(SweepOptions& options) {
  const RunSpec& base = options.base;
  const bool is_synthetic = base.trace.synthetic.is_wanted() || options.axis_of("--isl") != nullptr;
  const bool is_loop = !base.pacing.rate && (base.pacing.is_closed_loop() || is_synthetic);
  std::optional<LoadAxis> scaled;
  std::erase_if(options.axes, [&](const SettingAxis& axis) {
    const auto named = enum_named<LoadAxis>(name_of_flag(axis.flag));
    if (!named || (named == LoadAxis::concurrency && !is_loop)) return false;
    if (!options.loads.empty() || !options.concurrencies.empty() || !options.lanes.empty() ||
        options.find_max || options.by_copies)
      fail("--vary {} raises the load, and so does another option; keep one of the two",
           name_of(*named));
    if (named == LoadAxis::lanes) {
      options.lanes = parse_counts(axis, limits::lanes);
    } else if (named == LoadAxis::concurrency) {
      options.concurrencies = parse_counts(axis, limits::slots);
    } else {
      for (const std::string& value : axis.values) options.loads.push_back(parse_positive(value));
      scaled = named;
    }
    return true;
  });
  return scaled;
}

bool raises_load(const SweepOptions& options) {
  return options.traces.size() > 1 || !options.loads.empty() || !options.concurrencies.empty() ||
         options.lanes.size() > 1 || options.find_max;
}

/// More load means more users: a faster clock would shorten the time between reuses of a prefix,
/// and so flatter the cache. A rate has that effect by itself, and a sweep goes on as it began.
LoadAxis scaling_of(const SweepOptions& options) {
  if (options.by_copies) return *options.by_copies ? LoadAxis::copies : LoadAxis::speed;
  const RunSpec& base = options.base;
  if (base.pacing.rate || options.axis_of("--rate") != nullptr) return LoadAxis::speed;
  const auto& folder = base.output.folder;
  const auto earlier = folder && !base.output.overwrite ? read_experiment(*folder) : std::nullopt;
  const bool began_with_speed = earlier && !earlier->info.is_series && !earlier->places.empty() &&
                                earlier->info.axis == LoadAxis::speed;
  return began_with_speed ? LoadAxis::speed : LoadAxis::copies;
}

/// Throws an Error unless there is exactly one way to raise the load.
LoadAxis choose_load_axis(const SweepOptions& options, std::optional<LoadAxis> varied) {
  const RunSpec& base = options.base;
  const bool has_lanes = base.lanes.count > 0;
  const bool has_rate = base.pacing.rate || varied == LoadAxis::rate;
  const bool has_users = !options.concurrencies.empty() || !options.lanes.empty();
  if (has_lanes && !options.concurrencies.empty())
    fail("--concurrencies is for a closed loop; list the lanes instead, as --lanes 8,16,32");
  if (has_lanes && (!has_users || options.find_max || !options.loads.empty()))
    fail("lanes have no rate to raise; list their numbers alone, as --lanes 8,16,32");
  if (!options.concurrencies.empty() && (has_rate || base.has("--concurrency")))
    fail(
        "--concurrencies gives each point a closed loop of its own; leave out --rate and "
        "--concurrency");
  if (base.trace.synthetic.is_wanted() && !has_rate && !has_users)
    fail(
        "synthetic rows have no times; give --concurrencies 1,2,4, or a --rate for the sweep to "
        "multiply");
  if (base.pacing.is_closed_loop() && !has_users)
    fail("a closed loop has no rate to raise; give --concurrencies 1,2,4");
  const std::array ways{options.traces.size() > 1, !options.loads.empty(), has_users,
                        options.find_max};
  if (std::ranges::count(ways, true) != 1)
    fail(
        "give one of --speeds 1,2,4, --concurrencies 1,2,4, several traces, or --find-max; or "
        "compare setups with --vary NAME=A,B");
  if (has_users) return has_lanes ? LoadAxis::lanes : LoadAxis::concurrency;
  if (options.traces.size() > 1 && !options.axes.empty())
    fail(
        "setups are compared on one trace; give one, or make the traces an axis with --vary "
        "trace=A,B");
  if (options.traces.size() > 1) return LoadAxis::traces;
  const LoadAxis axis = varied ? *varied : scaling_of(options);
  if (axis == LoadAxis::copies && has_rate)
    fail("copies do not raise a --rate; leave them out, and the sweep multiplies the rate");
  if (varied == LoadAxis::speed && has_rate)
    fail("the speed does not raise a --rate; vary the rate instead");
  return axis;
}

void refuse_unused(const SweepOptions& options) {
  const bool is_simulated = options.base.backend == Backend::simulation;
  if (options.by_copies && options.loads.empty() && !options.find_max)
    fail("--scale-by is for --speeds and --find-max; leave it out");
  if ((options.precision || options.max_points) && !options.find_max)
    fail("{} is for a search; add --find-max, or leave it out",
         options.precision ? "--precision" : "--max-points");
  if (is_simulated && options.repeats > 1)
    fail("--repeats: a simulation gives the same figures each time; leave it out");
  if (is_simulated && options.cooldown)
    fail("--cooldown is for a live run, and this one is simulated; leave it out");
}

/// The flags of a model make a sweep a simulation, unless the stub is to play that model.
void choose_backend(SweepOptions& options) {
  const auto is_of_model = [](const SettingAxis& axis) {
    return find_setting(axis.flag)->role == SettingRole::model;
  };
  RunSpec& base = options.base;
  if (base.backend == Backend::server &&
      (base.first_model_flag() != nullptr || std::ranges::any_of(options.axes, is_of_model)))
    base.backend = Backend::simulation;
}

}  // namespace

std::string SettingAxis::name() const { return subject.empty() ? name_of_flag(flag) : subject; }

void SettingAxis::apply(RunSpec& spec, const std::string& value) const {
  try {
    if (subject == left_out_label) {
      if (value != nothing_left_out) set(spec, flag, value + ":copies=0");
      return;
    }
    if (!subject.empty()) return set(spec, flag, fmt::format("{}={}", subject, value));
    if (flag == "--workers") return parse_layout(value).apply(spec);
    if (!find_setting(flag)->value.empty()) return set(spec, flag, value);
    if (parse_either(value, "on", "off")) set(spec, flag);
  } catch (const Error& error) {
    fail("{}: {}", flag, error.what());
  }
}

std::string SettingAxis::label_of(size_t place) const {
  const std::string& value = values[place];
  if (subject == left_out_label) return value;
  const std::string whole = subject.empty() ? value : fmt::format("{}={}", subject, value);
  const Given given{flag, whole, find_setting(flag)->in_command};
  if (given.shown_value() == shell_word(whole)) return printable(value);
  // 16 bits tell a resumed sweep that the value is another, and are too few to give a secret away.
  return fmt::format("#{}-{:04x}", place + 1, hash_text(value) >> 48U);
}

const SettingAxis* SweepOptions::axis_of(std::string_view flag) const {
  const auto axis = std::ranges::find(axes, flag, &SettingAxis::flag);
  return axis != axes.end() ? &*axis : nullptr;
}

bool SweepOptions::has_both_layouts() const {
  const SettingAxis* axis = axis_of("--workers");
  const auto has_pools = [](const std::string& text) { return parse_layout(text).prefill > 0; };
  return axis != nullptr && (axis->values.empty() || std::ranges::any_of(axis->values, has_pools));
}

SettingAxis parse_axis(std::string_view text) {
  const size_t equals = text.find('=');
  std::string_view name = trim(text.substr(0, equals));
  if (name.starts_with("--")) name.remove_prefix(2);
  if (equals == std::string_view::npos)
    fail("{} has no values; write it as kv-tokens=200k,400k", in_quotes(name));
  if (contains(name, ":"))
    return {"--for", split_values(text.substr(equals + 1)), split_kind_setting(text).subject()};
  if (name == "for") fail("name the kind and its setting, as in chat:priority=high,normal");
  const Setting* setting = find_setting(flag_of_name(name));
  if (setting == nullptr || (setting->commands & in_run) == 0)
    fail("{} is not a setting of a run; name a flag of `replay run`, without its dashes",
         in_quotes(name));
  if (setting->in_command == InCommand::left_out)
    fail("{} belongs to one run, and cannot be varied", setting->flag());
  if (setting->flag() == "--stub")
    fail("a dry run is no setup to compare; sweep the stub and the server apart");
  if (setting->flag() == "--config")
    fail("a scenario file cannot be varied; vary the settings in which the files differ");
  return {std::string(setting->flag()), split_values(text.substr(equals + 1))};
}

Experiment plan_sweep(SweepOptions options) {
  RunSpec& base = options.base;
  base.seed.reset();  // A scenario file's would let each point hit the cache of the one before.
  if (!options.traces.empty()) set(base, "TRACE", options.traces.front());
  if (options.without_each_kind) options.axes = {axis_of_kinds_to_leave_out(options)};
  join_worker_axes(options);
  const bool seeks_cheapest = open_axes_for_cheapest(options);
  check_axes(options);
  choose_backend(options);
  const auto varied_load = take_load_axis(options);
  if (!options.lanes.empty()) set(base, "--lanes", std::to_string(options.lanes.front()));
  const bool is_simulated = base.backend == Backend::simulation;
  // One deployment with objectives and no loads: the question is its capacity.
  if (is_simulated && base.like && options.axes.empty() && !raises_load(options) &&
      !base.rules.slos.empty() && base.lanes.count == 0 && !base.pacing.is_closed_loop())
    options.find_max = true;
  refuse_unused(options);
  // Setups can be compared at one load.
  const bool has_load_axis = raises_load(options) || (!is_simulated && options.axes.empty());
  const LoadAxis axis =
      has_load_axis ? choose_load_axis(options, varied_load) : scaling_of(options);

  const auto maker = std::make_shared<PointMaker>(options, axis, has_load_axis);
  const std::vector<Setup> setups =
      list_setups(options, maker->listed_loads().size(), seeks_cheapest);
  const std::vector<Place> points =
      list_points(options, std::span(setups).first(seeks_cheapest ? 1 : setups.size()), *maker);
  const RunSpec first = maker->spec_at(points.front()).value();
  if (!options.axes.empty() || !has_load_axis || options.gpu_price ||
      (is_simulated && !first.model->has_times()))
    maker->kind = ExperimentKind::setups;

  Experiment experiment;
  experiment.info = {.kind = maker->kind, .axis = axis, .gpu_price = options.gpu_price};
  if (seeks_cheapest) experiment.search_setups = cheapest_search(options, setups, maker);
  const bool varies_trace = options.axis_of("TRACE") != nullptr;
  experiment.info.trace =
      axis == LoadAxis::traces || varies_trace ? "several traces" : maker->trace_name();
  if (axis <= LoadAxis::copies && !first.pacing.rate && !first.pacing.is_closed_loop() &&
      first.lanes.count == 0)
    experiment.info.base_load = base.pacing.speed * base.trace.shaping.copies;
  experiment.output = {.folder = base.output.folder, .overwrite = base.output.overwrite};
  // In rounds, so that a drift of the server is not taken for an effect of the load.
  for (uint32_t run = 1; run <= options.repeats; ++run) {
    for (const Place& point : points)
      experiment.runs.emplace_back(point).run = options.repeats > 1 ? run : 0;
  }
  experiment.spec_at = [maker](const Place& place) { return maker->spec_at(place); };
  experiment.cooldown = [wait = options.cooldown](const Place& /*next*/) {
    return wait.value_or(0ns);
  };
  if (options.find_max) {
    experiment.info.search = {options.precision.value_or(Search().precision),
                              options.max_points.value_or(Search().max_points)};
  }
  experiment.repeats = options.repeats;
  experiment.length_is_ours = lacks_end(base);
  return experiment;
}

Experiment plan_repeats(const RunSpec& base, uint32_t repeats) {
  if (base.shard || base.start_at || base.trace.trace == "-")
    fail(
        "--repeats goes with neither --shard, --start-at nor standard input; make each run by "
        "itself");
  if (base.seed)
    fail(
        "--repeats: each run needs a fresh seed, or it hits the cache of the one before; leave the "
        "seed out");
  Experiment experiment;
  experiment.info = {.kind = ExperimentKind::repeats, .is_series = true};
  experiment.output = {.folder = base.output.folder, .overwrite = base.output.overwrite};
  for (uint32_t run = 1; run <= repeats; ++run) experiment.runs.emplace_back().run = run;
  experiment.spec_at = [base](const Place& place) {
    RunSpec spec = base;
    spec.awaits_idle_server = place.run > 1;
    spec.trace.shaping.marks_own_text = true;
    return spec;
  };
  return experiment;
}

}  // namespace replay
