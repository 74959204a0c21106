#include "ingest/formats/weka_trees.hpp"

#include <algorithm>
#include <map>
#include <span>

#include <boost/unordered/unordered_flat_set.hpp>

#include "base/error.hpp"

namespace replay {
namespace {

constexpr uint32_t global_id_space = 0;

/// What the root spawns as one: a sub-agent with all its chains, or a side chain of its own list.
struct Child {
  const RecordedAgent* subagent = nullptr;
  std::vector<Chain> chains;
  uint32_t index = 0;  // In the trace's list.
  Nanos start{};
  Nanos end{};
  uint32_t anchor = 0;
  std::optional<uint32_t> join;
  Nanos group_start{};  // The first start among its kind with the same anchor and join.
};

Nanos end_of(const std::vector<Chain>& chains, Nanos at_least) {
  for (const Chain& chain : chains) {
    for (const RecordedRequest* request : chain.requests)
      at_least = std::max(at_least, request->end);
  }
  return at_least;
}

void attach_to_root(const Chain& root, std::vector<Child>& children) {
  std::map<std::tuple<bool, uint32_t, std::optional<uint32_t>>, std::vector<Child*>> groups;
  for (Child& child : children) {
    for (uint32_t turn = 0; turn < root.requests.size(); ++turn) {
      const RecordedRequest& request = *root.requests[turn];
      if (request.index < child.index) {
        child.anchor = turn;
        child.join.reset();
      } else if (!child.join && turn > 0 && child.end <= request.start + time_slack) {
        child.join = turn;
      }
    }
    groups[{child.subagent != nullptr, child.anchor, child.join}].push_back(&child);
  }
  for (const auto& [key, members] : groups) {
    const Nanos start = std::ranges::min(members, {}, &Child::start)->start;
    for (Child* member : members) member->group_start = start;
  }
}

/// How a turn's prompt follows from the one before, in blocks.
struct Growth {
  uint32_t kept = 0;
  uint32_t reply = 0;     // At most this many of the new blocks are the assistant's.
  bool adds_text = true;  // The prompt has a token beyond the kept blocks.
};

std::vector<Growth> growth_of(const Chain& chain, const PrefixTree& blocks, uint32_t block_size,
                              std::span<const AgentTurn> turns) {
  std::vector<Growth> growth(turns.size());
  std::vector<size_t> authors{0};  // The turns that brought the blocks of the latest prompt.
  for (size_t k = 1; k < turns.size(); ++k) {
    const uint32_t length = turns[k].blocks.length;
    const bool has_tail = chain.requests[k]->input_length > length * block_size;
    Growth& step = growth[k];
    step.kept = blocks.shared_length(turns[k - 1].blocks, turns[k].blocks);
    step.adds_text = has_tail || length > step.kept;
    while (authors.size() > 1 && growth[authors.back()].kept >= step.kept) authors.pop_back();
    if (!step.adds_text) {
      // A prompt must end in a user message, so the last block that it keeps cannot be a reply's.
      Growth& author = growth[authors.back()];
      author.reply = std::min(author.reply, step.kept - 1 - author.kept);
      continue;
    }
    const uint32_t recorded = (chain.requests[k - 1]->output_length + block_size - 1) / block_size;
    step.reply = std::min(recorded, length - step.kept - (has_tail ? 0 : 1));
    authors.push_back(k);
  }
  return growth;
}

/// Divides each prompt of a chain into messages as AgentX does: a turn keeps those of the turn
/// before as far as their ids agree, and adds a reply of the recorded length and a user message.
/// `turns` has one for each request, with its `blocks`.
void lay_out_messages(const Chain& chain, const PrefixTree& blocks, uint32_t block_size,
                      std::span<AgentTurn> turns, std::vector<Message>& messages) {
  const std::vector<Growth> growth = growth_of(chain, blocks, block_size, turns);
  std::vector<uint32_t> prompt;  // Into `messages`.
  const auto add = [&](Speaker speaker, uint32_t first_block) {
    messages.push_back(
        {speaker, first_block, prompt.empty() ? std::nullopt : std::optional(prompt.back())});
    prompt.push_back(static_cast<uint32_t>(messages.size() - 1));
  };
  for (size_t k = 0; k < turns.size(); ++k) {
    uint32_t block = growth[k].kept;
    while (!prompt.empty() && messages[prompt.back()].first_block >= block) prompt.pop_back();
    const bool has_user =
        prompt.size() > 1 || (!prompt.empty() && messages[prompt[0]].speaker == Speaker::user);
    if (k == 0) {
      block = std::min(chain.system_blocks, turns[k].blocks.length);
      if (block > 0) add(Speaker::system, 0);
    } else if (has_user && growth[k].reply > 0) {
      add(Speaker::assistant, block);
      block += growth[k].reply;
    }
    if (chain.requests[k]->input_length > block * block_size) add(Speaker::user, block);
    turns[k].last_message = prompt.back();
    turns[k].message_count = static_cast<uint32_t>(prompt.size());
  }
}

/// Turns one recording into streams, turns and rows.
class TreeRows {
 public:
  TreeRows(Trace& trace, const TreeOptions& options, const Recording& recording,
           const PrefixIndex& ids, PrefixIndex& global_ids)
      : trace_(trace),
        options_(options),
        recording_(recording),
        ids_(ids),
        global_ids_(global_ids) {}

