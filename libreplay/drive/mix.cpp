#include "drive/mix.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "trace/conversations.hpp"
#include "trace/join.hpp"

namespace replay {
namespace {

/// How far the rows of a synthetic kind go. It has at least one.
struct Horizon {
  std::optional<Nanos> time;  // Of the trace's clock.
  bool is_cut = false;        // --duration ends the run there, so one row more is made.
  uint64_t most_rows = limits::rows;
};

/// As long as the traces of the mix last or, if that is longer, the run.
Horizon horizon_of(const RunSpec& spec, const Trace& traces) {
  const Shaping& shaping = spec.trace.shaping;
  const Pacing& pacing = spec.pacing;
  Horizon horizon;
  if (traces.last_timestamp() > 0ns) horizon.time = traces.last_timestamp();
  if (pacing.duration && (!horizon.time || shaping.laps == 1)) {
    const Nanos end =
        from_ms(std::min(shaping.from_ms.value_or(0) + (to_ms(*pacing.duration) * pacing.speed),
                         to_ms(longest_time)));
    if (horizon.time < end) horizon = {end, true};
  }
  if (!horizon.time && !shaping.max_rows) {
    fail(
        "--for: synthetic rows have no end; give --duration or --max-rows, or mix them with a "
        "trace");
  }
  if (!shaping.from_ms && shaping.kinds.empty())
    horizon.most_rows = shaping.max_rows.value_or(limits::rows);
  if (!horizon.time) horizon.most_rows = shaping.max_rows.value_or(0);
  return horizon;
}

/// Each kind has its own sequence, so its arrivals do not depend on the other kinds.
std::vector<Nanos> arrivals_of(std::string_view kind, double rate, const Pacing& pacing,
                               const Horizon& horizon) {
  const Nanos end = horizon.time.value_or(longest_time);
  const double expected = std::min(to_seconds(end) * rate, static_cast<double>(horizon.most_rows));
  if (expected >= limits::rows || 8 * expected * sizeof(Row) > static_cast<double>(memory_limit()))
    fail("at that rate it has over 50 M rows, or more than memory holds; lower the rate");
  Random random(hash_numbers({pacing.seed.value_or(0), hash_text(kind)}));
  const bool is_even = pacing.arrivals == Arrivals::constant;
  std::vector<Nanos> times;
  for (double seconds = 0; times.size() < horizon.most_rows;) {
    // Kinds at even paces begin anywhere in their first gap, or they would all come at once.
    const double even_gap = times.empty() ? random.uniform() : 1;
    seconds += (is_even ? even_gap : random.exponential(1)) / rate;
    const Nanos time = from_ms(std::min(seconds * 1000, to_ms(longest_time)));
    if (time <= end || horizon.is_cut) times.push_back(time);
    if (time >= end) break;
  }
  if (times.empty()) fail("at that rate no row comes within {}; raise it", format_duration(end));
  return times;
}

LoadedTrace make_timed_rows(TraceOptions source, const std::vector<Nanos>& times) {
  source.synthetic.conversations = static_cast<uint32_t>(times.size());
  LoadedTrace loaded = read_checked_trace(source);
  for (Row& row : loaded.trace.rows) {
    if (row.turn > 0) continue;
    row.time = times[row.conversation];
    row.timed = true;
  }
  loaded.trace.has_timestamps = true;
  reorder_and_link(loaded.trace);
  return loaded;
}

LoadedTrace read_trace_of(const KindSpec& kind, const TraceOptions& of_run) {
  TraceOptions source = kind.source;
  source.lock = of_run.lock;
  source.timestamps = of_run.timestamps;
  LoadedTrace loaded = read_checked_trace(source);
  loaded.require_sound();
  // Each trace has its own habit, which the mix as a whole would not show.
  decide_history(loaded.trace, of_run.append_history, loaded.findings);
  return loaded;
}

void add_kind(const KindSpec& kind, LoadedTrace part, LoadedTrace& mix) {
  const auto is_of_kind = [number = mix.trace.find_kind(kind.kind)](const Row& row) {
    return row.kind == number;
  };
  if (std::ranges::any_of(mix.trace.rows, is_of_kind))
    fail("the trace has rows of that kind already; choose another name, or raise its copies");
  const TraceIdentity& identity = part.identity;
  mix.shaped.changes.push_back(
      fmt::format("added the kind {}, with {} of {} {}", kind.kind,
                  count_of(part.trace.rows.size(), "row"), identity.name,
                  kind.rate ? fmt::format("at {} a second", format_plain(*kind.rate, 6))
                            : fmt::format("(sha256 {})", identity.sha256)));
  mix.shaped.digest = hash_numbers({mix.shaped.digest.value_or(0), hash_text(identity.sha256)});
  const auto pass_on = [&](const std::vector<std::string>& own, std::vector<std::string>& all) {
    for (const std::string& text : own) all.push_back(fmt::format("{}: {}", kind.kind, text));
  };
  pass_on(part.shaped.changes, mix.shaped.changes);
  pass_on(part.findings.notices, mix.findings.notices);
  pass_on(part.findings.warnings, mix.findings.warnings);

  const uint32_t block_size = mix.trace.block_size;
  join_traces(mix.trace, std::move(part.trace), kind.kind);
  if (mix.trace.block_size != block_size) mix.block_size_origin = "fits all kinds";
  mix.added_files[mix.trace.find_kind(kind.kind).value_or(0)] = identity.file;
}

/// Stands for the trace of a run whose kinds are all added. Its hash is that of their names, and
/// the shaping's digest covers their rows.
LoadedTrace empty_mix(const RunSpec& spec) {
  LoadedTrace mix{.block_size_origin = "fits all kinds", .is_synthetic = true};
  std::vector<std::string> names;
  for (const KindSpec& kind : spec.kinds) {
    if (kind.is_added()) names.push_back(kind.kind);
    mix.is_synthetic &= kind.source.trace.empty();
  }
  mix.identity.name = mix.identity.file = join(names, "+");
  Sha256 digest;
  digest.update(mix.identity.name);
  mix.identity.sha256 = digest.finish();
  return mix;
}

void check_mix(const RunSpec& spec) {
  const Pacing& pacing = spec.pacing;
  if (spec.lanes.count > 0)
    fail("--lanes plays agent trees alone, so --for cannot add a kind; leave out --lanes");
  if (spec.trace.synthetic.is_wanted()) {
    if (!pacing.rate) fail("--isl needs a --rate of its own beside the kinds that --for adds");
  } else if (spec.has_kind_rates() && pacing.timing != Timing::timestamps) {
    fail(
        "--for: a kind with a rate has times of its own, which {} would ignore; leave that out, "
        "and raise the load with --copies",
        pacing.rate ? "--rate" : "a closed loop");
  }
}

/// Says so where a row's own field takes the place of its kind's.
void warn_of_own_fields(const KindSpec& kind, uint32_t number, LoadedTrace& loaded) {
  std::vector<ExtraField> fields = kind.fields();
  if (kind.priority) fields.push_back({"priority"});
  const Trace& trace = loaded.trace;
  for (const ExtraField& field : fields) {
    const auto rows = std::ranges::count_if(trace.rows, [&](const Row& row) {
      const Content& own = trace.contents[row.content];
      return row.kind == number &&
             (own.mode == Content::Mode::payload || !field_named(own.fields, field.name).empty());
    });
    if (rows == 0) continue;
    loaded.findings.warnings.push_back(fmt::format(
        "--for {}: its {} does not reach {} with a payload or a value of their own", kind.kind,
        printable(field.name, 80), count_of(static_cast<size_t>(rows), "row")));
  }
}

}  // namespace

LoadedTrace read_mix(RunSpec& spec) {
  if (!spec.adds_kinds()) return read_checked_trace(spec.trace);
  check_mix(spec);
  Pacing& pacing = spec.pacing;
  const bool has_synthetic_base = spec.trace.synthetic.is_wanted();
  const std::optional<double> base_rate = has_synthetic_base ? pacing.rate : std::nullopt;
  if (has_synthetic_base) {
    pacing.rate.reset();
    pacing.timing = Timing::timestamps;
  }
  if (spec.has_kind_rates()) {
    spec.trace.timestamps = Timestamps::required;
    if (!pacing.seed) pacing.seed = spec.seed.value_or(0);
  }
  LoadedTrace mix = spec.trace.trace.empty() ? empty_mix(spec) : read_checked_trace(spec.trace);
  if (mix.findings.fault_count > 0) return mix;

  const auto add = [&](const KindSpec& kind, const auto& make_rows) {
    try {
      add_kind(kind, make_rows(), mix);
    } catch (const Error& error) {
      fail("--for {}: {}", kind.kind, error.what());
    }
  };
  for (const KindSpec& kind : spec.kinds) {
    if (!kind.source.trace.empty()) add(kind, [&] { return read_trace_of(kind, spec.trace); });
  }
  std::vector<KindSpec> synthetic = spec.kinds;
  if (base_rate)
    synthetic.push_back({kind_label(""), {.synthetic = spec.trace.synthetic}, base_rate});
  std::erase_if(synthetic, [](const KindSpec& kind) { return !kind.rate; });
  if (synthetic.empty()) return mix;
  const Horizon horizon = horizon_of(spec, mix.trace);
  for (const KindSpec& kind : synthetic) {
    add(kind, [&] {
      return make_timed_rows(kind.source,
                             arrivals_of(kind.kind, kind.rate.value_or(1), pacing, horizon));
    });
  }
  return mix;
}

void treat_kinds(RunSpec& spec, LoadedTrace& loaded) {
  Trace& trace = loaded.trace;
  trace.run_fields = spec.body.fields();
  for (const KindSpec& kind : spec.kinds) {
    const uint32_t number = trace.kind_named(kind.kind, "--for");
    if (kind.copies) spec.trace.shaping.kind_copies[kind.kind] = *kind.copies;
    if (!kind.fields().empty()) trace.kind_fields[number] = kind.fields();
    warn_of_own_fields(kind, number, loaded);
  }
}

void set_priorities(const RunSpec& spec, const std::vector<uint32_t>& kinds, PriorityStyle style,
                    Trace& trace) {
  for (const uint32_t number : kinds) {
    const KindSpec* kind = spec.find_kind(kind_label(trace.kinds[number]));
    const bool is_named = kind != nullptr;
    const bool is_asked = is_named && kind->priority;
    const std::vector<ExtraField> given =
        is_named ? spec.body.with(kind->extra).extra : spec.body.extra;
    const bool has_own = !field_named(given, "priority").empty() ||
                         contains(field_named(given, "nvext"), R"("priority")");
    if (!is_asked && (has_own || !ranks_unmarked_last(style))) continue;
    set_field(trace.kind_fields[number],
              priority_field(style, is_asked ? *kind->priority : Priority::normal, given));
  }
}

bool has_priorities(const RunSpec& spec) {
  return std::ranges::any_of(spec.kinds,
                             [](const KindSpec& kind) { return kind.priority.has_value(); });
}

}  // namespace replay
