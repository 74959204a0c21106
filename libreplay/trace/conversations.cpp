#include "trace/conversations.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/limits.hpp"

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

/// Of the later turns of the sessions that do not say whether they append their history.
struct TurnCounts {
  size_t all = 0;
  size_t with_ids = 0;  // Enough of them to tell whether the turn extends the one before.
  size_t extending = 0;
};

TurnCounts count_extending_turns(const Trace& trace) {
  TurnCounts turns;
  for (const Row& row : trace.rows) {
    if (row.next_turn == Row::none || trace.sessions[row.session].appends) continue;
    ++turns.all;
    const auto found = extends(trace, row, trace.rows[row.next_turn]);
    if (found) ++turns.with_ids;
    if (found == true) ++turns.extending;
  }
  return turns;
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

void sort_by_time(Trace& trace) {
  // Agent trees that begin together keep the order of their dataset, however they were moved.
  const auto key = [](const Row& row) {
    return std::pair(row.time, row.is_agent_turn() ? row.index : 0);
  };
  if (!std::ranges::is_sorted(trace.rows, {}, key)) std::ranges::stable_sort(trace.rows, {}, key);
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

using Places = std::vector<uint32_t>;  // Into Trace::rows.

/// Links a conversation of several streams, and numbers its turns so that every edge leads forward.
/// Shaping may have dropped any of its rows.
class TreeLinker {
 public:
  TreeLinker(Trace& trace, const Places& rows) : trace_(trace), rows_(rows) {}

  void link() {
    std::map<uint32_t, Places> streams;
    std::map<uint32_t, Places> scopes;
    for (const uint32_t row : rows_) {
      streams[trace_.rows[row].stream].push_back(row);
      scopes[stream_at(row).scope].push_back(row);
    }
    Places root;
    for (auto& [number, turns] : streams) {
      for (size_t k = 1; k < turns.size(); ++k) {
        trace_.rows[turns[k - 1]].next_turn = turns[k];
        add({turns[k - 1], turns[k], trace_.rows[turns[k]].delay});
      }
      trace_.rows[turns.back()].next_turn = Row::none;
      if (stream_at(turns.front()).kind == StreamKind::root) {
        root = turns;
      } else {
        link_to_root(turns, root);
      }
    }
    for (auto& [number, scope] : scopes) add_barriers(scope);
    number_turns();
  }

 private:
  [[nodiscard]] const AgentTurn& turn_at(uint32_t row) const {
    return trace_.turn_of(trace_.rows[row]);
  }
  [[nodiscard]] const Stream& stream_at(uint32_t row) const {
    return trace_.stream_of(trace_.rows[row]);
  }

  void add(Edge edge) {
    if (trace_.edges.size() + edges_.size() >= limits::edges) {
      fail(
          "the trace {}: requests: so many overlap that the trees have over {} waits between "
          "them; give fewer traces, or split this one",
          trace_.sessions[trace_.rows[edge.to].session].name, format_count(limits::edges));
    }
    edges_.push_back(edge);
  }

  void link_to_root(const Places& turns, const Places& root) {
    const Stream& stream = stream_at(turns.front());
    const auto turn_number = [&](uint32_t row) { return turn_at(row).turn; };
    const auto after_anchor = std::ranges::upper_bound(root, stream.anchor, {}, turn_number);
    if (after_anchor != root.begin()) {
      add({*std::prev(after_anchor), turns.front(), trace_.rows[turns.front()].delay,
           stream.overlaps_anchor ? Edge::After::start : Edge::After::end, Edge::Kind::spawn});
    }
    const auto join =
        std::ranges::lower_bound(root, stream.join.value_or(Row::none), {}, turn_number);
    if (join != root.end()) add({.from = turns.back(), .to = *join, .kind = Edge::Kind::join});
  }

  /// A turn waits for the turns of other streams that had ended when it was recorded to start.
  /// Edges that follow from other edges are left out.
  void add_barriers(Places& scope) {
    std::ranges::stable_sort(scope, {}, [&](uint32_t row) { return turn_at(row).start; });
    const auto precedes = [&](uint32_t first, Nanos start) {
      return turn_at(first).start < start && turn_at(first).end <= start;
    };
    Places frontier;
    for (const uint32_t row : scope) {
      const auto has_ended = [&](uint32_t other) { return precedes(other, turn_at(row).start); };
      if (const auto latest = std::ranges::find_if(frontier.rbegin(), frontier.rend(), has_ended);
          latest != frontier.rend()) {
        const Nanos start = turn_at(*latest).start;
        std::erase_if(frontier, [&](uint32_t other) { return precedes(other, start); });
      }
      for (const uint32_t other : frontier) {
        if (has_ended(other) && trace_.rows[other].stream != trace_.rows[row].stream)
          add({.from = other, .to = row, .kind = Edge::Kind::barrier});
      }
      frontier.push_back(row);
    }
  }

  /// Sorts the rows topologically, the earliest first. Times that contradict the order of the
  /// file's list can make a cycle, which is broken at its earliest row.
  void number_turns() {
    std::ranges::stable_sort(edges_, {}, &Edge::from);
    std::map<uint32_t, uint32_t> waits;  // Of the rows that have no number yet.
    for (const uint32_t row : rows_) waits[row] = 0;
    for (const Edge& edge : edges_) ++waits[edge.to];
    std::set<uint32_t> ready{rows_.front()};
    for (const auto& [row, count] : waits) {
      if (count == 0) ready.insert(row);
    }
    std::set<uint32_t> led_to;
    for (uint32_t turn = 0; !waits.empty(); ++turn) {
      const uint32_t row =
          ready.empty() ? waits.begin()->first : ready.extract(ready.begin()).value();
      waits.erase(row);
      trace_.rows[row].turn = turn;
      // A stream that has lost its anchor keeps its distance from the tree's first row.
      if (turn > 0 && !led_to.contains(row)) {
        trace_.edges.push_back({rows_.front(), row,
                                trace_.rows[row].time - trace_.rows[rows_.front()].time,
                                Edge::After::start, Edge::Kind::spawn});
      }
      for (const Edge& edge : std::ranges::equal_range(edges_, row, {}, &Edge::from)) {
        const auto waiting = waits.find(edge.to);
        if (waiting == waits.end()) continue;
        trace_.edges.push_back(edge);
        if (edge.leads_on()) led_to.insert(edge.to);
        if (--waiting->second == 0) ready.insert(edge.to);
      }
    }
  }

  Trace& trace_;
  const Places& rows_;
  std::vector<Edge> edges_;
};

}  // namespace

void link_turns(Trace& trace) {
  std::vector<Row*> latest(trace.sessions.size());
  std::vector<bool> has_several_streams(trace.sessions.size());
  uint32_t conversations = 0;
  for (uint32_t place = 0; place < trace.rows.size(); ++place) {
    Row& row = trace.rows[place];
    Row* before = latest[row.session];
    if (row.session != 0) latest[row.session] = &row;
    row.next_turn = Row::none;
    row.conversation = before != nullptr ? before->conversation : conversations++;
    row.turn = before != nullptr ? before->turn + 1 : 0;
    if (before == nullptr) continue;
    before->next_turn = place;
    if (before->stream != row.stream) has_several_streams[row.session] = true;
  }
  trace.edges.clear();
  std::map<uint32_t, Places> trees;
  for (uint32_t place = 0; place < trace.rows.size(); ++place) {
    const Row& row = trace.rows[place];
    if (has_several_streams[row.session]) {
      trees[row.session].push_back(place);
    } else if (row.next_turn != Row::none) {
      trace.edges.push_back({place, row.next_turn, trace.rows[row.next_turn].delay});
    }
  }
  for (const auto& [session, rows] : trees) TreeLinker(trace, rows).link();
  if (!trees.empty()) std::ranges::stable_sort(trace.edges, {}, &Edge::from);
}

void order_and_link(Trace& trace) {
  time_turns(trace);
  sort_by_time(trace);
  link_turns(trace);
}

void reorder_and_link(Trace& trace) {
  // A tree's turns are numbered along its edges, which need not be the order of their times.
  for (uint32_t place = 0; place < trace.rows.size(); ++place) trace.rows[place].turn = place;
  order_and_link(trace);
}

void decide_history(Trace& trace, std::optional<bool> append, Findings& findings) {
  const TurnCounts turns = count_extending_turns(trace);
  const bool cumulative = turns.extending > 0 && 2 * turns.extending >= turns.with_ids;
  for (size_t i = 1; i < trace.sessions.size(); ++i) {
    if (!trace.sessions[i].appends) trace.sessions[i].appends = append.value_or(!cumulative);
  }
  if (turns.all > 0 && !append) {
    findings.notices.push_back(
        cumulative ? fmt::format("history: none, as the ids of {} extend those of the turn before, "
                                 "so each row is sent as it stands (--history append changes that)",
                                 count_of(turns.extending, "turn"))
                   : "history: append, as the turns' ids do not extend each other, so each is sent "
                     "after the earlier turns and their replies (--history none changes that)");
  } else if (cumulative && append == true) {
    findings.warnings.push_back(
        fmt::format("the ids of {} extend those of the turn before, so appending the history sends "
                    "it twice; --history none sends each row as it stands",
                    count_of(turns.extending, "turn")));
  }
}

void count_history(Trace& trace, Findings& findings) {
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
