#include "results/run_data.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "record/folder.hpp"
#include "record/lines.hpp"
#include "record/measure.hpp"
#include "results/aiperf_folder.hpp"
#include "results/mix/reading.hpp"
#include "scrape/scrape_log.hpp"
#include "scrape/scraped_servers.hpp"
#include "spec/run_json.hpp"

namespace replay {
namespace {

/// For a run that did not write down what became due: it was killed, or is of format 1.
Selection due_by_records(const RunData& run) {
  const Pacing& pacing = run.info.load.pacing;
  Selection selected = run.info.plan.selected;
  if (selected.times_known && !pacing.is_closed_loop()) return selected;
  if (!run.records.empty())
    selected.last_due = std::max(selected.last_due, run.records.back()->start - run.info.start);
  selected.duration = pacing.duration.value_or(selected.last_due);
  selected.times_known = true;
  const bool was_cut =
      run.end && run.end->reason == RunEnd::Reason::finished && run.end->started < selected.rows;
  if (!was_cut && !pacing.is_endless()) return selected;

  // A closed loop's rows are those that it got to before --duration.
  selected = {.rows = std::max<uint64_t>(run.end ? run.end->started : 0, run.records.size()),
              .last_due = selected.last_due,
              .duration = selected.duration,
              .cut = true};
  for (const Record* record : run.records) selected.input_tokens += record->input_length;
  return selected;
}

/// A recording lasts from its first request to its last, however long the proxy stood idle.
void settle_recording(RunData& run) {
  run.infer_plan();
  if (run.end) {
    run.selected.rows = std::max(run.selected.rows, run.end->started);
    run.end->time = run.info.start;
    for (const Record* record : run.records) run.end->time = std::max(run.end->time, record->end);
  }
  constexpr int most_slices = 3600;
  run.info.slice_duration =
      std::chrono::floor<std::chrono::seconds>(run.window().length() / most_slices) + 1s;
  const std::string why = "the traffic was recorded, and not replayed";
  run.unjudged = {.silence = why, .errors = why, .lateness = why};
}

void choose_curve(RunData& run) {
  const Plan& plan = run.info.plan;
  if (run.end && !run.end->capacity_curve.empty()) {
    run.capacity_curve = run.end->capacity_curve;
    for (const Record* record : run.records) run.curve_tokens += record->input_length;
    return;
  }
  // A shard's is the whole run's, and a closed loop may not have got to all the rows of its own.
  if (plan.shard.count > 1) return;
  if (run.info.load.pacing.is_closed_loop() && run.selected.rows != plan.selected.rows) return;
  run.capacity_curve = plan.capacity_curve;
  run.curve_tokens = plan.selected.input_tokens;
}

/// vLLM and SGLang leave the count of cached tokens out of a reply that had no hit. If no reply has
/// one, only their counters can tell a run with no hit from a server that does not report them.
bool counters_show_no_hit(const RunData& run) {
  const ScrapedServers scraped(run.scrapes);
  return scraped.hit_rates(scraped.prompt_side(), run.info.server.metrics.kv_offload).overall ==
         0.0;
}

/// A machine that loses power may leave a file empty, or full of zeros.
std::optional<RunEnd> read_end_if_written(const fs::path& file) {
  if (!is_present(file) ||
      read_file(file).find_first_not_of(std::string_view("\0 \r\n", 4)) == std::string::npos)
    return std::nullopt;
  return read_run_end(file);
}

void check_start(const RunData& run, const fs::path& file) {
  if (run.records.empty()) return;
  const Nanos lead = run.records.front()->start - run.info.start;
  if (lead <= run.info.plan.whole.last_due + (365 * 24h)) return;
  fail("{}: start_ns: is over a year before the first record; restore the file as the run wrote it",
       file.string());
}

std::optional<fs::path> find_newer_shard(const fs::path& folder, Nanos start) {
  for (const fs::path& shard : shard_folders_in(folder)) {
    try {
      if (read_run_info(shard / run_file::info).start > start) return shard;
    } catch (const Error&) {
      continue;  // The merged folder does not need its shards.
    }
  }
  return std::nullopt;
}

void check_records(const RunData& run, const fs::path& file) {
  std::vector<uint64_t> rows;
  rows.reserve(run.records.size());
  for (const Record* record : run.records) rows.push_back(record->index);
  std::ranges::sort(rows);
  const auto twice = std::ranges::adjacent_find(rows);
  if (twice == rows.end() && rows.size() <= run.selected.rows) return;
  fail("{}: {}; restore the file as the run wrote it", file.string(),
       twice != rows.end()
           ? fmt::format("session_num: {} has more than one record", *twice)
           : fmt::format("has more records than the run's {} rows", run.selected.rows));
}

/// The first chunk from `from` on that no straight line from the mark fits, together with those
/// before it, or else their count. The chunk before `from` is the mark's.
size_t end_of_even_pace(std::span<const Nanos> chunks, size_t from, ChunkMark mark,
                        double tolerance) {
  // The paces, in chunks a nanosecond, that fit all chunks since the mark.
  double slowest = 0;
  double fastest = HUGE_VAL;
  double count = 0;
  for (size_t i = from; i < chunks.size(); ++i) {
    ++count;
    // A burst needs a mark only at its end, which no later chunk's pace will fit.
    if (chunks[i] <= mark.time) {
      slowest = HUGE_VAL;
      continue;
    }
    const double per_time = 1 / static_cast<double>((chunks[i] - mark.time).count());
    if (count * per_time < slowest || count * per_time > fastest) return i;
    slowest = std::max(slowest, (count - tolerance) * per_time);
    fastest = std::min(fastest, (count + tolerance) * per_time);
  }
  return chunks.size();
}

/// The fewest points, as a greedy pass finds them, whose straight lines stay within about a chunk
/// or 1% of a reply of when the chunks really came. A reply at an even pace needs two.
std::vector<ChunkMark> marks_of(std::span<const Nanos> chunks) {
  const double tolerance = std::max(static_cast<double>(chunks.size()) / 100, 1.0);
  ChunkMark last{chunks.front(), 1};
  std::vector<ChunkMark> marks;
  for (size_t next = 1; true;) {
    marks.push_back(last);
    next = end_of_even_pace(chunks, next, last, tolerance);
    last = {std::max(chunks[next - 1], last.time), static_cast<double>(next)};
    if (next == chunks.size()) break;
  }
  marks.push_back(last);
  return marks;
}

void note_longest_gap(Record& record, std::span<const Nanos> chunks) {
  Span longest{chunks.front(), chunks.front()};
  const auto note = [&](Span gap) {
    if (gap.length() > longest.length()) longest = gap;
  };
  if (record.failure) note({chunks.back(), record.end - record.start});
  for (size_t i = 1; i < chunks.size(); ++i) note({chunks[i - 1], chunks[i]});
  record.before_longest_gap = longest.from;
  record.longest_gap = longest.length();
}

void note_signals(RunData& run, const Record& record, std::span<const Nanos> chunks) {
  const Nanos stall = run.info.rules.stall;
  Nanos from = chunks.front();
  for (size_t i = 1; i < chunks.size() && record.longest_gap > stall; ++i) {
    if (chunks[i] - chunks[i - 1] <= stall) continue;
    run.signals.push_back({record.start + from, record.start + chunks[i - 1]});
    from = chunks[i];
  }
  run.signals.push_back({record.start + from, record.start + chunks.back()});
}

void note_pace(RunData& run, const Record& record, std::span<const Nanos> chunks) {
  constexpr Nanos length = DecodeInterval::length;
  auto next = run.decode_intervals.end();
  for (size_t i = 1; i < chunks.size(); ++next) {
    const std::pair place(record.url_index, (record.start + chunks[i]) / length);
    if (next == run.decode_intervals.end() || next->first != place)
      next = run.decode_intervals.try_emplace(place).first;
    const Nanos end = ((place.second + 1) * length) - record.start;
    DecodeInterval interval = next->second;
    for (; i < chunks.size() && chunks[i] < end; ++i) {
      ++interval.gaps;
      // A gap that spans many intervals is one request's pause, and would swamp the others' pace.
      interval.sum += std::clamp<Nanos>(chunks[i] - chunks[i - 1], 0ns, 2 * length);
    }
    next->second = interval;
  }
}

/// Sums up the times of a reply's chunks, which are too many to keep. There is at least one.
void note_chunks(RunData& run, Record& record, std::span<const Nanos> chunks) {
  record.first_chunk = chunks.front();
  note_longest_gap(record, chunks);
  note_signals(run, record, chunks);
  note_pace(run, record, chunks);
  note_reading(record, chunks);
  record.chunk_marks = marks_of(chunks);
  if (!record.failure && run.is_measured(record)) run.chunk_gaps.add_gaps(chunks);
}

}  // namespace

void GapSamples::add(const Record& record, std::span<const Nanos> chunks) {
  constexpr size_t most = 16'384;
  constexpr size_t most_of_a_reply = 15;  // Odd, so that no stride keeps to one place in replies.
  if (record.failure || chunks.size() < 2) return;
  const size_t gaps = chunks.size() - 1;
  const size_t count = std::min(gaps, most_of_a_reply);
  for (size_t i = 0; i < count; ++i) {
    if (offered_++ % stride_ != 0) continue;
    const size_t place = (2 * i + 1) * gaps / (2 * count);
    gaps_.push_back({&record, {record.start + chunks[place], record.start + chunks[place + 1]}});
  }
  if (gaps_.size() < most) return;
  for (size_t i = 0; 2 * i < gaps_.size(); ++i) gaps_[i] = gaps_[2 * i];
  gaps_.resize((gaps_.size() + 1) / 2);
  stride_ *= 2;
}

bool RunData::divides_servers() const {
  return std::ranges::any_of(info.kinds, &KindTreatment::has_own_servers) ||
         (info.simulation && is_disaggregated() &&
          info.simulation->deployment.local_prefill_tokens > 0);
}

bool RunData::is_disaggregated() const {
  if (info.simulation) return info.simulation->deployment.is_disaggregated();
  return info.server.claims_fresh_hits || ScrapedServers(scrapes).is_disaggregated();
}

size_t RunData::server_count() const {
  if (!info.simulation) return info.server.urls.size();
  const serving::Deployment& deployment = info.simulation->deployment;
  return is_disaggregated() && !divides_servers() ? deployment.prefill_workers : deployment.workers;
}

std::vector<Nanos> RunData::add(Record record) {
  if (!is_from_other_tool()) settle_itl(record);  // An older release did not.
  if (record.metrics[Metric::itl]) ++replies_with_itl;
  if (streams(record) && record.lacks_itl(1))
    ++(record.lacks_itl() ? replies_lacking_itl : short_replies_lacking_itl);
  std::vector<Nanos> chunks = std::exchange(record.chunks, {});
  if (!chunks.empty()) note_chunks(*this, record, chunks);
  if (record.failure) {
    dead_waits.push_back({record.start + (chunks.empty() ? 0ns : chunks.back()), record.end});
  } else if (chunks.empty()) {
    signals.push_back({record.end, record.end});
  }
  record.metrics.set(Metric::ttft_from_ready, record.from_ready(Metric::ttft_from_due));
  record.metrics.set(Metric::latency_from_ready, record.from_ready(Metric::latency_from_due));
  cache_reported |= record.metrics[Metric::usage_cached] && !info.server.claims_fresh_hits;
  gap_samples.add(storage.emplace_back(std::move(record)), chunks);
  return chunks;
}

void RunData::add_warmup(Span request) {
  warmup = {warmup.from > 0ns ? std::min(warmup.from, request.from) : request.from,
            std::max(warmup.to, request.to)};
}

void RunData::index() {
  records.reserve(storage.size());
  for (const Record& record : storage) records.push_back(&record);
  std::ranges::stable_sort(
      records, {}, [](const Record* record) { return std::pair(record->start, record->index); });
  std::ranges::sort(signals, {}, &Span::from);
  if (info.simulation) unjudged.lateness = "a simulated client is never late";
  if (!timed_window()) unjudged.silence = "the simulation has no latencies";
}

void RunData::infer_plan() {
  if (!records.empty()) info.start = records.front()->start;
  info.load.body.stream = std::ranges::any_of(
      storage, [](const Record& record) { return record.metrics[Metric::ttft].has_value(); });
  selected = {.rows = records.size(), .times_known = false};
  if (!records.empty()) selected.duration = selected.last_due = records.back()->start - info.start;
}

Span RunData::window() const {
  Span span{info.start, std::max(info.start, end ? end->time : 0ns)};
  for (const Record* record : records) span.to = std::max(span.to, record->end);
  return span;
}

Span RunData::measured_window() const {
  const Span whole = window();
  return {std::min(whole.from + info.aiperf.measurement_start.value_or(0ns), whole.to), whole.to};
}

Records RunData::measured_among(Records by_start) const {
  const auto first =
      std::ranges::find_if(by_start, [&](const Record* record) { return is_measured(*record); });
  return {first, by_start.end()};
}

std::optional<Span> RunData::timed_window() const {
  return info.has_times() ? std::optional(window()) : std::nullopt;
}

std::string RunData::server_name(uint32_t index) const {
  if (index < info.server.urls.size()) return info.server.urls[index];
  if (!info.simulation) return fmt::format("server {}", index);
  const bool only_prefills = index < info.simulation->deployment.prefill_workers;
  return fmt::format("{}worker {}", only_prefills ? "prefill " : "", index);
}

std::string client_of(const RunData& run) {
  return run.tool.empty() ? "replay " + run.info.replay_version : run.tool;
}

RunData load_run(const fs::path& folder, const std::optional<RunEnd>& end,
                 std::optional<RunData> with_records) {
  if (!is_present(folder / run_file::info)) {
    if (const auto files = find_aiperf_files(folder)) return load_aiperf_run(*files);
    if (!shard_folders_in(folder).empty())
      fail("{0} holds the shards of a run; join them with `replay merge {0}`", folder.string());
    if (is_present(folder / run_file::sweep))
      fail("{} holds a sweep; give one of its point-* folders", folder.string());
    fail("{} is not a run folder: it has neither {} nor {}; give the folder that the run named",
         folder.string(), run_file::info, run_file::records);
  }
  RunData run = with_records ? std::move(*with_records) : RunData();
  run.info = read_run_info(folder / run_file::info);
  run.end = end;
  if (!end) run.end = read_end_if_written(folder / run_file::end);
  if (run.info.merged.shards > 0) run.newer_shard = find_newer_shard(folder, run.info.start);
  if (!with_records) {
    run.last_line_cut = read_records(
        folder / run_file::records, [&](Record record) { run.add(std::move(record)); },
        [&](Nanos start, Nanos stop) { run.add_warmup({start, stop}); });
  }
  run.index();
  if (run.is_recording()) {
    settle_recording(run);
    return run;
  }
  check_start(run, folder / run_file::info);
  run.scrapes = read_scrape_log(folder / run_file::scrapes, run.info.server.metrics.sources);

  run.selected = run.end && run.end->due ? *run.end->due : due_by_records(run);
  check_records(run, folder / run_file::records);
  if (!run.info.server.claims_fresh_hits && !run.cache_reported)
    run.cache_reported = counters_show_no_hit(run);
  choose_curve(run);
  return run;
}

}  // namespace replay
