#include "ingest/logs/miss_finder.hpp"

#include <algorithm>
#include <ranges>

#include <boost/unordered/unordered_flat_set.hpp>

#include "base/hash.hpp"
#include "ingest/logs/prompt_change.hpp"

namespace replay {
namespace {

constexpr size_t most_equal_ends = 64;

/// Of all that comes before the messages.
uint64_t header_key(const LoggedRequest& request) {
  const Outline& outline = request.prompt.outline;
  return hash_numbers({request.model, outline.system, outline.tools.last});
}

bool have_same_session(const LoggedRequest& a, const LoggedRequest& b) {
  return a.session != 0 && a.session == b.session;
}

/// Whether `rest`, which follows the messages of an earlier request, is what one more turn adds:
/// the reply, and then whatever answers it.
bool is_one_turn(std::span<const PartKey> rest) {
  return !rest.empty() && rest.front().is_reply() &&
         std::ranges::is_partitioned(rest, &PartKey::is_reply);
}

}  // namespace

uint64_t MissFinder::family_key(const LoggedRequest& request, uint64_t session) const {
  const Outline& outline = request.prompt.outline;
  return hash_numbers({session, request.model, log_.outlines.family_of(outline), outline.tool_set});
}

uint32_t MissFinder::latest_with(uint64_t key) const {
  const auto found = latest_.find(key);
  return found != latest_.end() ? found->second : Row::none;
}

/// The earlier request with the most messages that `request` begins with all of. Many
/// conversations may open alike, so it prefers one of the same session and header.
uint32_t MissFinder::longest_prefix(const LoggedRequest& request) const {
  const PrefixTree::Path messages = request.prompt.outline.messages;
  const uint64_t header = header_key(request);
  const uint64_t family = family_key(request, 0);
  const auto likeness = [&](uint32_t place) {
    const LoggedRequest& other = log_.requests[place];
    return std::tuple(have_same_session(request, other), header_key(other) == header,
                      family_key(other, 0) == family, !turns_[place].has_next, place);
  };
  const std::vector<PrefixTree::Node> nodes = log_.outlines.tree().nodes_of(messages);
  for (const PrefixTree::Node node : nodes | std::views::reverse) {
    const auto ends = ends_.find(node);
    if (ends == ends_.end()) continue;
    const auto [same_session, same_header, same_family, is_open, place] =
        likeness(std::ranges::max(ends->second, {}, likeness));
    // The same messages under another header are no later turn, but another program's request.
    if (node == messages.last
            ? same_header
            : same_session || same_family || ends->second.size() < most_equal_ends)
      return place;
  }
  return Row::none;
}

/// A client that rewrites or shortens its history mostly leaves the newest messages alone.
uint32_t MissFinder::by_last_messages(std::span<const PartKey> messages) const {
  bool is_answered = false;
  for (const PartKey message : messages | std::views::reverse) {
    is_answered |= message.is_reply();
    const auto owner = is_answered ? owners_.find(message.bits()) : owners_.end();
    if (owner == owners_.end() || owner->second == Row::none || turns_[owner->second].has_next)
      continue;
    const PrefixTree::Path theirs = outline_at(owner->second).messages;
    // Requests with the same examples in front of their question share a reply too.
    if (!message.is_reply() || messages.size() > theirs.length) return owner->second;
  }
  return Row::none;
}

/// One session may also hold separate questions and tasks, each with messages of its own.
bool MissFinder::replaces_history_of(uint32_t place, const LoggedRequest& request) const {
  const Outline& outline = request.prompt.outline;
  if (log_.requests[place].end > request.start) return false;
  const bool is_first_turn = turns_[place].conversation == place;
  if (is_first_turn) return outline_at(place).messages.length == 1 && outline.messages.length >= 3;
  if (outline.messages.length > 1 || outline.has_summary) return true;
  // A summary is much longer than the task with which the conversation began.
  const auto size_of_last = [&](const Outline& one) {
    return log_.outlines.parts_of(one.messages).back().bytes();
  };
  const Outline& opening = outline_at(turns_[place].conversation);
  return opening.messages.length > 0 && size_of_last(outline) > 2 * size_of_last(opening);
}

uint32_t MissFinder::turn_before(const LoggedRequest& request,
                                 std::span<const PartKey> messages) const {
  if (request.previous_id != 0) return request.follows;
  if (messages.empty()) return Row::none;
  const uint32_t prefix = longest_prefix(request);
  const auto rest = messages.subspan(prefix != Row::none ? outline_at(prefix).messages.length : 0);
  const bool goes_on = prefix != Row::none && (rest.empty() || rest.front().is_reply());
  if (goes_on && (rest.empty() || !turns_[prefix].has_next)) return prefix;
  if (const uint32_t owner = by_last_messages(messages); owner != Row::none) return owner;
  if (prefix != Row::none && !is_one_turn(rest)) {
    // No request led to this history, so it is no branch of the conversation but its summary.
    const uint32_t latest = turns_[turns_[prefix].conversation].latest;
    if (outline_at(latest).messages.length > messages.size()) return latest;
  }
  const uint32_t latest =
      request.session != 0 ? latest_with(family_key(request, request.session)) : Row::none;
  if (latest != Row::none && replaces_history_of(latest, request)) return latest;
  return goes_on ? prefix : Row::none;
}

void MissFinder::remember(uint32_t before, std::span<const PartKey> messages) {
  const auto place = static_cast<uint32_t>(turns_.size());
  const LoggedRequest& request = log_.requests[place];
  turns_.push_back({.conversation = before != Row::none ? turns_[before].conversation : place});
  turns_[turns_.back().conversation].latest = place;
  if (before != Row::none) turns_[before].has_next = true;
  if (messages.empty() || request.previous_id != 0) return;

  const PrefixTree::Node end = request.prompt.outline.messages.last;
  auto& ends = ends_[end];
  if (ends.size() == most_equal_ends) ends.erase(ends.begin());
  ends.push_back(place);
  for (const PartKey message : messages.last(std::min<size_t>(messages.size(), 2))) {
    const auto [owner, is_new] = owners_.try_emplace(message.bits(), place);
    const bool is_repeat =
        owner->second != Row::none && outline_at(owner->second).messages.last == end;
    owner->second = is_new || is_repeat ? place : Row::none;
  }
  for (const uint64_t key :
       {header_key(request), family_key(request, 0), family_key(request, request.session)})
    latest_[key] = place;
  if (before != Row::none) latest_[later_turns_key(request)] = place;
}

Lineage MissFinder::follow_next() {
  const LoggedRequest& request = log_.requests[turns_.size()];
  const std::vector<PartKey> messages = log_.outlines.parts_of(request.prompt.outline.messages);
  Lineage lineage{.before = turn_before(request, messages)};
  const auto compared_with = [&](uint32_t place, Kinship kinship) {
    return find_change(log_.outlines, log_.requests[place], request, kinship, block_size_);
  };
  if (lineage.before != Row::none && !messages.empty()) {
    const PromptChange change = compared_with(
        lineage.before, request.previous_id != 0 ? Kinship::chained : Kinship::next_turn);
    lineage.extends_it = change.is_none;
    lineage.change = change.miss;
    // The same first question again is another user's. With a history, it is another try.
    if (request.previous_id == 0 && std::ranges::none_of(messages, &PartKey::is_reply) &&
        outline_at(lineage.before).messages.last == request.prompt.outline.messages.last)
      lineage.before = Row::none;
  } else if (const uint32_t longer = latest_with(later_turns_key(request));
             longer != Row::none && request.prompt.outline.has_summary && request.session == 0) {
    // Which conversation it sums up is not known, so the latest stands in for it.
    lineage.change = compared_with(longer, Kinship::next_turn).miss;
  } else if (!messages.empty() && latest_with(header_key(request)) == Row::none) {
    if (const uint32_t relative = latest_with(family_key(request, 0)); relative != Row::none)
      lineage.change = compared_with(relative, Kinship::same_program).miss;
  }
  remember(lineage.before, messages);
  lineage.conversation = turns_.back().conversation;
  return lineage;
}

std::optional<uint32_t> shortfall_of(uint32_t expected, bool is_exact, uint32_t cached) {
  const uint32_t slack =
      is_exact ? std::clamp(expected / 4, 32U, largest_page) : 32 + (expected / 3);
  return cached + slack < expected ? std::optional(expected - cached) : std::nullopt;
}

void find_misses(const LoggedRequests& log, Conversion& conversion) {
  const auto has_text = [](const LoggedRequest& request) {
    return request.prompt.form == LoggedPrompt::Form::text;
  };
  if (conversion.sharing.is_contradicted() || std::ranges::none_of(log.requests, has_text)) return;
  // Some servers log 0 for what they do not know, so a model's counts need a hit among them.
  boost::unordered_flat_set<uint32_t> models_with_hits;
  for (const LoggedRequest& request : log.requests) {
    if (request.usage.cached > 0U) models_with_hits.insert(request.model);
  }
  MissFinder finder(log, conversion.block_size);
  MissTally tally;
  for (const LoggedRequest& request : log.requests) {
    auto [before, conversation, extends_it, miss] = finder.follow_next();
    const PlacedPrompt& placed = request.placed;
    const bool is_counted = request.usage.cached && models_with_hits.contains(request.model);
    const uint32_t cached = request.usage.cached.value_or(0);
    const uint32_t source = extends_it && before != Row::none ? before : placed.source;
    if (!miss && is_counted && source != Row::none && log.requests[source].model == request.model) {
      const LoggedRequest& earlier = log.requests[source];
      if (const auto lost = shortfall_of(placed.shared, extends_it, cached)) {
        const bool is_elsewhere =
            earlier.server != request.server && earlier.server != 0 && request.server != 0;
        // A log does not say when the first token came, so all of a request counts as its prefill.
        miss = {why_server_missed(earlier.end > request.start && !is_elsewhere, is_elsewhere),
                *lost};
      }
    }
    const bool is_new_to_model = miss && miss->reason == MissReason::model_changed;
    const uint32_t ideal = is_new_to_model ? 0 : placed.shared;
    tally.add(placed.tokens, is_counted ? cached : ideal, miss, conversation, before == Row::none);
  }
  conversion.misses = tally.ranked();
}

}  // namespace replay
