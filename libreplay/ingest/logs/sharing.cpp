// Decides for each request where its sharing comes from: its text or ids, the response that it goes
// on from, or the log's cached tokens. Where text and counts contradict each other, it says so.

#include <algorithm>
#include <map>

#include "ingest/logs/logged_requests.hpp"

namespace replay {
namespace {

using Form = LoggedPrompt::Form;

uint32_t block_size_of(const LoggedRequests& log, const ConvertOptions& options) {
  std::optional<uint32_t> size;
  for (const LoggedRequest& request : log.requests) {
    if (const uint32_t own = request.prompt.unit_tokens; own > 0)
      size = std::min(own, size.value_or(own));
  }
  return options.block_size.value_or(size.value_or(ConvertOptions::usual_block_size));
}

/// Gives up the text of each prompt that its usage contradicts, and the partial block of ids.
void check_lengths(LoggedRequests& log, LogSharing& sharing) {
  for (LoggedRequest& request : log.requests) {
    LoggedPrompt& prompt = request.prompt;
    const uint32_t tokens = request.usage.input;
    if (prompt.form == Form::keys)
      prompt.entry.whole_units =
          log.index.units().start_of(prompt.entry.units, tokens / prompt.unit_tokens);
    if (prompt.form != Form::text || tokens == 0) continue;
    const bool lacks_text = tokens > prompt.most_tokens && request.previous_id == 0;
    if (!lacks_text && tokens >= prompt.least_tokens) continue;
    LogSharing::Mismatch& mismatch = lacks_text ? sharing.too_little_text : sharing.too_much_text;
    ++mismatch.requests;
    mismatch.logged += tokens;
    mismatch.found += whole_tokens(log.index.estimate(prompt.entry.units));
    prompt = {.form = Form::contradicted};
  }
}

/// One pass over the requests, in order of time.
class SharingFinder {
 public:
  /// Without `trusts_text`, the cached tokens decide for each request that had some.
  SharingFinder(LoggedRequests& log, uint32_t block_size, bool trusts_text, LogSharing& sharing)
      : log_(log),
        sharing_(sharing),
        block_size_(block_size),
        trusts_text_(trusts_text),
        placer_(log.index, log.blocks, block_size) {
    log.blocks = {};
    for (const LoggedRequest& request : log.requests) {
      if (request.usage.cached > 0U) cache_entries_.try_emplace(request.model);
    }
  }

  void place_all() {
    for (LoggedRequest& request : log_.requests) {
      request.placed = place(request);
      ++placed_;
      sharing_.prompt_tokens += request.placed.tokens;
      sharing_.shared_tokens += request.placed.shared;
      if (request.session != 0) last_in_session_[request.session] = &request;
      const auto entries = cache_entries_.find(request.model);
      if (entries == cache_entries_.end()) continue;
      const LoggedUsage& usage = request.usage;
      const uint32_t cached = usage.cached.value_or(0);
      if (usage.cached) sharing_.cached_tokens = sharing_.cached_tokens.value_or(0) + cached;
      for (const uint32_t end : {cached, cached + usage.written, request.placed.tokens})
        entries->second[end] = &request;
    }
  }

  /// A cache may be warm when a log begins, so a few requests prove nothing.
  [[nodiscard]] bool is_contradicted() const {
    return unexplained_.requests >= 2 && 2 * unexplained_.requests > checked_;
  }
  [[nodiscard]] const LogSharing::Mismatch& unexplained() const { return unexplained_; }

 private:
  /// The latest request that ended, was cached, or wrote to the cache up to each length.
  using CacheEntries = std::map<uint32_t, const LoggedRequest*>;

  PlacedPrompt place(const LoggedRequest& request) {
    const LoggedPrompt& prompt = request.prompt;
    const LoggedRequest* before =
        request.follows != Row::none ? &log_.requests[request.follows] : nullptr;
    if (before != nullptr && request.appends == true) return place_after_history(request, *before);
    const bool knows_cached = request.usage.cached && cache_entries_.contains(request.model);
    const bool prefers_cached =
        knows_cached && (prompt.is_cut || (!trusts_text_ && request.usage.cached > 0U));
    if (prompt.form == Form::keys)
      return placer_.place_keys(prompt.entry.whole_units, prompt.unit_tokens, request.usage.input);
    if (prompt.form == Form::text && !prefers_cached &&
        (request.previous_id == 0 || before != nullptr)) {
      if (prompt.is_cut) ++sharing_.cut_prompts;
      const PlacedPrompt placed =
          request.previous_id != 0
              ? place_in_chain(placer_, log_.index, request, *before)
              : placer_.place_text(prompt.entry.units, placer_.known_start(prompt.entry.units),
                                   request.logged_length(), placed_);
      if (knows_cached) check_cached_tokens(request, placed);
      return placed;
    }
    const uint32_t tokens = own_length(request);
    if (request.prefix_length && request.session != 0) {
      const LoggedRequest* last = last_in_session(request);
      return placer_.place_after(last != nullptr ? last->placed.blocks : PrefixTree::Path(),
                                 *request.prefix_length, tokens);
    }
    if (knows_cached) return place_by_cached_tokens(request, tokens);
    ++sharing_.unknown_prompts;
    if (prompt.form == Form::contradicted) sharing_.contradicted_tokens += tokens;
    return {.tokens = tokens};
  }

