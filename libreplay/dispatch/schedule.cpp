#include "dispatch/schedule.hpp"

#include "base/error.hpp"

namespace replay {

Selection select_rows(const Trace& trace, const Pacing& pacing, Shard shard) {
  if (to_seconds(trace.span()) / pacing.speed > to_seconds(longest_time)) {
    fail("--speed: at {} the trace lasts over 50 years; raise it", pacing.speed);
  }
  Selection selected{.output_tokens = 0};
  std::vector<uint64_t> rows_of_kind(trace.kinds.size());
  for (const Row& row : trace.rows) {
    const Nanos due = due_time(row, pacing);
    selected.cut = pacing.duration && due >= *pacing.duration;
    if (selected.cut) break;
    selected.last_due = due;
    if (!shard.has(row)) continue;
    ++selected.rows;
    selected.input_tokens += row.prompt_length();
    ++rows_of_kind[row.kind];
    if (row.output_length == 0) selected.output_tokens.reset();
    if (selected.output_tokens) *selected.output_tokens += row.output_length;
  }
  for (size_t i = 0; i < rows_of_kind.size(); ++i) {
    if (rows_of_kind[i] > 0)
      selected.kinds.push_back({kind_label(trace.kinds[i]), rows_of_kind[i]});
  }
  selected.duration = pacing.duration.value_or(selected.last_due);
  return selected;
}

std::vector<uint32_t> first_turns_of(const Trace& trace, size_t rows, Shard shard) {
  std::vector<uint32_t> places;
  for (uint32_t place = 0; place < rows; ++place) {
    if (trace.rows[place].turn == 0 && shard.has(trace.rows[place])) places.push_back(place);
  }
  return places;
}

}  // namespace replay
