#include "results/later_start.hpp"

#include <algorithm>

namespace replay {
namespace {

template <typename T>
void lessen(T& value, T by) {
  value -= std::min(value, by);
}

}  // namespace

void start_later(RunData& run, Nanos lead) {
  Selection& selected = run.selected;
  for (const Record& record : run.unmeasured) {
    lessen<uint64_t>(selected.rows, 1);
    lessen<uint64_t>(selected.input_tokens, record.input_length);
    if (selected.output_tokens) lessen<uint64_t>(*selected.output_tokens, record.output_length);
    const auto kind = std::ranges::find(selected.kinds, kind_label(record.kind), &KindRows::kind);
    if (kind != selected.kinds.end()) lessen<uint64_t>(kind->rows, 1);
  }
  lessen(selected.last_due, lead);
  lessen(selected.duration, lead);

  run.info.start += lead;
  Pacing& pacing = run.info.load.pacing;
  if (pacing.duration) lessen(*pacing.duration, lead);
  if (pacing.ramp) lessen(*pacing.ramp, lead);
  run.info.plan.capacity_curve.clear();  // Those are of all the rows.
  if (run.end) {
    run.end->capacity_curve.clear();
    lessen<uint64_t>(run.end->started, run.unmeasured.size());
  }
  for (History& history : run.scrapes) history.begin_at(run.info.start);
}

}  // namespace replay
