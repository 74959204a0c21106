#include "ingest/formats/weka_chains.hpp"

#include <algorithm>
#include <map>
#include <span>

#include <boost/unordered/unordered_flat_set.hpp>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "trace/prefix_index.hpp"

namespace replay {
namespace {

using RequestList = std::vector<const RecordedRequest*>;

/// A chain while it grows.
struct OpenChain {
  RequestList requests;                  // Empty once appended to another chain.
  const RecordedRequest* tip = nullptr;  // The last request that has ids.
  const RecordedRequest* forked_from = nullptr;
  uint32_t depth = 0;  // The ids that its first request shares with `forked_from`.

  [[nodiscard]] const RecordedRequest& first() const { return *requests.front(); }
  [[nodiscard]] Nanos end() const {
    return std::ranges::max(requests, {}, &RecordedRequest::end)->end;
  }
};

bool may_follow(const RecordedRequest& next, const RecordedRequest& before) {
  return next.model == before.model && before.end <= next.start + time_slack;
}

/// A first request that is unrelated to the rest, such as one that asks for a title, must not be
/// taken for the start of the main chain.
bool is_preamble(const RecordedRequest& first, std::span<const RecordedRequest> rest,
                 const PrefixIndex& ids) {
  constexpr uint32_t longest_title = 64;
  const PrefixTree& tree = ids.tree();
  const auto shares_start = [&](const RecordedRequest& other) {
    return tree.shared_length(first.ids, other.ids) > 0;
  };
  if (rest.empty() || first.ids.length == 0 || std::ranges::any_of(rest, shares_start))
    return false;
  if (first.output_length <= longest_title) return true;
  boost::unordered_flat_set<uint64_t> own;
  for (const PrefixTree::Node node : tree.nodes_of(first.ids)) own.insert(ids.key_of(node));
  const auto is_own = [&](PrefixTree::Node node) { return own.contains(ids.key_of(node)); };
  return std::ranges::none_of(rest, [&](const RecordedRequest& other) {
    return std::ranges::any_of(tree.nodes_of(other.ids), is_own);
  });
}

class Splitter {
 public:
  explicit Splitter(const PrefixTree& tree) : tree_(tree) {}

  /// The main chain, and then the others by their first requests.
  std::vector<OpenChain> split(std::span<const RecordedRequest> requests) {
    for (const RecordedRequest& request : requests) {
      OpenChain* chain = &chains_.front();
      if (request.ids.length > 0 && chain->tip != nullptr) chain = extended_by(request);
      if (chain == nullptr) chain = &fork_for(request);
      chain->requests.push_back(&request);
      if (request.ids.length > 0) chain->tip = &request;
    }
    follow_compactions();
    std::erase_if(chains_, [](const OpenChain& chain) { return chain.requests.empty(); });
    return std::move(chains_);
  }

 private:
  /// A request continues the chain whose last request has the same model, had ended, and has ids
  /// that begin its own. Null if there is none, so that the request starts a chain.
  OpenChain* extended_by(const RecordedRequest& request) {
    const std::vector<PrefixTree::Node> nodes = tree_.nodes_of(request.ids);
    OpenChain* longest = nullptr;
    for (OpenChain& chain : chains_) {
      const PrefixTree::Path tip = chain.tip->ids;
      if (tip.length > nodes.size() || nodes[tip.length - 1] != tip.last) continue;
      if (longest != nullptr && tip.length <= longest->tip->ids.length) continue;
      if (may_follow(request, *chain.tip)) longest = &chain;
    }
    return longest;
  }

  OpenChain& fork_for(const RecordedRequest& request) {
    if (chains_.size() == limits::streams)
      fail("the list falls into more than the limit of {} streams", format_count(limits::streams));
    OpenChain fork;
    for (const OpenChain& chain : chains_) {
      const uint32_t depth = tree_.shared_length(chain.tip->ids, request.ids);
      if (depth == 0 || depth < fork.depth) continue;
      if (depth > fork.depth || chain.tip->ids.length > fork.forked_from->ids.length)
        fork = {.forked_from = chain.tip, .depth = depth};
    }
    return chains_.emplace_back(fork);
  }

  /// An agent that rewrites its context looks like a fork of a chain that never goes on.
  void follow_compactions() {
    std::map<uint32_t, OpenChain*> to_visit;  // By the tip's place in the list.
    for (OpenChain& chain : chains_) {
      if (chain.tip != nullptr) to_visit.emplace(chain.tip->index, &chain);
    }
    while (!to_visit.empty()) {
      OpenChain& chain = *to_visit.extract(to_visit.begin()).mapped();
      OpenChain* sequel = chain.requests.empty() ? nullptr : sequel_of(*chain.tip);
      if (sequel == nullptr) continue;
      std::ranges::copy(std::exchange(sequel->requests, {}), std::back_inserter(chain.requests));
      const RecordedRequest* old_tip = std::exchange(chain.tip, sequel->tip);
      for (OpenChain& fork : chains_) {
        if (fork.forked_from != old_tip || fork.requests.empty()) continue;
        if (const uint32_t depth = tree_.shared_length(chain.tip->ids, fork.first().ids)) {
          fork.forked_from = chain.tip;
          fork.depth = depth;
        }
      }
      to_visit[chain.tip->index] = &chain;
    }
  }

