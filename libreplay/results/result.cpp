#include "results/result.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "results/figures.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

std::vector<LengthBand> bands_by_length(const RunData& run) {
  constexpr uint64_t first_edge = 256;
  std::map<uint64_t, std::vector<const Record*>> by_edge;
  for (const Record* record : run.records) {
    const double length = record->known_length().value_or(0);
    if (!record->metrics[Metric::ttft] || length <= 0) continue;
    uint64_t edge = first_edge;
    while (static_cast<double>(edge) <= std::min(length, 1e12)) edge *= 2;
    by_edge[edge].push_back(record);
  }
  std::vector<LengthBand> bands;
  bands.reserve(by_edge.size());
  for (const auto& [edge, records] : by_edge) {
    bands.push_back({edge == first_edge ? 0 : edge / 2, edge,
                     distribution_of(values_of(records, Metric::ttft)).value_or(Distribution()),
                     reported_hit_rate(run, records)});
  }
  return bands;
}

/// When the first request was due. Windows are cut from its start, as AIPerf's slices are, but are
/// placed from the start of the schedule, as the servers' series are.
Nanos lead_of(const RunData& run) {
  const Record& first = *run.records.front();
  return std::max(first.due_or_start() - run.info.start, 0ns);
}

/// The output tokens that came in each window from `origin`. Nothing if no reply has a count.
std::vector<double> output_by_window(const RunData& run, Nanos origin, Nanos width) {
  std::vector<double> tokens;
  for (const Record* record : run.records) {
    const auto output = record->metrics[Metric::output_tokens];
    if (!output) continue;
    const int64_t last = std::max(record->end - origin - 1ns, record->start - origin) / width;
    tokens.resize(std::max(tokens.size(), static_cast<size_t>(last) + 1));
    for (int64_t place = (record->start - origin) / width; place <= last; ++place) {
      const Nanos from = origin + (place * width);
      tokens[static_cast<size_t>(place)] += *output * share_within(*record, {from, from + width});
    }
  }
  return tokens;
}

std::vector<Window> windows_of(const RunData& run, Nanos width) {
  if (run.records.empty()) return {};
  const Nanos origin = run.records.front()->start;
  const Nanos last = std::ranges::max(run.records, {}, &Record::end)->end;
  const Concurrency concurrency(run);
  const std::vector<double> output = output_by_window(run, origin, width);
  // Pages show the times from when a request was ready, and data.json those from its send.
  constexpr std::array metrics{Metric::ttft,
                               Metric::itl,
                               Metric::latency,
                               Metric::ttft_from_ready,
                               Metric::latency_from_ready,
                               Metric::longest_stall};
  std::vector<Window> windows;
  Records left = run.records;
  for (Nanos from = origin; from < last; from += width) {
    const Span time{from, std::min(from + width, last)};
    const Records started(left.begin(),
                          std::ranges::lower_bound(left, from + width, {}, &Record::start));
    left = left.subspan(started.size());
    const double tokens = windows.size() < output.size() ? output[windows.size()] : 0;
    Window& window = windows.emplace_back(
        Window{lead_of(run) + from - origin, time.length(), time.length() < width,
               figures_of(run, started, time.length(), metrics), started.empty() && tokens == 0});
    window.figures.add(total::concurrency, concurrency.over(time));
    for (const Slo& slo : run.info.rules.slos) {
      if (!slo.kind || window.of_kinds.contains(*slo.kind)) continue;
      std::vector<const Record*> own(started.begin(), started.end());
      std::erase_if(own,
                    [&](const Record* record) { return kind_label(record->kind) != slo.kind; });
      window.of_kinds[*slo.kind] = figures_of(run, own, time.length(), metrics);
    }
    if (!output.empty() && run.timed_window())
      window.figures.set(total::output_rate, time.per_second(tokens));
  }
  while (!windows.empty() && windows.back().is_empty) windows.pop_back();
  return windows;
}

/// The place of the window in which a request was due. A request that was sent on time is due in
/// the window in which it started, even at the very edge.
int64_t window_when_due(const RunData& run, const Record& record, Nanos due, Nanos width) {
  const Record& first = *run.records.front();
  if (record.start - due < 10ms) return (record.start - first.start) / width;
  return std::max(due - first.due_or_start(), 0ns) / width;
}

/// Rows leave the cap in order, so those with no record are all due after the last one with, unless
/// they waited for a turn or were in another shard.
void add_offered_rates(const RunData& run, Nanos width, std::vector<Window>& windows) {
  std::map<int64_t, double> due_in;
  for (const Record* record : run.records) {
    if (record->due) ++due_in[window_when_due(run, *record, *record->due, width)];
  }
  if (due_in.empty() || run.info.load.pacing.is_closed_loop()) return;
  const bool knows_all = run.records.size() == run.selected.rows;
  if (!knows_all && (run.info.load.appends_history || run.info.merged.shards > 0)) return;
  const int64_t last_place = due_in.rbegin()->first;
  for (int64_t place = 0; Window & window : windows) {
    if (!knows_all && place >= last_place) return;
    window.offered_rate = ratio(due_in[place++], to_seconds(window.length));
  }
}

