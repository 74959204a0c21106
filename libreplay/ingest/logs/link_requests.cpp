#include <algorithm>
#include <map>

#include <boost/unordered/unordered_flat_map.hpp>

#include "ingest/logs/logged_requests.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

/// For each request, the place of the turn before it, or Row::none.
using Predecessors = std::vector<uint32_t>;

/// A request follows the longest earlier one that it extends, unless another has done so already.
Predecessors follow_prefixes(const LoggedRequests& log) {
  using Node = PrefixTree::Node;
  Predecessors before(log.requests.size(), Row::none);
  std::multimap<Node, uint32_t> open_ends;
  boost::unordered_flat_map<Node, uint32_t> seen_lengths;  // By the first unit of a branch.
  for (uint32_t place = 0; place < log.requests.size(); ++place) {
    const LoggedRequest& request = log.requests[place];
    const auto branches = log.prefixes->units().branches_of(request.prompt.units);
    bool has_new_unit = false;
    for (size_t i = branches.size(); i-- > 0;) {
      const auto [first, length] = branches[i];
      uint32_t& seen = seen_lengths[first];
      has_new_unit |= length > seen;
      seen = std::max(seen, length);
      if (before[place] != Row::none) continue;
      const Node last = first + (length - (i > 0 ? branches[i - 1].second : 0) - 1);
      // The very same prompt again is a retry, or another user's.
      const bool is_own_end = last == request.prompt.units.last;
      const auto past = is_own_end ? open_ends.lower_bound(last) : open_ends.upper_bound(last);
      if (past == open_ends.begin()) continue;
      const auto end = std::prev(past);
      if (end->first < first) continue;
      before[place] = end->second;
      open_ends.erase(end);
    }
    // If its last unit is cut short, all its others may be a system prompt that everyone has.
    if (!branches.empty() && (request.is_chat || has_new_unit))
      open_ends.emplace(request.prompt.units.last, place);
  }
  return before;
}

/// A turn waits for the one before it, so requests that ran side by side must not be turns of one
/// conversation, whatever their session.
Predecessors follow_sessions(const LoggedRequests& log, Conversion& conversion) {
  constexpr size_t most_open = 64;
  Predecessors before(log.requests.size(), Row::none);
  boost::unordered_flat_map<uint32_t, std::vector<uint32_t>> last_turns;
  for (uint32_t place = 0; place < log.requests.size(); ++place) {
    const LoggedRequest& request = log.requests[place];
    if (request.session == 0) continue;
    std::vector<uint32_t>& open = last_turns[request.session];
    const auto ended = std::ranges::find_if(open.rbegin(), open.rend(), [&](uint32_t other) {
      return log.requests[other].end <= request.start;
    });
    if (ended != open.rend()) {
      before[place] = *ended;
      open.erase(std::prev(ended.base()));
    } else if (!open.empty()) {
      ++conversion.overlapping_turns;
      if (open.size() == most_open) open.erase(open.begin());
    }
    open.push_back(place);
  }
  return before;
}

uint64_t count_links(const Predecessors& before) {
  return before.size() - static_cast<size_t>(std::ranges::count(before, Row::none));
}

}  // namespace

void link_requests(LoggedRequests& log, const ConvertOptions& options, Conversion& conversion) {
  using Turns = ConvertOptions::Turns;
  std::ranges::sort(log.requests, {},
                    [](const LoggedRequest& one) { return std::pair(one.start, one.place); });
  Predecessors before(log.requests.size(), Row::none);
  if (options.turns == Turns::prefix) before = follow_prefixes(log);
  if (options.turns == Turns::session) before = follow_sessions(log, conversion);
  const uint64_t links = count_links(before);
  conversion.conversations = log.requests.size() - links;
  if (options.turns == Turns::session && links == 0)
    conversion.unlinked_turns = count_links(follow_prefixes(log));

  std::vector<bool> has_next(before.size());
  for (const uint32_t place : before) {
    if (place != Row::none) has_next[place] = true;
  }
  // Gateways give a request with no session an id of its own, so ids count only if some repeat.
  const bool keeps_ids = options.turns == Turns::session && links > 0;
  uint32_t sessions = 0;
  for (size_t place = 0; place < before.size(); ++place) {
    uint32_t& session = log.requests[place].session;
    if (before[place] != Row::none) {
      session = log.requests[before[place]].session;
    } else {
      session = has_next[place] || (keeps_ids && session != 0) ? ++sessions : 0;
    }
  }
}

}  // namespace replay
