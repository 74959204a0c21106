#include "results/delivery.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

namespace replay {
namespace {

std::optional<double> share_ready_in_time(const RunData& run) {
  if (!run.info.load.appends_history || run.info.load.pacing.is_closed_loop()) return std::nullopt;
  // The last turns of any trace may be held a little past its last timestamp.
  const Nanos end = run.info.start + scaled(run.selected.length(), 1.05);
  const auto in_time = std::ranges::count_if(run.records, [&](const Record* record) {
    const Nanos wait = from_ms(record->metrics[Metric::turn_wait].value_or(0));
    return wait == 0ns || record->due_or_start() + wait <= end;
  });
  return ratio(static_cast<double>(in_time), static_cast<double>(run.selected.rows));
}

std::optional<SlotUse> slot_use(const RunData& run, const std::optional<Span>& steady) {
  const std::optional<Span> timed = run.timed_window();
  if (!timed) return std::nullopt;
  if (run.info.plan.selected.times_known && !run.info.load.pacing.is_closed_loop())
    return std::nullopt;
  Span window = *timed;
  if (run.selected.length() > 0ns)
    window.to = std::min(window.to, window.from + run.selected.length());
  // The pauses that spread the users are ours, and no sign of a slot with nothing to do.
  if (steady && run.info.load.pacing.spreads_users) window = *steady;
  if (window.length() <= 0ns) return std::nullopt;
  const auto share = [&](Span span) {
    const Span inside{std::max(span.from, window.from), std::min(span.to, window.to)};
    return std::max(to_seconds(inside.length()), 0.0) / to_seconds(window.length());
  };

  SlotUse slots;
  std::map<std::pair<std::string_view, uint32_t>, Nanos> last_ends;  // By session and lap.
  for (const Record* record : run.records) {
    Span held{record->due_or_start(), record->end};
    if (record->tree) {  // Its streams overlap, and share a slot.
      Nanos& last_end = last_ends[{"", record->conversation}];
      if (last_end > 0ns) held.from = last_end;
      last_end = std::max(last_end, record->end);
    } else if (run.info.load.appends_history) {
      Nanos& last_end = last_ends[{record->session, record->lap}];
      if (record->turn > 0 && last_end > 0ns) held.from = last_end;
      last_end = record->end;
    }
    slots.open += share(held);
  }
  for (const Span& wait : run.dead_waits) slots.hung += share(wait);
  // A lane has a tree throughout, also while that thinks before its first measured turn.
  if (run.info.load.pacing.lanes && run.selected.cut)
    slots.open = static_cast<double>(run.info.total_concurrency());
  if (run.info.load.trees) slots.hung = std::min(slots.hung, slots.open);
  return slots;
}

}  // namespace

Delivery delivery_of(const RunData& run, const std::optional<Span>& steady) {
  Delivery delivery{.ready_in_time = share_ready_in_time(run),
                    .conversations = slot_use(run, steady)};
  if (run.info.load.pacing.is_closed_loop()) delivery.slots = delivery.conversations;
  if (run.end && run.is_replay()) {
    delivery.became_due = run.selected.rows;
    delivery.sent = run.end->started;
    if (run.end->reason == RunEnd::Reason::finished) delivery.never_due = run.end->never_due;
  }
  return delivery;
}

}  // namespace replay