  [[nodiscard]] uint32_t own_length(const LoggedRequest& request) const {
    return request.logged_length().value_or(
        whole_tokens(log_.index.estimate(request.prompt.entry.units)));
  }

  /// A trace's turn that holds only what is new. It needs no blocks: a run sends the history
  /// itself.
  PlacedPrompt place_after_history(const LoggedRequest& turn, const LoggedRequest& before) {
    uint64_t& history = histories_[turn.session];
    sharing_.shared_tokens += (history + before.placed.tokens) / block_size_ * block_size_;
    history += before.placed.tokens + before.output_length;
    sharing_.prompt_tokens += history;
    ++sharing_.appended_turns;
    return {.tokens = own_length(turn)};
  }

  [[nodiscard]] const LoggedRequest* last_in_session(const LoggedRequest& request) const {
    const auto last = last_in_session_.find(request.session);
    return last != last_in_session_.end() ? last->second : nullptr;
  }

  /// The earlier request that most likely put `cached` tokens of this one into the cache.
  [[nodiscard]] const LoggedRequest* source_of_hit(const LoggedRequest& request) const {
    const uint32_t cached = request.usage.cached.value_or(0);
    const LoggedRequest* last = last_in_session(request);
    if (last != nullptr && last->placed.tokens + last->output_length >= cached) return last;
    const CacheEntries& entries = cache_entries_.at(request.model);
    const auto entry = entries.lower_bound(cached);
    if (entry != entries.end()) return entry->second;
    return entries.empty() ? nullptr : entries.rbegin()->second;
  }

  PlacedPrompt place_by_cached_tokens(const LoggedRequest& request, uint32_t tokens) {
    ++sharing_.prompts_by_cached_tokens;
    const LoggedRequest* source = source_of_hit(request);
    return placer_.place_after(source != nullptr ? source->placed.blocks : PrefixTree::Path(),
                               request.usage.cached.value_or(0), tokens);
  }

  /// A server cannot hit more than was sent before, but it may also have kept the last reply.
  void check_cached_tokens(const LoggedRequest& request, const PlacedPrompt& placed) {
    const uint32_t cached = request.usage.cached.value_or(0);
    const CacheEntries& entries = cache_entries_.at(request.model);
    if (entries.empty()) return;
    ++checked_;

    uint32_t reply = 0;
    for (auto entry = entries.lower_bound(placed.shared);
         entry != entries.end() && entry->first < placed.shared + block_size_; ++entry)
      reply = std::max(reply, entry->second->output_length);
    if (cached <= placed.shared + reply + (2 * block_size_) + (placed.tokens / 10)) return;
    ++unexplained_.requests;
    unexplained_.logged += cached;
    unexplained_.found += placed.shared;
  }

  LoggedRequests& log_;
  LogSharing& sharing_;
  uint32_t block_size_;
  bool trusts_text_;
  BlockPlacer placer_;
  uint32_t placed_ = 0;  // Requests so far.

  boost::unordered_flat_map<uint64_t, const LoggedRequest*> last_in_session_;
  boost::unordered_flat_map<uint64_t, uint64_t> histories_;  // In tokens, by session.
  /// By model. One that never had a hit is left out, as some servers log 0 for what they do not
  /// know.
  std::map<uint32_t, CacheEntries> cache_entries_;
  uint64_t checked_ = 0;
  LogSharing::Mismatch unexplained_;
};

}  // namespace

/// It inherits neither instructions nor tools, so it shares the history only if it repeats them.
PlacedPrompt place_in_chain(BlockPlacer& placer, const PromptIndex& index,
                            const LoggedRequest& request, const LoggedRequest& before) {
  const PrefixTree::Path header = request.prompt.header;
  const uint32_t tokens = request.logged_length().value_or(whole_tokens(
      before.placed.tokens + before.output_length - index.estimate(before.prompt.header) +
      index.estimate(request.prompt.entry.units)));
  if (header.last == before.prompt.header.last || before.prompt.form != Form::text)
    return placer.place_after(before.placed.blocks, before.placed.tokens, tokens);
  const PlacedPrompt start =
      placer.place_text(header, placer.known_start(header),
                        std::min(whole_tokens(index.estimate(header)), tokens), Row::none);
  PlacedPrompt placed = placer.place_after(start.blocks, start.tokens, tokens);
  placed.shared = start.shared;
  return placed;
}

void find_sharing(LoggedRequests& log, const ConvertOptions& options, Conversion& conversion) {
  const uint32_t block_size = conversion.block_size = block_size_of(log, options);
  LogSharing checked;
  check_lengths(log, checked);

  LogSharing& sharing = conversion.sharing = checked;
  SharingFinder by_text(log, block_size, true, sharing);
  by_text.place_all();
  if (by_text.is_contradicted()) {
    sharing = checked;
    sharing.too_many_cached = by_text.unexplained();
    SharingFinder(log, block_size, false, sharing).place_all();
  }
}

}  // namespace replay
