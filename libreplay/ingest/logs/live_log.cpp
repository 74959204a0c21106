#include "ingest/logs/live_log.hpp"

#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>

#include "base/hash.hpp"
#include "ingest/logs/miss_finder.hpp"
#include "ingest/logs/prompt_reader.hpp"

namespace replay {

/// What is known of the requests since some time. A prompt is indexed when it begins, so that it
/// counts as sent for those that follow, and gets its blocks when its length is known.
class LiveLog::Index {
 public:
  explicit Index(PrefixTree& blocks) : placer_(log_.index, blocks, block_size) {
    fields_.use_layout(body_layout());
  }

  /// Fills in what the body says of `request`. Returns the prompt's estimated length, or nothing.
  std::optional<uint32_t> begin(uint64_t number, Json body, bool goes_to_anthropic,
                                LoggedRequest& request) {
    row_.read_object({});
    row_.add_field("request", {body});
    row_.add_field("provider", {.cell = goes_to_anthropic ? "anthropic" : ""});
    // Neither another model nor another salt can hit.
    request.model = static_cast<uint32_t>(
        hash_numbers({hash_text(body["model"].text()), hash_text(body["cache_salt"].text())}));
    log_.index.set_scope(request.model);
    if (const auto previous = body["previous_response_id"].string())
      request.previous_id = hash_text(*previous);
    // The server keeps such a conversation, and puts its last request and reply in front.
    const Json stored = body["conversation"];
    if (const auto id = stored.is_object() ? stored["id"].string() : stored.string())
      request.previous_id = request.session = hash_text(*id);
    request.choices = fields_.choices();
    reader_.collect();

    const PrefixTree& units = log_.index.units();
    const PrefixTree::Node first_unit = units.size();
    LoggedUsage usage;
    Open open{.prompt = reader_.index(usage), .arrival = arrivals_.size()};
    if (open.prompt.form == LoggedPrompt::Form::absent) return std::nullopt;
    const PrefixTree::Path path = open.prompt.entry.units;
    open.sent_before = units.start_of(path, path.length - (units.size() - first_unit));
    open.estimate = usage.input > 0 ? usage.input : whole_tokens(log_.index.estimate(path));
    arrivals_.push_back({number, first_unit});
    return open_.emplace(number, open).first->second.estimate;
  }

  [[nodiscard]] bool has(uint64_t number) const { return open_.contains(number); }

  void note_first_token(uint64_t number, Nanos time) {
    if (has(number)) arrivals_[open_[number].arrival].first_token = time;
  }

  void drop(uint64_t number) {
    if (const auto open = open_.extract(number)) arrivals_[open.mapped().arrival].has_failed = true;
  }

  /// Gives `request` its blocks and its delay. A conversation of 0 is one to begin.
  Finding place(uint64_t number, LoggedRequest& request) {
    const Open open = open_.at(number);
    LoggedRequest& own = add(number, request);
    const PrefixTree::Path units = own.prompt.entry.units;
    BlockPlacer::Known known = placer_.known_start(units);
    if (own.follows != Row::none) {
      own.placed = place_in_chain(placer_, log_.index, own, log_.requests[own.follows]);
    } else if (own.prompt.form == LoggedPrompt::Form::keys) {
      own.placed =
          placer_.place_keys(units, block_size, own.logged_length().value_or(open.estimate));
    } else if (own.previous_id != 0) {  // Its history is from before the recording.
      own.placed = placer_.place_after({}, 0, own.logged_length().value_or(open.estimate));
    } else {
      trust_cached_tokens(known, own.usage.cached);
      own.placed = placer_.place_text(units, known, own.logged_length(), Row::none);
    }
    request.placed = own.placed;

    Finding finding{.tokens = own.placed.tokens, .ideal_hit = own.placed.shared};
    const Arrival* source = own.previous_id == 0 ? first_to_send(open.sent_before) : nullptr;
    if (source != nullptr) finding.source = source->number;
    if (own.follows != Row::none) finding.source = turns_[own.follows].number;
    // Blocks go to requests as they end, but hits go to them as they begin.
    if (own.previous_id == 0 && open.sent_before.length != known.units.length) {
      const auto sent = static_cast<uint32_t>(
          std::clamp<double>(placer_.known_start(open.sent_before).tokens, 0, finding.tokens));
      const bool may_grow = source != nullptr && !source->has_failed;
      finding.ideal_hit =
          std::min(sent / block_size * block_size, may_grow ? sent : finding.ideal_hit);
    }
    own.placed.shared = finding.ideal_hit;

    const Lineage lineage = finder_.follow_next();
    finding.miss = lineage.change;
    if (!finding.miss && own.usage.cached) {
      const bool was_in_prefill =
          source != nullptr && !source->has_failed && source->first_token > own.start;
      if (const auto lost = shortfall_of(finding.ideal_hit, lineage.extends_it, *own.usage.cached))
        finding.miss = {why_server_missed(was_in_prefill, false), *lost};
    }
    if (const uint32_t before = turn_before(own, lineage); before != Row::none) {
      finding.conversation = turns_[before].conversation;
      finding.turn = turns_[before].turn + 1;
      const LoggedRequest& earlier = log_.requests[before];
      request.delay = own.start - earlier.end;
      // Only a hit shows that the reply came back as it was made, and in the same tokens.
      const uint32_t cached = own.usage.cached.value_or(0);
      request.has_last_reply =
          before == lineage.before && lineage.extends_it && cached > earlier.placed.tokens &&
          cached + largest_page > earlier.placed.tokens + (earlier.output_length / 2);
      finding.has_last_reply = request.has_last_reply;
    }
    return finding;
  }

