#include "experiment/points.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "drive/workload.hpp"
#include "schedule/selection.hpp"

namespace replay {
namespace {

void set_users(RunOptions& run, uint32_t users) {
  constexpr uint32_t requests_a_user = 10;
  WorkloadOptions& workload = run.workload;
  if (workload.lanes.count > 0) {
    workload.lanes.count = users;
    run.command += fmt::format(" --lanes {}", users);
    return;
  }
  Pacing& pacing = workload.pacing;
  pacing.concurrency = users;
  run.command += fmt::format(" --closed-loop --concurrency {}", users);
  if (pacing.duration && !std::exchange(pacing.loop, true)) run.command += " --loop";
  Shaping& shaping = workload.trace.shaping;
  if (workload.trace.synthetic.is_wanted() && !pacing.duration && !shaping.max_rows &&
      !shaping.max_conversations) {
    shaping.max_rows = uint64_t{requests_a_user} * users;
    run.command += fmt::format(" --max-rows {}", *shaping.max_rows);
  }
}

}  // namespace

std::vector<SweptTrace> check_traces(const SweepOptions& options) {
  std::vector<SweptTrace> traces;
  for (const std::string& name : options.traces) {
    if (name == "-")
      fail(
          "a sweep reads its trace for each point, so it cannot come from standard input; give a "
          "file");
    WorkloadOptions reading = options.run.workload;
    if (!options.concurrencies.empty())
      reading = options_at(options, {}, std::ranges::max(options.concurrencies)).workload;
    reading.trace.trace = name;
    auto [loaded, pacing] = prepare_workload(reading);
    loaded.require_sound();
    const Selection selected = select_rows(loaded.trace, pacing);
    const Nanos length = selected.length();
    if (length == 0ns && options.raises_load() && options.concurrencies.empty())
      fail("{}: all its rows are due at once, so it has no rate; give a trace that lasts a while",
           loaded.identity.file);
    std::optional<Nanos> span;
    if (selected.times_known && !pacing.rate) {
      pacing.duration.reset();
      span = select_rows(loaded.trace, pacing).last_due;
    }
    traces.push_back({name, loaded.identity, span,
                      ratio(static_cast<double>(selected.rows), to_seconds(length)).value_or(0)});
  }
  return traces;
}

LoadAxis axis_of(const SweepOptions& options) {
  if (options.traces.size() > 1) return LoadAxis::traces;
  if (!options.concurrencies.empty())
    return options.run.workload.lanes.count > 0 ? LoadAxis::lanes : LoadAxis::concurrency;
  return options.by_copies ? LoadAxis::copies : LoadAxis::speed;
}

SweepFile::Point place_at(double load, LoadAxis axis) {
  return {counts_users(axis) ? fmt::format("point-c{:.0f}", load) : fmt::format("point-{}x", load),
          load};
}

RunOptions options_at(const SweepOptions& options, const SweptTrace& trace, double load) {
  const LoadAxis axis = axis_of(options);
  RunOptions run = options.run;
  Pacing& pacing = run.workload.pacing;
  run.workload.trace.trace = trace.name;
  run.is_sweep_point = run.awaits_idle_server = true;
  if (!trace.name.empty() && !run.workload.trace.inline_rows)
    run.command += ' ' + shell_word(trace.name);
  if (counts_users(axis)) {
    set_users(run, static_cast<uint32_t>(load));
    return run;
  }
  const double speedup = axis == LoadAxis::speed ? load : 1;
  if (!options.raises_load()) return run;
  if (axis == LoadAxis::speed && pacing.rate) {
    *pacing.rate *= speedup;
    run.command += fmt::format(" --rate {}", format_plain(*pacing.rate, 12));
  } else if (axis == LoadAxis::speed) {
    pacing.speed *= speedup;
    run.command += fmt::format(" --speed {}", format_plain(pacing.speed, 12));
  }
  if (axis == LoadAxis::copies) {
    run.workload.trace.shaping.copies *= load;
    run.command += fmt::format(" --copies {}", format_plain(run.workload.trace.shaping.copies, 12));
  }
  // At a high speed the trace may end before --duration does.
  pacing.may_end_early = !trace.span;
  const double seconds = to_seconds(trace.span.value_or(0ns)) / speedup;
  if (trace.span && pacing.duration && seconds < to_seconds(*pacing.duration)) {
    pacing.duration = std::chrono::floor<std::chrono::microseconds>(from_ms(seconds * 1000)) + 2us;
    run.command += fmt::format(" --duration {}", format_plain(to_seconds(*pacing.duration), 15));
  }
  return run;
}

}  // namespace replay