  OpenChain* sequel_of(const RecordedRequest& tip) {
    OpenChain* deepest = nullptr;
    for (OpenChain& fork : chains_) {
      if (fork.forked_from != &tip || fork.requests.empty() || fork.tip == &tip) continue;
      const bool is_new_task = fork.first().start - tip.end > 1h && 2 * fork.depth < tip.ids.length;
      if (is_new_task || !may_follow(fork.first(), tip)) continue;
      // Within the slack, a later chain could otherwise take in an earlier one.
      if (&fork.first() < &tip) continue;
      if (deepest == nullptr || fork.depth > deepest->depth) deepest = &fork;
    }
    return deepest;
  }

  const PrefixTree& tree_;
  std::vector<OpenChain> chains_{1};
};

/// Labels each group of three or more chains that forked from one request and ran side by side.
std::map<const OpenChain*, std::string> label_worker_groups(std::span<const OpenChain> sides) {
  struct Group {
    std::vector<const OpenChain*> members;
    Nanos end{};
  };
  std::vector<Group> groups;
  std::map<const RecordedRequest*, size_t> latest_group;  // By the request that they fork from.
  for (const OpenChain& chain : sides) {
    if (chain.forked_from == nullptr) continue;
    const auto [latest, is_first] = latest_group.try_emplace(chain.forked_from);
    if (is_first || groups[latest->second].end <= chain.first().start) {
      latest->second = groups.size();
      groups.push_back({.end = chain.end()});
    }
    Group& group = groups[latest->second];
    group.members.push_back(&chain);
    group.end = std::max(group.end, chain.end());
  }
  std::erase_if(groups, [](const Group& group) { return group.members.size() < 3; });
  std::map<const OpenChain*, std::string> labels;
  for (size_t group = 0; group < groups.size(); ++group) {
    for (size_t member = 0; member < groups[group].members.size(); ++member)
      labels[groups[group].members[member]] = fmt::format("wg:{:03}_{:03}", group, member);
  }
  return labels;
}

/// Whether the chain is a single call that goes to another model, is short, or sums up a long text.
bool is_auxiliary(const OpenChain& chain, uint32_t main_model, uint32_t longest_main_input) {
  const RecordedRequest& request = chain.first();
  const uint32_t output = request.output_length;
  const bool is_short = request.input_length < std::max(16'384U, longest_main_input / 10);
  const bool is_summary = output > 0 && output < 4000 && request.input_length > 20 * output;
  return chain.requests.size() == 1 && (request.model != main_model || is_short || is_summary);
}

uint32_t system_blocks_of(const RecordedAgent& agent, uint32_t block_size) {
  return (agent.system_tokens + block_size - 1) / block_size;
}

}  // namespace

std::vector<Chain> split_into_chains(const RecordedAgent& agent, const PrefixIndex& ids,
                                     uint32_t block_size) {
  std::span<const RecordedRequest> requests = agent.requests;
  const uint32_t system_blocks = system_blocks_of(agent, block_size);
  std::vector<Chain> chains{{.system_blocks = system_blocks}};
  if (is_preamble(requests.front(), requests.subspan(1), ids)) {
    chains.front().requests.push_back(&requests.front());
    requests = requests.subspan(1);
  }
  const std::vector<OpenChain> found = Splitter(ids.tree()).split(requests);
  const OpenChain& main = found.front();
  std::ranges::copy(main.requests, std::back_inserter(chains.front().requests));
  std::ranges::sort(chains.front().requests);  // By address, which is by start.

  const std::span<const OpenChain> sides = std::span(found).subspan(1);
  auto group_labels = label_worker_groups(sides);
  const uint32_t longest =
      std::ranges::max(main.requests, {}, &RecordedRequest::input_length)->input_length;
  const auto opening = std::ranges::find_if(
      main.requests, [](const RecordedRequest* request) { return request->ids.length > 0; });
  for (const OpenChain& side : sides) {
    const size_t number = chains.size() - 1;
    std::string label = std::move(group_labels[&side]);
    if (label.empty()) label = fmt::format("fa:{:03}", number);
    if (is_auxiliary(side, main.first().model, longest)) label = fmt::format("aux:{:03}", number);
    const bool has_system =
        ids.tree().shared_length((*opening)->ids, side.first().ids) >= system_blocks;
    chains.push_back({side.requests, std::move(label), has_system ? system_blocks : 0});
  }
  return chains;
}

Chain single_chain(const RecordedAgent& agent, uint32_t block_size) {
  Chain chain{.system_blocks = system_blocks_of(agent, block_size)};
  for (const RecordedRequest& request : agent.requests) chain.requests.push_back(&request);
  return chain;
}

}  // namespace replay
