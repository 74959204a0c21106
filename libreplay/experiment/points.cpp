#include "experiment/points.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/log.hpp"
#include "calibrate/load_model.hpp"
#include "drive/simulated/simulate.hpp"
#include "drive/workload.hpp"
#include "experiment/layout.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

void set_number(RunSpec& spec, const char* flag, double value, int digits = 12) {
  SettingAxis{flag}.apply(spec, format_plain(value, digits));
}

void set_users(RunSpec& spec, double users) {
  constexpr uint32_t requests_a_user = 10;
  if (spec.lanes.count > 0) return set_number(spec, "--lanes", users);
  set(spec, "--closed-loop");
  set_number(spec, "--concurrency", users);
  const Pacing& pacing = spec.pacing;
  if (pacing.duration && !pacing.loop) set(spec, "--loop");
  if (lacks_end(spec)) set_number(spec, "--max-rows", requests_a_user * users);
}

void set_load(RunSpec& spec, LoadAxis axis, double load) {
  constexpr uint32_t rows_at_a_rate = 200;
  const Pacing& pacing = spec.pacing;
  if (!counts_users(axis) && lacks_end(spec)) set_number(spec, "--max-rows", rows_at_a_rate);
  switch (axis) {
    case LoadAxis::speed:
      // Beside kinds with rates of their own, --rate is that of one kind, and the clock is common.
      return pacing.rate && !spec.has_kind_rates()
                 ? set_number(spec, "--rate", *pacing.rate * load)
                 : set_number(spec, "--speed", pacing.speed * load);
    case LoadAxis::copies: return set_number(spec, "--copies", spec.trace.shaping.copies * load);
    case LoadAxis::rate: return set_number(spec, "--rate", load);
    case LoadAxis::concurrency:
    case LoadAxis::lanes: return set_users(spec, load);
    case LoadAxis::traces: return;
  }
}

/// Gives each objective a percentile. Returns a notice for each that had none.
std::vector<std::string> settle_objectives(std::vector<Slo>& slos) {
  std::vector<std::string> notices;
  const std::vector<Slo> given = slos;
  for (Slo& slo : slos) {
    const auto has_rank = [&](const Slo& other) {
      return other.rank && other.metric == slo.metric && other.kind == slo.kind;
    };
    if (slo.is_lower_limit() || std::ranges::any_of(given, has_rank)) continue;
    notices.push_back(
        fmt::format("the objective for {} has no percentile, so a point passes if it holds at p99",
                    slo.subject()));
    slo.rank = 99;
    for (const Slo& other : given) {  // As for goodput, a kind's own limit replaces it.
      if (!slo.kind && other.kind && other.metric == slo.metric)
        slo.except_kinds.push_back(*other.kind);
    }
  }
  return notices;
}

Place place_of(const SweptTrace& trace, const Setup& labels) {
  return place_at(LoadAxis::traces, trace.rate, labels, trace.identity.sha256.substr(0, 12));
}

/// A loop or a rate goes round its rows, and a trace at its timestamps gets laps once it has run
/// out. Returns false if it has no length to multiply.
bool lengthen(RunSpec& spec, const SweptTrace& trace, double speedup, Nanos duration) {
  if (trace.last_timestamp == 0ns) return false;
  set_number(spec, "--duration", to_seconds(duration));
  if (!trace.last_timestamp) {
    forget(spec, "--max-rows");
    spec.trace.shaping.max_rows = spec.pacing.max_rows = spec.pacing.max_conversations = {};
    if (!spec.trace.synthetic.is_wanted() && !spec.has_kind_rates() && spec.lanes.count == 0)
      set(spec, "--loop");
    return true;
  }
  const double laps = std::ceil(to_seconds(duration) * speedup / to_seconds(*trace.last_timestamp));
  if (laps <= 1) return true;
  forget(spec, "--duration");
  spec.pacing.duration.reset();
  set_number(spec, "--laps", laps * spec.trace.shaping.laps);
  return true;
}

