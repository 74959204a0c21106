// Which requests are the turns of one conversation.

#include <algorithm>
#include <map>
#include <utility>

#include "ingest/block_size.hpp"
#include "ingest/logs/logged_requests.hpp"
#include "trace/conversations.hpp"

namespace replay {
namespace {

/// For each request, the place of the turn before it, or Row::none.
using Predecessors = std::vector<uint32_t>;

/// A request follows the longest earlier request that it extends and that has no next turn yet.
Predecessors follow_prefixes(const LoggedRequests& log) {
  using Node = PrefixTree::Node;
  Predecessors before(log.requests.size(), Row::none);
  std::multimap<Node, uint32_t> open_ends;
  boost::unordered_flat_map<Node, uint32_t> seen_lengths;  // By the first unit of a branch.
  for (uint32_t place = 0; place < log.requests.size(); ++place) {
    const LoggedRequest& request = log.requests[place];
    before[place] = request.follows;
    if (request.is_bound || request.previous_id != 0) continue;
    const PrefixTree::Path units = request.prompt.entry.whole_units;
    const auto branches = log.index.units().branches_of(units);
    bool has_new_unit = false;
    for (size_t i = branches.size(); i-- > 0;) {
      const auto [first, length] = branches[i];
      uint32_t& seen = seen_lengths[first];
      has_new_unit |= length > seen;
      seen = std::max(seen, length);
      if (before[place] != Row::none) continue;
      const Node last = first + (length - (i > 0 ? branches[i - 1].second : 0) - 1);
      // The very same prompt again is a retry, or another user's.
      const bool is_own_end = last == units.last;
      const auto past = is_own_end ? open_ends.lower_bound(last) : open_ends.upper_bound(last);
      if (past == open_ends.begin()) continue;
      const auto end = std::prev(past);
      if (end->first < first) continue;
      before[place] = end->second;
      open_ends.erase(end);
    }
    // If its last unit is cut short, all its others may be a system prompt that everyone has.
    if (!branches.empty() && (request.prompt.is_chat || has_new_unit))
      open_ends.emplace(units.last, place);
  }
  return before;
}

/// A turn waits for the one before it, so requests that ran side by side must not be turns of one
/// conversation, whatever their session.
Predecessors follow_sessions(const LoggedRequests& log, Conversion& conversion) {
  constexpr size_t most_open = 64;
  Predecessors before(log.requests.size(), Row::none);
  boost::unordered_flat_map<uint64_t, std::vector<uint32_t>> last_turns;
  for (uint32_t place = 0; place < log.requests.size(); ++place) {
    const LoggedRequest& request = log.requests[place];
    if (request.session == 0 || request.is_bound) continue;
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

/// The sessions and ids of a trace's rows as a Trace, with a number for each distinct prefix.
Trace outline_of(const LoggedRequests& log) {
  Trace trace;
  boost::unordered_flat_map<uint64_t, uint32_t> sessions{{0, 0}};
  for (const LoggedRequest& request : log.requests) {
    if (!request.is_of_trace) continue;
    const auto [session, is_new] = sessions.try_emplace(request.session, sessions.size());
    if (is_new) trace.sessions.emplace_back();
    std::optional<bool>& appends = trace.sessions[session->second].appends;
    if (request.appends && appends != true) appends = request.appends;
    Row row{.time = request.start,
            .delay = request.delay,
            .first_id = trace.ids.size(),
            .input_length = request.usage.input,
            .index = request.place,
            .session = session->second,
            .timed = request.is_timed};
    if (request.prompt.form == LoggedPrompt::Form::keys) {
      std::ranges::copy(log.index.units().nodes_of(request.prompt.entry.units),
                        std::back_inserter(trace.ids));
      row.id_count = request.prompt.entry.units.length;
    }
    if (row.session != 0 || row.id_count > 0) trace.rows.push_back(row);
  }
  return trace;
}

}  // namespace

void settle_trace(LoggedRequests& log, const ConvertOptions& options) {
  Trace trace = outline_of(log);
  Findings unused;
  const auto size = options.block_size ? options.block_size : infer_block_size(trace);
  trace.block_size = size.value_or(0);
  if (!size) assume_block_size(trace, unused);
  order_and_link(trace);
  decide_history(trace, std::nullopt, unused);
  count_history(trace, unused);

  std::vector<bool> is_bound(trace.sessions.size());
  for (const Row& row : trace.rows) {
    if (row.session != 0 && row.turn > 0 && (trace.appends(row) || !row.timed))
      is_bound[row.session] = true;
  }
  for (const Row& row : trace.rows) {
    LoggedRequest& request = log.requests[row.index];
    if (row.id_count > 0 && request.prompt.unit_tokens == 0)
      request.prompt.unit_tokens = trace.block_size;
    request.is_bound = is_bound[row.session];
    request.appends = request.is_bound && trace.appends(row);
    if (request.is_bound) request.start = request.end = row.time;
  }
}

void follow_chains(LoggedRequests& log) {
  const bool has_chains = std::ranges::any_of(
      log.requests, [](const LoggedRequest& request) { return request.previous_id != 0; });
  boost::unordered_flat_map<uint64_t, uint32_t> places;  // By a response's id, or a bound session.
  for (uint32_t place = 0; place < log.requests.size(); ++place) {
    LoggedRequest& request = log.requests[place];
    const uint64_t wanted = request.is_bound ? request.session : request.previous_id;
    if (const auto before = places.find(wanted); before != places.end()) {
      request.follows = before->second;
      LoggedRequest& earlier = log.requests[before->second];
      if (earlier.session == 0) earlier.session = request.session != 0 ? request.session : wanted;
      request.session = earlier.session;
    }
    if (request.is_bound) {
      places[request.session] = place;
    } else if (has_chains && request.id != 0) {
      places[request.id] = place;
    }
  }
}

void link_requests(LoggedRequests& log, const ConvertOptions& options, Conversion& conversion) {
  using Turns = ConvertOptions::Turns;
  Predecessors before(log.requests.size(), Row::none);
  if (options.turns == Turns::prefix) before = follow_prefixes(log);
  if (options.turns == Turns::session) before = follow_sessions(log, conversion);
  for (size_t place = 0; place < before.size(); ++place) {
    if (log.requests[place].is_bound) before[place] = log.requests[place].follows;
  }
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
    uint64_t& session = log.requests[place].session;
    if (before[place] != Row::none) {
      session = log.requests[before[place]].session;
    } else {
      session = has_next[place] || (keeps_ids && session != 0) ? ++sessions : 0;
    }
  }
}

}  // namespace replay
