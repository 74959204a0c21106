#include "ingest/logs/logged_requests.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "trace/trace.hpp"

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

/// When each request is sent: as in the log, or at a rate, at which later turns get no time.
class SendTimes {
 public:
  SendTimes(const ConvertOptions& options, Nanos origin)
      : options_(options), origin_(origin), random_(options.seed) {}

  std::optional<Nanos> next(const LoggedRequest& request) {
    if (!options_.rate) return request.start - origin_;
    if (request.session != 0 && request.session <= sessions_) return std::nullopt;
    sessions_ = std::max(sessions_, request.session);
    if (seconds_ > to_seconds(longest_time))
      fail("--rate: at {} a second the trace lasts over 50 years; raise it", *options_.rate);
    const Nanos time = from_ms(seconds_ * 1000);
    const double mean_gap = 1 / *options_.rate;
    seconds_ += options_.constant_arrivals ? mean_gap : random_.exponential(mean_gap);
    return time;
  }

 private:
  const ConvertOptions& options_;
  Nanos origin_;
  Random random_;
  double seconds_ = 0;
  uint32_t sessions_ = 0;
};

void write_milliseconds(JsonWriter& json, Nanos time) {
  const auto microseconds = std::chrono::round<std::chrono::microseconds>(time);
  if (microseconds % 1ms == 0us) {
    json.value(microseconds / 1ms);
  } else {
    json.value(to_ms(microseconds));
  }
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

void write_requests(const LoggedRequests& log, const ConvertOptions& options,
                    Conversion& conversion, const WriteText& write) {
  const PrefixTree& blocks = log.prefixes->blocks();
  conversion.block_size = log.prefixes->block_size();
  std::vector<uint32_t> numbers(blocks.size(), PrefixTree::root);
  uint32_t numbered = 0;
  const auto number_of = [&](PrefixTree::Node block) {
    if (numbers[block] == PrefixTree::root) return numbers[block] = numbered++;
    conversion.shared_tokens += conversion.block_size;
    return numbers[block];
  };
  SendTimes times(options, log.requests.front().start);
  std::string text;
  for (const LoggedRequest& request : log.requests) {
    JsonWriter json(text);
    json.object([&] {
      if (const auto time = times.next(request)) {
        write_milliseconds(json.key("timestamp"), *time);
        conversion.span = *time;
      }
      json.field("input_length", request.prompt.tokens);
      if (request.output_length > 0) json.field("output_length", request.output_length);
      if (request.prompt.blocks.length > 0) {
        json.key("hash_ids").array([&] {
          for (const auto block : blocks.nodes_of(request.prompt.blocks))
            json.value(number_of(block));
        });
      }
      if (request.session != 0) {
        json.field("session_id", std::to_string(request.session));
        // Its length covers its history, so none is to be added.
        json.field("context_mode", "message_array_with_responses");
      }
      if (request.kind != 0) json.field("kind", log.kinds[request.kind]);
    });
    text += '\n';
    ++conversion.requests;
    conversion.input_tokens += request.prompt.tokens;
    conversion.output_tokens += request.output_length;
    if (text.size() < limits::mebibyte) continue;
    write(text);
    text.clear();
  }
  write(text);
}

}  // namespace replay