/// At a high speed the trace may end before --duration does.
void fit_duration(RunSpec& spec, const SweptTrace& trace, double speedup) {
  spec.pacing.may_end_early = !trace.span;
  const double seconds = to_seconds(trace.span.value_or(0ns)) / speedup;
  if (!trace.span || !spec.pacing.duration || seconds >= to_seconds(*spec.pacing.duration)) return;
  const Nanos whole = std::chrono::floor<std::chrono::microseconds>(from_ms(seconds * 1000)) + 2us;
  set_number(spec, "--duration", to_seconds(std::max<Nanos>(whole, 1ms)), 15);
  spec.pacing.duration = whole;
}

}  // namespace

bool lacks_end(const RunSpec& spec) {
  const Pacing& pacing = spec.pacing;
  return spec.trace.synthetic.is_wanted() && !pacing.duration && !spec.trace.shaping.max_rows &&
         !pacing.max_rows && !pacing.max_conversations;
}

std::vector<double> PointMaker::listed_loads() const {
  const auto& users = axis_ == LoadAxis::lanes ? options_.lanes : options_.concurrencies;
  if (counts_users(axis_)) return {users.begin(), users.end()};
  return options_.loads.empty() ? std::vector{1.0} : options_.loads;
}

std::vector<Place> PointMaker::places_of(const Setup& labels) {
  std::vector<Place> places;
  const PreparedSetup& setup = *setup_of(labels);
  if (axis_ == LoadAxis::traces) {
    for (const SweptTrace& trace : *setup.traces) places.push_back(place_of(trace, labels));
  } else {
    for (const double load : listed_loads()) places.push_back(place_at(axis_, load, labels));
  }
  return places;
}

std::optional<RunSpec> PointMaker::spec_at(const Place& place) {
  const PreparedSetup* setup = setup_of(place.labels);
  if (setup == nullptr) return std::nullopt;
  const auto trace = std::ranges::find_if(*setup->traces, [&](const SweptTrace& listed) {
    return axis_ != LoadAxis::traces || place_of(listed, place.labels).folder == place.folder;
  });
  if (trace == setup->traces->end()) return std::nullopt;
  RunSpec spec = at_load(setup->spec, trace->name, place.load);
  const double speedup = axis_ == LoadAxis::speed ? place.load : 1;
  if (place.duration) {
    const bool is_ours = spec.backend == Backend::simulation || lacks_end(setup->spec);
    // The runs without each kind must have the rows of the whole mix.
    if (options_.without_each_kind) return std::nullopt;
    if (!is_ours || !lengthen(spec, *trace, speedup, *place.duration)) return std::nullopt;
  }
  if (has_load_axis_ && !counts_users(axis_)) fit_duration(spec, *trace, speedup);
  if (trace->has_own_text) set(spec, "--mark-text");
  spec.awaits_idle_server = true;
  // A setup that stopped early would look better beside the others.
  spec.stops_on_miss = kind == ExperimentKind::sweep || (options_.find_max && place.load != 1);
  return settled(std::move(spec));
}

RunSpec PointMaker::at_load(RunSpec spec, const std::string& trace, double load) const {
  if (axis_ == LoadAxis::traces) set(spec, "TRACE", trace);
  if (has_load_axis_) set_load(spec, axis_, load);
  return spec;
}