  std::optional<TreeFault> add() {
    std::vector<Chain> chains = chains_of(recording_.root);
    std::vector<Child> children = children_among(chains);
    if (fault_) return fault_;
    const Chain& root = chains.front();
    attach_to_root(root, children);

    trace_.sessions.push_back({.name = recording_.root.id, .appends = false});
    if (!recording_.has_global_ids)
      trace_.id_spaces.push_back({hash_text(recording_.root.id), ids_.tree()});
    add_stream(root, {}, nullptr, 0ns);
    for (const Child& child : children) add_streams(child, *root.requests[child.anchor]);
    for (Stream& stream : std::span(trace_.streams).last(streams_))
      stream.tree_turns = static_cast<uint32_t>(pending_.size());
    add_rows();
    return std::nullopt;
  }

 private:
  struct PendingRow {
    Row row;
    const RecordedRequest* request = nullptr;
  };

  std::vector<Chain> chains_of(const RecordedAgent& agent) {
    if (agent.requests.empty()) return {};
    const bool is_root = &agent == &recording_.root;
    const std::string list =
        is_root ? "requests" : fmt::format("requests[{}].requests", agent.index);
    const uint32_t size = recording_.block_size;
    std::vector<Chain> chains{single_chain(agent, size)};
    try {
      if (options_.splits_agents) chains = split_into_chains(agent, ids_, size);
    } catch (const Error& error) {
      fault_ = {"requests", fmt::format("{}; split the trace", error.what()), list};
    }
    const RecordedRequest& first = *chains.front().requests.front();
    if (first.ids.length < chains.front().system_blocks) {
      fault_ = {
          "hash_ids",
          fmt::format("has {}, but tool_tokens and system_tokens fill {}; correct one of them",
                      count_of(first.ids.length, "id"),
                      count_of(chains.front().system_blocks, "block")),
          fmt::format("{}[{}]", list, first.index)};
    }
    return chains;
  }

  std::vector<Child> children_among(const std::vector<Chain>& root_chains) {
    std::vector<Child> children;
    for (const RecordedAgent& agent : recording_.subagents) {
      Child& child =
          children.emplace_back(Child{&agent, chains_of(agent), agent.index, agent.start});
      child.end =
          agent.duration ? agent.start + *agent.duration : end_of(child.chains, agent.start);
    }
    for (const Chain& side : std::span(root_chains).subspan(1)) {
      const RecordedRequest& first = *side.requests.front();
      children.push_back({nullptr, {side}, first.index, first.start, end_of({side}, first.start)});
    }
    return children;
  }

  void add_streams(const Child& child, const RecordedRequest& anchor) {
    Stream stream{.kind = StreamKind::side,
                  .anchor = child.anchor,
                  .overlaps_anchor = child.group_start < anchor.end && anchor.end > anchor.start,
                  .join = child.join};
    for (const Chain& chain : child.chains) {
      stream.suffix = "::" + chain.label;
      if (const RecordedAgent* agent = child.subagent) {
        stream.kind = StreamKind::subagent;
        stream.suffix = "::sa:" + agent->id + (chain.label.empty() ? "" : ':' + chain.label);
        stream.scope = agent->index + 1;
      }
      const Nanos origin = stream.overlaps_anchor ? anchor.start : child.group_start;
      add_stream(chain, stream, child.subagent, chain.requests.front()->start - origin);
    }
  }

