#include "results/run_data.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "record/folder.hpp"
#include "results/aiperf_folder.hpp"
#include "scrape/scrape_log.hpp"

namespace replay {
namespace {

/// A closed loop has no schedule: its rows are those that it got to before --duration.
void settle_closed_loop(RunData& run) {
  Selection& selected = run.info.selected;
  if (!run.records.empty()) selected.last_due = run.records.back()->start - run.info.start;
  selected.duration = run.info.pacing.duration.value_or(selected.last_due);
  if (!run.end || run.end->reason != RunEnd::Reason::finished || run.end->started >= selected.rows)
    return;
  selected = {.rows = std::max<uint64_t>(run.end->started, run.records.size()),
              .last_due = selected.last_due,
              .duration = selected.duration,
              .cut = true};
  for (const Record* record : run.records) selected.input_tokens += record->input_length;
  run.info.capacity_curve.clear();
}

}  // namespace

void RunData::add(Record record) {
  const std::vector<Nanos> chunks = std::exchange(record.chunks, {});
  if (chunks.empty() && !record.failure) signals.push_back({record.end, record.end});
  for (size_t i = 0; i < chunks.size(); ++i) {
    const Nanos gap = i > 0 ? std::max(chunks[i] - chunks[i - 1], 0ns) : 0ns;
    const Nanos time = record.start + chunks[i];
    if (i == 0 || gap > info.rules.stall) signals.push_back({time, time});
    signals.back().to = time;
    if (i > 0 && !record.failure) chunk_gaps.add(gap);
  }
  cache_reported |= record.metrics[Metric::usage_cached].has_value();
  storage.push_back(std::move(record));
}

void RunData::index() {
  records.reserve(storage.size());
  for (const Record& record : storage) records.push_back(&record);
  std::ranges::stable_sort(records, {}, &Record::start);
  std::ranges::sort(signals, {}, &Span::from);
}

Span RunData::window() const {
  Span span{info.start, std::max(info.start, end ? end->time : 0ns)};
  for (const Record* record : records) span.to = std::max(span.to, record->end);
  return span;
}

std::string client_of(const RunData& run) {
  return run.tool.value_or("replay " + run.info.replay_version);
}

RunData load_run(const fs::path& folder) {
  if (!is_present(folder / run_file::info)) {
    if (is_present(folder / run_file::records)) return load_aiperf_folder(folder);
    if (!shard_folders_in(folder).empty())
      fail("{0} holds the shards of a run; join them with `replay merge {0}`", folder.string());
    fail("{} is not a run folder: it has neither {} nor {}; give the folder that the run named",
         folder.string(), run_file::info, run_file::records);
  }
  RunData run{.info = read_run_info(folder / run_file::info)};
  if (is_present(folder / run_file::end)) run.end = read_run_end(folder / run_file::end);
  run.last_line_cut = read_records(folder, [&](Record record) { run.add(std::move(record)); });
  run.index();
  run.scrapes = read_scrape_log(folder / run_file::scrapes, run.info.metrics.sources);

  std::vector<uint32_t> rows;
  rows.reserve(run.records.size());
  for (const Record* record : run.records) rows.push_back(record->index);
  std::ranges::sort(rows);
  const auto twice = std::ranges::adjacent_find(rows);
  if (twice != rows.end() || rows.size() > run.info.selected.rows) {
    fail("{}: {}; restore the file as the run wrote it", (folder / run_file::records).string(),
         twice != rows.end()
             ? fmt::format("session_num: {} has more than one record", *twice)
             : fmt::format("has more records than the run's {} rows", run.info.selected.rows));
  }
  if (run.info.shard.count > 1) run.info.capacity_curve.clear();  // It is the whole run's.
  if (run.info.pacing.closed_loop) settle_closed_loop(run);
  return run;
}

}  // namespace replay