  /// For a request that an older index has placed.
  void learn(uint64_t number, const LoggedRequest& request) {
    const LoggedRequest& own = add(number, request);
    const PrefixTree::Path units = own.prompt.entry.units;
    if (own.previous_id == 0)
      placer_.remember_text(units, placer_.known_start(units), own.placed, Row::none);
    finder_.follow_next();
  }

  /// After either of those two.
  void note_turn(uint64_t number, const Finding& finding) {
    const auto place = static_cast<uint32_t>(turns_.size());
    turns_.push_back({number, finding.conversation, finding.turn});
    last_turns_[finding.conversation] = place;
    for (const uint64_t id : {log_.requests[place].session, log_.requests[place].id}) {
      if (id != 0) latest_[id] = place;
    }
  }

  [[nodiscard]] size_t memory() const {
    constexpr size_t bytes_a_request = sizeof(LoggedRequest) + 500;
    constexpr size_t bytes_a_unit = 8;
    return (arrivals_.size() * bytes_a_request) + (log_.index.units().size() * bytes_a_unit) +
           log_.outlines.memory();
  }

 private:
  struct Arrival {
    uint64_t number = 0;
    PrefixTree::Node first_unit = 0;  // Units from here to the next arrival's were new with it.
    Nanos first_token = Nanos::max();
    bool has_failed = false;
  };
  struct Open {
    LoggedPrompt prompt;
    size_t arrival = 0;
    PrefixTree::Path sent_before;  // Its start that earlier arrivals had.
    uint32_t estimate = 0;
  };
  struct Turn {
    uint64_t number = 0;
    uint32_t conversation = 0;
    uint32_t turn = 0;
  };

  /// Where the shared part ends within a prompt, its length is only an estimate. A hit of about
  /// that length tells it exactly.
  static void trust_cached_tokens(BlockPlacer::Known& known, std::optional<uint32_t> cached) {
    if (!cached || known.is_whole_prompt || 3.0 * *cached < 2 * known.tokens ||
        2.0 * *cached > 3 * known.tokens)
      return;
    known.tokens = std::min(*cached, ((known.blocks.length + 1) * block_size) - 1);
  }

  [[nodiscard]] uint32_t latest_with(uint64_t id) const {
    const auto found = latest_.find(id);
    return found != latest_.end() ? found->second : Row::none;
  }

  LoggedRequest& add(uint64_t number, const LoggedRequest& request) {
    LoggedRequest& own = log_.requests.emplace_back(request);
    own.prompt = open_.extract(number).mapped().prompt;
    own.follows = latest_with(own.previous_id);
    // vLLM and SGLang leave the count out where there was no hit.
    if (own.usage.cached > 0U) models_with_hits_.insert(own.model);
    if (!own.usage.cached && own.usage.input > 0 && models_with_hits_.contains(own.model))
      own.usage.cached = 0;
    return own;
  }

