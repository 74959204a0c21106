#include "schedule/selection.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace replay {

void RowTally::add(const Row& row) {
  ++totals_.rows;
  totals_.input_tokens += row.prompt_length();
  ++rows_of_kind_[row.kind];
  if (row.output_length == 0) totals_.output_tokens.reset();
  if (totals_.output_tokens) *totals_.output_tokens += row.output_length;
}

Selection RowTally::selection(const Pacing& pacing, bool cut) const {
  Selection selected = totals_;
  for (size_t i = 0; i < rows_of_kind_.size(); ++i) {
    if (rows_of_kind_[i] > 0)
      selected.kinds.push_back({kind_label(trace_.kinds[i]), rows_of_kind_[i]});
  }
  selected.cut = cut;
  // A loop that reaches its count of rows first need not fill the duration either.
  const bool ended_early = !cut && (pacing.loop || pacing.may_end_early);
  selected.duration = ended_early ? selected.last_due : pacing.duration.value_or(selected.last_due);
  return selected;
}

bool for_each_planned_row(const Conversations& conversations, const Pacing& pacing,
                          const std::function<void(const PlannedRow&)>& visit) {
  bool cut = false;
  Plays plays(conversations, pacing);
  while (const auto play = plays.next()) {
    if (pacing.is_endless() && play->number == conversations.size()) return true;
    for (const uint32_t place : conversations.rows_of(play->conversation).first(play->turns)) {
      const Row& row = conversations.trace().rows[place];
      const Nanos earliest = conversations.time_of(row, *play, pacing);
      if (pacing.is_over_at(earliest)) {
        cut = true;
      } else {
        visit({row, *play, earliest, pacing.uses_timestamps() && (row.timed || row.turn == 0)});
      }
    }
  }
  return cut || plays.was_cut();
}

Selection select_rows(const Trace& trace, const Pacing& pacing, Shard shard) {
  if (pacing.uses_timestamps() &&
      to_seconds(trace.span()) / pacing.speed > to_seconds(longest_time))
    fail("--speed: at {} the trace lasts over 50 years; raise it", pacing.speed);
  RowTally tally(trace);
  bool times_known = true;
  const bool cut =
      for_each_planned_row(Conversations(trace), pacing, [&](const PlannedRow& planned) {
        tally.note_due(planned.earliest);
        times_known &= planned.is_exact;
        if (shard.has(planned.play.number)) tally.add(planned.row);
      });
  Selection selected = tally.selection(pacing, cut);
  if (pacing.rate && selected.last_due >= longest_time)
    fail("at a rate of {} a second the run lasts over 50 years; raise the rate", *pacing.rate);
  selected.times_known = times_known;
  return selected;
}

size_t rows_in_reach(const Trace& trace, const Pacing& pacing) {
  if (pacing.timing != Timing::timestamps) return trace.rows.size();
  const auto end = std::ranges::partition_point(trace.rows, [&](const Row& row) {
    return !pacing.is_over_at(at_speed(row.time, pacing.speed));
  });
  return static_cast<size_t>(end - trace.rows.begin());
}

Selection combined(Selection first, const Selection& second) {
  first.rows += second.rows;
  first.input_tokens += second.input_tokens;
  first.last_due = std::max(first.last_due, second.last_due);
  first.duration = std::max(first.duration, second.duration);
  first.cut |= second.cut;
  if (!second.output_tokens) first.output_tokens.reset();
  if (first.output_tokens) *first.output_tokens += second.output_tokens.value_or(0);
  for (const KindRows& more : second.kinds) {
    const auto known = std::ranges::find(first.kinds, more.kind, &KindRows::kind);
    if (known == first.kinds.end()) {
      first.kinds.push_back(more);
    } else {
      known->rows += more.rows;
    }
  }
  return first;
}

}  // namespace replay
