#include "trace/conversations.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "trace/agents/links.hpp"

namespace replay {
namespace {

/// Whether `next` repeats the whole prompt of `turn`, as far as their ids can tell.
std::optional<bool> extends(const Trace& trace, const Row& turn, const Row& next) {
  const auto before = trace.ids_of(turn);
  const auto after = trace.ids_of(next);
  const auto shared =
      static_cast<size_t>(std::ranges::mismatch(before, after).in1 - before.begin());
  // The id of a partial block changes as the block fills.
  const size_t whole = std::min<size_t>(before.size(), turn.input_length / trace.block_size);
  if (whole == 0 && shared == 0) return std::nullopt;
  return shared >= whole && next.input_length >= turn.input_length;
}

struct Evidence {
  size_t turns = 0;  // Later ones, of the sessions that do not say for themselves.
  size_t telling = 0;
  size_t extending = 0;
};

Evidence weigh_turns(const Trace& trace) {
  Evidence evidence;
  for (const Row& row : trace.rows) {
    if (row.next_turn == Row::none || trace.sessions[row.session].appends) continue;
    ++evidence.turns;
    const auto found = extends(trace, row, trace.rows[row.next_turn]);
    if (found) ++evidence.telling;
    if (found == true) ++evidence.extending;
  }
  return evidence;
}

/// Gives each later turn its earliest time: never before the turn before it, and with no
/// timestamp, its delay after that one.
void time_turns(Trace& trace) {
  std::vector<Row*> turns;
  for (Row& row : trace.rows) {
    if (row.session != 0) turns.push_back(&row);
  }
  std::ranges::sort(turns, {},
                    [](const Row* row) { return std::tuple(row->session, row->turn, row->index); });
  for (size_t i = 0; i < turns.size(); ++i) {
    Row& row = *turns[i];
    const Row* before = i > 0 && turns[i - 1]->session == row.session ? turns[i - 1] : nullptr;
    row.turn = before != nullptr ? before->turn + 1 : 0;
    if (before == nullptr) continue;
    row.time = row.timed ? std::max(row.time, before->time)
                         : std::min(before->time + row.delay, longest_time);
  }
}

}  // namespace

void sort_rows(Trace& trace, bool by_conversation) {
  if (by_conversation) {
    std::ranges::stable_sort(trace.rows, {}, &Row::conversation);
    return;
  }
  if (trace.has_trees()) {
    std::ranges::sort(trace.rows, {},
                      [](const Row& row) { return std::pair(row.time, row.index); });
    return;
  }
  if (!std::ranges::is_sorted(trace.rows, {}, &Row::time))
    std::ranges::stable_sort(trace.rows, {}, &Row::time);
  // Turns of one session at one time may stand in the file in any order.
  std::vector<std::vector<size_t>> places(trace.sessions.size());
  for (size_t i = 0; i < trace.rows.size(); ++i) {
    if (trace.rows[i].session != 0) places[trace.rows[i].session].push_back(i);
  }
  for (const std::vector<size_t>& of_session : places) {
    std::vector<Row> turns(of_session.size());
    std::ranges::transform(of_session, turns.begin(),
                           [&](size_t place) { return trace.rows[place]; });
    std::ranges::stable_sort(turns, {}, &Row::turn);
    for (size_t i = 0; i < turns.size(); ++i) trace.rows[of_session[i]] = turns[i];
  }
}

void link_turns(Trace& trace) {
  if (trace.has_trees()) {
    link_trees(trace);
    return;
  }
  std::vector<Row*> latest(trace.sessions.size());
  uint32_t conversations = 0;
  for (uint32_t place = 0; place < trace.rows.size(); ++place) {
    Row& row = trace.rows[place];
    Row* before = latest[row.session];
    if (row.session != 0) latest[row.session] = &row;
    row.next_turn = Row::none;
    row.conversation = before != nullptr ? before->conversation : conversations++;
    row.turn = before != nullptr ? before->turn + 1 : 0;
    if (before != nullptr) before->next_turn = place;
  }
  trace.edges.clear();
  for (uint32_t place = 0; place < trace.rows.size(); ++place) {
    const uint32_t next = trace.rows[place].next_turn;
    if (next != Row::none) trace.edges.push_back({place, next, trace.rows[next].delay});
  }
}

void order_and_link(Trace& trace) {
  if (!trace.has_trees()) time_turns(trace);
  sort_rows(trace);
  link_turns(trace);
}

void settle_history(Trace& trace, std::optional<bool> append, Findings& findings) {
  const Evidence evidence = weigh_turns(trace);
  const bool cumulative = evidence.extending > 0 && 2 * evidence.extending >= evidence.telling;
  for (size_t i = 1; i < trace.sessions.size(); ++i) {
    if (!trace.sessions[i].appends) trace.sessions[i].appends = append.value_or(!cumulative);
  }
  if (evidence.turns > 0 && !append) {
    findings.notices.push_back(
        cumulative ? fmt::format("history: none, as the ids of {} extend those of the turn before, "
                                 "so each row is sent as it stands (--history append changes that)",
                                 count_of(evidence.extending, "turn"))
                   : "history: append, as the turns' ids do not extend each other, so each is sent "
                     "after the earlier turns and their replies (--history none changes that)");
  } else if (cumulative && append == true) {
    findings.warnings.push_back(
        fmt::format("the ids of {} extend those of the turn before, so appending the history sends "
                    "it twice; --history none sends each row as it stands",
                    count_of(evidence.extending, "turn")));
  }
  for (const Row& row : trace.rows) {
    if (row.next_turn == Row::none || !trace.appends(row)) continue;
    Row& next = trace.rows[row.next_turn];
    next.history_length = row.prompt_length() + row.output_length;
    next.earlier_words = row.earlier_words + (trace.is_literal(row) ? 0 : row.input_length);
    if (next.prompt_length() <= limits::tokens) continue;
    findings.add({next.line, "session_id",
                  "with its history the turn is over the limit of 16 M tokens; split the session, "
                  "or use --history none"});
    return;
  }
}

size_t count_conversations(const Trace& trace) {
  return static_cast<size_t>(std::ranges::count(trace.rows, 0, &Row::turn));
}

}  // namespace replay