  [[nodiscard]] const Arrival* first_to_send(PrefixTree::Path units) const {
    if (units.length == 0) return nullptr;
    return &*std::prev(std::ranges::upper_bound(arrivals_, units.last, {}, &Arrival::first_unit));
  }

  /// In a trace a turn waits for the one before it, so that one must have ended, and must be its
  /// conversation's last.
  [[nodiscard]] uint32_t turn_before(const LoggedRequest& request, const Lineage& lineage) const {
    for (const uint32_t place : {lineage.before, latest_with(request.session)}) {
      if (place == Row::none) continue;
      const LoggedRequest& earlier = log_.requests[place];
      if (earlier.end <= request.start && last_turns_.at(turns_[place].conversation) == place)
        return place;
    }
    return Row::none;
  }

  ConvertOptions options_;
  LoggedRequests log_{.is_verbatim =
                          true};  // Its requests are those that succeeded, as they ended.
  LogRow row_;
  MappedRow fields_{row_, options_};
  PromptReader reader_{row_, fields_, options_, log_};
  BlockPlacer placer_;
  MissFinder finder_{log_, block_size};
  boost::unordered_flat_set<uint32_t> models_with_hits_;
  std::deque<Arrival> arrivals_;
  std::map<uint64_t, Open> open_;                             // By number.
  std::deque<Turn> turns_;                                    // Beside the log's requests.
  boost::unordered_flat_map<uint32_t, uint32_t> last_turns_;  // By conversation.
  boost::unordered_flat_map<uint64_t, uint32_t> latest_;      // By session, or by response id.
};

LiveLog::LiveLog(bool goes_to_anthropic, size_t index_bytes)
    : goes_to_anthropic_(goes_to_anthropic), index_bytes_(index_bytes) {}

LiveLog::~LiveLog() = default;

void LiveLog::forget_prompts() { indexes_.clear(); }

size_t LiveLog::memory() const {
  size_t bytes = 0;
  for (const auto& index : indexes_) bytes += index->memory();
  return bytes;
}

std::optional<uint32_t> LiveLog::begin(uint64_t number, Json body, uint64_t session, Nanos start) {
  if (indexes_.size() == 2 && indexes_.front()->memory() > index_bytes_) indexes_.pop_front();
  if (indexes_.empty() || (indexes_.size() == 1 && indexes_.front()->memory() > index_bytes_ / 2))
    indexes_.push_back(std::make_unique<Index>(blocks_));
  LoggedRequest request{.start = start, .session = session};
  std::optional<uint32_t> estimate;
  try {
    for (const auto& index : indexes_)
      estimate = index->begin(number, body, goes_to_anthropic_, request);
  } catch (const BadRow&) {
    estimate.reset();
  }
  if (estimate) {
    request.placed.tokens = *estimate;
    open_.emplace(number, request);
  } else {
    drop(number);
  }
  return estimate;
}

void LiveLog::note_first_token(uint64_t number, Nanos time) {
  for (const auto& index : indexes_) index->note_first_token(number, time);
}

void LiveLog::drop(uint64_t number) {
  open_.erase(number);
  for (const auto& index : indexes_) index->drop(number);
}

LiveLog::Finding LiveLog::finish(uint64_t number, const Outcome& outcome, std::string& trace) {
  LoggedRequest request = open_.extract(number).mapped();
  request.end = outcome.end;
  request.usage = outcome.usage;
  request.id = outcome.response_id;
  request.output_length =
      whole_tokens(static_cast<double>(outcome.output_length) / request.choices);

  // A request may outlast the indexes that had its prompt, and then shares nothing.
  const auto oldest =
      std::ranges::find_if(indexes_, [&](const auto& index) { return index->has(number); });
  request.placed.tokens = request.logged_length().value_or(request.placed.tokens);
  Finding finding = oldest != indexes_.end() ? (*oldest)->place(number, request)
                                             : Finding{.tokens = request.placed.tokens};
  if (finding.conversation == 0) finding.conversation = ++conversations_;
  for (auto index = oldest; index != indexes_.end(); ++index) {
    if (index != oldest && !(*index)->has(number)) continue;  // It was begun after the request.
    if (index != oldest) (*index)->learn(number, request);
    (*index)->note_turn(number, finding);
  }
  request.session = finding.conversation;
  write_row(trace, finding.turn == 0 ? std::optional(request.start) : std::nullopt, request,
            blocks_, "");
  return finding;
}

}  // namespace replay