const PointMaker::PreparedSetup* PointMaker::setup_of(const Setup& labels) {
  if (const auto known = setups_.find(labels); known != setups_.end()) return &known->second;
  PreparedSetup setup{options_.base};
  RunSpec& spec = setup.spec;
  Setup of_trace;
  Setup of_model;
  for (size_t i = 0; i < labels.size(); ++i) {
    const SettingAxis& axis = options_.axes.at(i);
    size_t place = 0;
    while (place < axis.values.size() && axis.label_of(place) != labels[i].value) ++place;
    if (place == axis.values.size() && labels[i].value.starts_with('#')) return nullptr;
    axis.apply(spec, place < axis.values.size() ? axis.values[place] : labels[i].value);
    const CommandSet commands = find_setting(axis.flag)->commands;
    if ((commands & in_validate) != 0) of_trace.push_back(labels[i]);
    if (!is_one_of(axis.flag,
                   {"--workers", "--prefill-workers", "--decode-workers", "--router", "--for"}))
      of_model.push_back(labels[i]);
  }
  // These are for the disaggregated setups beside it.
  if (options_.has_both_layouts() && spec.has("--workers")) {
    for (const std::string_view key : serving::pool_keys) forget_deployment_flag(spec, key);
  }
  if (options_.find_max && spec.rules.slos.empty())
    fail("--find-max needs an objective, such as --slo ttft:p99=2000");
  for (const std::string& notice : settle_objectives(spec.rules.slos)) notice_once(notice);
  settled(at_load(spec, spec.trace.trace, reference_load()));
  if (spec.backend == Backend::simulation) {
    add_model(spec, of_model);
    spec.trace.memo = trace_memo_;  // Reading the file was 7% of a point's CPU.
  }
  if (!traces_.contains(of_trace)) traces_[of_trace] = read_traces(spec);
  setup.traces = &traces_[of_trace];
  return &setups_.emplace(labels, std::move(setup)).first->second;
}

void PointMaker::add_model(RunSpec& spec, const Setup& of_model) {
  // A run folder takes seconds to calibrate on, and the other labels do not change the fit.
  if (!models_.contains(of_model)) models_[of_model] = model_of(spec);
  serving::Model& model = spec.model.emplace(models_[of_model]);
  if (options_.gpu_price && model.deployment.gpus_per_worker == 0 && !spec.gpus) {
    notice_once("a worker is taken to have one GPU; if not, give --gpus-per-worker");
    set(spec, "--gpus-per-worker", "1");
  }
  const serving::Overrides overrides = deployment_overrides(spec);
  override_model(overrides, model);
  serving::refuse_unused(overrides, model.deployment);
}

void PointMaker::notice_once(const std::string& notice) {
  if (notices_.insert(notice).second) log::notice(notice);
}

double PointMaker::reference_load() const {
  return counts_users(axis_) || axis_ == LoadAxis::rate ? std::ranges::max(listed_loads()) : 1;
}

std::vector<SweptTrace> PointMaker::read_traces(const RunSpec& spec) const {
  std::vector<SweptTrace> traces;
  for (const std::string& name :
       axis_ == LoadAxis::traces ? options_.traces : std::vector{spec.trace.trace}) {
    if (name == "-")
      fail(
          "a sweep reads its trace for each point, so it cannot come from standard input; give a "
          "file");
    RunSpec reference = at_load(spec, name, reference_load());
    reference.trace.shaping.marks_own_text = true;
    auto [loaded, pacing] = prepare_workload(std::move(reference));
    loaded.require_sound();
    const Selection selected = select_rows(loaded.trace, pacing);
    const Nanos length = selected.length();
    if (length == 0ns && has_load_axis_ && !counts_users(axis_))
      fail("{}: all its rows are due at once, so it has no rate; give a trace that lasts a while",
           loaded.identity.file);
    SweptTrace& trace = traces.emplace_back(SweptTrace{name, loaded.identity});
    trace.rate = ratio(static_cast<double>(selected.rows), to_seconds(length)).value_or(0);
    trace.has_own_text = loaded.trace.has_own_text();
    // Synthetic kinds go on for as long as the run does.
    if (loaded.is_synthetic && spec.has_kind_rates()) continue;
    if (pacing.timing == Timing::timestamps)
      trace.last_timestamp = at_speed(loaded.trace.last_timestamp(), pacing.speed);
    pacing.duration.reset();
    if (selected.times_known && !pacing.rate)
      trace.span = select_rows(loaded.trace, pacing).last_due;
  }
  return traces;
}

}  // namespace replay