std::vector<SlowestRequest> slowest_of(const RunData& run, const Waits& waits) {
  const bool streams = run.info.load.body.stream;
  std::vector<const Wait*> timed;
  for (const Wait& wait : waits.all()) {
    if (wait.record->metrics[streams ? Metric::ttft : Metric::latency]) timed.push_back(&wait);
  }
  const auto last = timed.begin() + std::min<ptrdiff_t>(std::ssize(timed), 10);
  std::ranges::partial_sort(timed, last, {}, [](const Wait* wait) {
    return std::pair(-wait->total(), wait->record->index);
  });
  std::vector<SlowestRequest> slowest;
  for (const Wait* wait : std::span(timed.begin(), last)) {
    slowest.push_back({wait->record, streams ? std::optional(wait->own) : std::nullopt,
                       streams ? std::optional(wait->behind_others()) : std::nullopt,
                       waits.backlog_of(*wait)});
  }
  return slowest;
}

void replace_slos(RunData& run, const std::vector<Slo>& slos) {
  if (!run.timed_window())
    fail("--slo: the run is a simulation with no latencies to judge; leave it out");
  Selection& selected = run.selected;
  if (selected.kinds.empty()) {
    std::map<std::string, uint64_t> recorded;
    for (const Record* record : run.records) ++recorded[kind_label(record->kind)];
    for (const auto& [kind, rows] : recorded) selected.kinds.push_back({kind, rows});
  }
  check_slos(slos, selected, run.info.load.body.stream);
  run.info.rules.slos = slos;
}

}  // namespace

OfferedLoad offered_load(const Selection& selected) {
  const auto rate = [&](uint64_t count) {
    return ratio(static_cast<double>(count), to_seconds(selected.length()));
  };
  return {rate(selected.rows), rate(selected.input_tokens),
          selected.output_tokens ? rate(*selected.output_tokens) : std::nullopt};
}

Breakdown break_down(const RunData& run, const Waits& waits) {
  const bool offers_load = run.selected.times_known && !run.info.load.pacing.is_closed_loop();
  const Nanos width = window_width(run);
  Breakdown breakdown{offers_load ? offered_load(run.selected) : OfferedLoad(),
                      bands_by_length(run), width, windows_of(run, width), slowest_of(run, waits)};
  add_offered_rates(run, width, breakdown.windows);
  return breakdown;
}

std::vector<std::string> labels_of(const std::vector<fs::path>& folders) {
  std::vector<fs::path> rests(folders.size());
  std::ranges::transform(folders, rests.begin(), [](const fs::path& folder) {
    return (fs::absolute(folder) / "").lexically_normal().parent_path();
  });
  const size_t distinct = std::set(rests.begin(), rests.end()).size();
  std::vector<std::string> labels(folders.size());
  do {
    const bool all_alike = distinct > 1 && std::ranges::all_of(rests, [&](const fs::path& rest) {
                             return rest.filename() == rests.front().filename();
                           });
    for (size_t i = 0; i < labels.size(); ++i) {
      if (!all_alike)
        labels[i] = rests[i].filename().string() + (labels[i].empty() ? "" : "/") + labels[i];
      rests[i] = rests[i].parent_path();
    }
  } while (std::set(labels.begin(), labels.end()).size() < distinct);
  for (std::string& label : labels) label = printable(label, 120);
  return labels;
}

Results load_results(const std::vector<fs::path>& folders, const std::vector<Slo>& slos,
                     std::optional<uint32_t> gpus) {
  Results results;
  const std::vector<std::string> labels = labels_of(folders);
  for (size_t i = 0; i < folders.size(); ++i) {
    RunData run = load_run(folders[i]);
    if (!slos.empty()) replace_slos(run, slos);
    if (gpus) run.info.gpus = gpus;
    results.emplace_back(std::move(run), labels[i]);
  }
  // A run's own label takes the place of its folder's name, unless another run has the same.
  std::map<std::string, size_t> uses;
  for (const Result& result : results) ++uses[result.run.info.label];
  for (Result& result : results) {
    const std::string& own = result.run.info.label;
    if (!own.empty() && uses[own] == 1 && std::ranges::count(labels, own) == 0) result.label = own;
  }
  return results;
}

Result::Result(RunData data, std::string name) : label(std::move(name)), run(std::move(data)) {
  const Waits waits(run);
  summary = summarize(run, waits);
  breakdown = break_down(run, waits);
}

}  // namespace replay
