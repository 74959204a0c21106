#include "schedule/open_play.hpp"

#include <algorithm>

namespace replay {

OpenPlay::OpenPlay(const Conversations& conversations, const Play& play)
    : trace_(&conversations.trace()),
      rows_(conversations.rows_of(play.conversation).first(play.turns)),
      unfinished_(play.turns) {
  waits_.resize(rows_.size());
  for (const uint32_t row : rows_) {
    for (const Edge& edge : edges_from(row)) {
      Waits* waits = waits_of(edge.to);
      if (waits == nullptr) continue;
      ++waits->edges;
      if (edge.kind == Edge::Kind::join) ++waits->joins;
    }
  }
  waits_.front().is_next = true;
}

void OpenPlay::started(uint32_t row, Nanos now, const Delay& delay, std::vector<Ready>& ready) {
  const size_t first = ready.size();
  waits_of(row)->has_begun = true;
  for (const Edge& edge : edges_from(row)) {
    if (edge.after == Edge::After::start) meet(edge, now + delay(edge), false, ready);
  }
  skip_cut_rows(now, first, ready);
}

void OpenPlay::finished(uint32_t row, Nanos now, const Delay& delay, std::vector<Ready>& ready) {
  const size_t first = ready.size();
  --unfinished_;
  for (const Edge& edge : edges_from(row)) {
    if (edge.after == Edge::After::end) meet(edge, now + delay(edge), false, ready);
  }
  skip_cut_rows(now, first, ready);
}

void OpenPlay::end_stream_at(uint32_t row) {
  for (const Edge& edge : edges_from(row)) {
    Waits* next = waits_of(edge.to);
    if (next != nullptr && edge.kind == Edge::Kind::turn) next->is_cut = true;
  }
}

std::vector<uint32_t> OpenPlay::skip_to(Nanos time) {
  const auto is_past = [&](uint32_t row) { return trace_->rows[row].time < time; };
  std::vector<uint32_t> last_turns;
  std::vector<Ready> ignored;  // `resume` finds them again.
  for (const uint32_t row : rows_) {
    if (!is_past(row)) continue;
    waits_of(row)->has_begun = true;
    --unfinished_;
    for (const Edge& edge : edges_from(row)) {
      meet(edge, 0ns, false, ignored);
      if (edge.kind == Edge::Kind::turn && !is_past(edge.to)) last_turns.push_back(row);
    }
  }
  return last_turns;
}

std::vector<uint32_t> OpenPlay::next_turns() const {
  std::vector<uint32_t> next;
  for (size_t turn = 0; turn < rows_.size(); ++turn) {
    const Waits& waits = waits_[turn];
    if (waits.is_next && !waits.has_begun && !waits.is_cut) next.push_back(rows_[turn]);
  }
  return next;
}

void OpenPlay::resume(Nanos now, const std::function<Nanos(uint32_t row)>& time_of,
                      std::vector<Ready>& ready) {
  const size_t first = ready.size();
  for (size_t turn = 0; turn < rows_.size(); ++turn) {
    Waits& waits = waits_[turn];
    if (waits.has_begun) continue;
    waits.earliest = waits.is_next ? time_of(rows_[turn]) : now;
    if (waits.edges == 0) ready.push_back({rows_[turn], waits.earliest, waits.is_cut});
  }
  skip_cut_rows(now, first, ready);
}

std::span<const Edge> OpenPlay::edges_from(uint32_t row) const {
  return std::ranges::equal_range(trace_->edges, row, {}, &Edge::from);
}

OpenPlay::Waits* OpenPlay::waits_of(uint32_t row) {
  const uint32_t turn = trace_->rows[row].turn;
  return turn < waits_.size() ? &waits_[turn] : nullptr;
}

void OpenPlay::meet(const Edge& edge, Nanos time, bool is_cut, std::vector<Ready>& ready) {
  Waits* waits = waits_of(edge.to);
  if (waits == nullptr || waits->has_begun) return;
  waits->earliest = std::max(waits->earliest, time);
  waits->is_next |= edge.leads_on();
  waits->is_cut |= edge.leads_on() && is_cut;
  if (edge.kind == Edge::Kind::join) --waits->joins;
  if (--waits->edges == 0) ready.push_back({edge.to, waits->earliest, waits->is_cut});
}

void OpenPlay::skip_cut_rows(Nanos now, size_t first, std::vector<Ready>& ready) {
  for (size_t place = first; place < ready.size(); ++place) {
    if (!ready[place].is_skipped) continue;
    const uint32_t row = ready[place].row;
    waits_of(row)->has_begun = true;
    --unfinished_;
    for (const Edge& edge : edges_from(row)) meet(edge, now, true, ready);
  }
}

}  // namespace replay
