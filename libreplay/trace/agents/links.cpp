#include "trace/agents/links.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace replay {
namespace {

using Places = std::vector<uint32_t>;  // Into Trace::rows.

class TreeLinker {
 public:
  TreeLinker(Trace& trace, const Places& rows) : trace_(trace), rows_(rows) {}

  void link() {
    std::map<uint32_t, Places> streams;
    std::map<uint32_t, Places> scopes;
    for (const uint32_t row : rows_) {
      streams[turn_at(row).stream].push_back(row);
      scopes[stream_at(row).scope].push_back(row);
    }
    Places root;
    for (auto& [number, turns] : streams) {
      std::ranges::sort(turns, {}, [&](uint32_t row) { return turn_at(row).turn; });
      for (size_t k = 1; k < turns.size(); ++k)
        add({turns[k - 1], turns[k], trace_.rows[turns[k]].delay});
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
    return trace_.forest.stream_of(turn_at(row));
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

  /// A turn waits for those of other streams that had ended when it was recorded to start. It
  /// needs no edge from one that another of them has waited for already.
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
        if (has_ended(other) && turn_at(other).stream != turn_at(row).stream)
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

void link_trees(Trace& trace) {
  std::vector<Places> trees(trace.sessions.size());
  uint32_t conversations = 0;
  for (uint32_t place = 0; place < trace.rows.size(); ++place) {
    Row& row = trace.rows[place];
    Places& tree = trees[row.session];
    row.conversation = tree.empty() ? conversations++ : trace.rows[tree.front()].conversation;
    tree.push_back(place);
  }
  trace.edges.clear();
  for (const Places& tree : trees) {
    if (!tree.empty()) TreeLinker(trace, tree).link();
  }
  std::ranges::stable_sort(trace.edges, {}, &Edge::from);
}

}  // namespace replay
