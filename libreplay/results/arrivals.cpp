#include "results/arrivals.hpp"

#include <algorithm>
#include <cmath>

#include "results/goodput.hpp"

namespace replay {
namespace {

/// The share of a reply that had come by `time`.
double share_by(const Record& record, Nanos time) {
  if (time >= record.end) return 1;
  if (time <= record.start) return 0;
  const std::vector<ChunkMark>& marks = record.chunk_marks;
  if (marks.empty()) return to_ms(time - record.start) / to_ms(record.end - record.start);
  const auto next = std::ranges::upper_bound(marks, time - record.start, {}, &ChunkMark::time);
  if (next == marks.begin()) return 0;
  if (next == marks.end()) return 1;
  const ChunkMark& last = *std::prev(next);
  const double along = to_ms(time - record.start - last.time) / to_ms(next->time - last.time);
  return std::lerp(last.chunks, next->chunks, along) / marks.back().chunks;
}

}  // namespace

double share_within(const Record& record, Span span) {
  return share_by(record, span.to) - share_by(record, span.from);
}

Work work_within(const RunData& run, Records records, Span span) {
  Work work;
  double chunks = 0;      // Of the replies that succeeded.
  double cut_chunks = 0;  // Of those that were cut off.
  const auto add = [](std::optional<double>& sum, std::optional<double> tokens, double share) {
    if (tokens) sum = sum.value_or(0) + (*tokens * share);
  };
  for (const Record* record : records) {
    const double share = share_within(*record, span);
    const double count = record->chunk_marks.empty() ? 0 : record->chunk_marks.back().chunks;
    if (record->outcome() == Outcome::cancelled && record->output_length > 0) {
      cut_chunks += share * count;
      const double part = share * std::min(count / record->output_length, 1.0);
      work.requests += part;
      add(work.input_tokens, record->input_length, part);
    } else if (!record->failure) {
      chunks += share * count;
      work.requests += share;
      if (share > 0 && meets_objectives(run, *record)) work.good_requests += share;
      add(work.input_tokens, record->metrics[Metric::input_tokens], share);
      add(work.output_tokens, record->metrics[Metric::output_tokens], share);
    }
  }
  // A reply that was cut off has no count, so its chunks are taken to be as large as the others.
  if (chunks > 0) add(work.output_tokens, work.output_tokens, cut_chunks / chunks);
  return work;
}

}  // namespace replay