  void add_stream(const Chain& chain, Stream stream, const RecordedAgent* subagent,
                  Nanos first_delay) {
    stream.number = streams_++;
    stream.turns = static_cast<uint32_t>(chain.requests.size());
    stream.id_space = recording_.has_global_ids
                          ? global_id_space
                          : static_cast<uint32_t>(trace_.id_spaces.size() - 1);
    for (uint32_t k = 0; k < stream.turns; ++k) {
      const RecordedRequest& request = *chain.requests[k];
      Nanos delay = k == 0 ? first_delay : request.start - chain.requests[k - 1]->end;
      if (k > 0 && options_.uses_think_time) delay = request.think_time.value_or(delay);
      pending_.push_back({{.time = std::max(request.start, recording_.root.requests.front().start),
                           .delay = std::max(delay, 0ns),
                           .input_length = request.input_length,
                           .output_length = std::max(request.output_length, 1U),
                           .kind = kind_number(stream.kind),
                           .line = recording_.line,
                           .session = static_cast<uint32_t>(trace_.sessions.size() - 1),
                           .stream = static_cast<uint32_t>(trace_.streams.size()),
                           .agent_turn = static_cast<uint32_t>(trace_.agent_turns.size())},
                          &request});
      trace_.agent_turns.push_back(
          {.turn = k,
           .blocks = whole_blocks_of(request),
           .outer_index = subagent != nullptr ? subagent->index : request.index,
           .inner_index = subagent != nullptr ? std::optional(request.index) : std::nullopt,
           .ids = request.ids.length,
           .start = request.start,
           .end = request.end});
    }
    lay_out_messages(chain, recording_.has_global_ids ? global_ids_.tree() : ids_.tree(),
                     recording_.block_size, std::span(trace_.agent_turns).last(stream.turns),
                     trace_.messages);
    trace_.streams.push_back(std::move(stream));
  }

  PrefixTree::Path whole_blocks_of(const RecordedRequest& request) {
    const uint32_t count = request.input_length / recording_.block_size;
    if (count >= request.ids.length && !recording_.has_global_ids) return request.ids;
    std::vector<PrefixTree::Node> nodes = ids_.tree().nodes_of(request.ids);
    nodes.resize(std::min(count, request.ids.length));
    if (nodes.empty()) return {};
    if (!recording_.has_global_ids) return {nodes.back(), count};
    PrefixTree::Path path;
    for (const PrefixTree::Node node : nodes) path = global_ids_.extend(path, ids_.key_of(node));
    return path;
  }

  /// Adds the rows in order of time, and counts the leading ids of each that an earlier row had.
  void add_rows() {
    std::ranges::stable_sort(pending_.begin() + 1, pending_.end(), {}, [&](const PendingRow& one) {
      return std::pair(one.request->start, trace_.agent_turns[one.row.agent_turn].outer_index);
    });
    std::vector<bool> was_sent(ids_.tree().size());
    boost::unordered_flat_set<uint64_t> seen;
    for (auto& [row, request] : pending_) {
      const std::vector<PrefixTree::Node> nodes = ids_.tree().nodes_of(request->ids);
      const auto unsent = std::ranges::partition_point(
          nodes, [&](PrefixTree::Node node) { return was_sent[node]; });
      const auto unseen = std::find_if(unsent, nodes.end(), [&](PrefixTree::Node node) {
        return !seen.contains(ids_.key_of(node));
      });
      trace_.agent_turns[row.agent_turn].seen_ids = static_cast<uint32_t>(unseen - nodes.begin());
      for (const PrefixTree::Node node : std::span(unsent, nodes.end())) {
        was_sent[node] = true;
        seen.insert(ids_.key_of(node));
      }
      row.index = static_cast<uint32_t>(trace_.rows.size());
      trace_.rows.push_back(row);
    }
  }

  Trace& trace_;
  const TreeOptions& options_;
  const Recording& recording_;
  const PrefixIndex& ids_;
  PrefixIndex& global_ids_;
  std::vector<PendingRow> pending_;
  uint32_t streams_ = 0;
  std::optional<TreeFault> fault_;
};

}  // namespace

TreeBuilder::TreeBuilder(Trace& trace, TreeOptions options) : trace_(trace), options_(options) {
  trace.kinds.assign(agent_kinds.begin(), agent_kinds.end());
  trace.id_spaces.resize(global_id_space + 1);
}

std::optional<TreeFault> TreeBuilder::add(const Recording& recording, const PrefixIndex& ids) {
  trace_.block_size = recording.block_size;
  return TreeRows(trace_, options_, recording, ids, global_ids_).add();
}

void TreeBuilder::finish() {
  trace_.id_spaces[global_id_space].blocks = global_blocks_;
  if (trace_.rows.empty()) return;
  const Nanos first = std::ranges::min(trace_.rows, {}, &Row::time).time;
  for (Row& row : trace_.rows) row.time -= first;
  trace_.origin_ms = to_ms(first);
}

}  // namespace replay
