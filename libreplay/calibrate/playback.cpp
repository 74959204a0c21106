#include "calibrate/playback.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <queue>

#include "base/hash.hpp"
#include "base/limits.hpp"
#include "serving/cluster.hpp"
#include "serving/trace_tokens.hpp"

namespace replay {
namespace {

std::optional<double> counted_prompt(const Record& record) {
  const auto usage = record.metrics[Metric::usage_prompt];
  return usage ? usage : record.metrics[Metric::input_tokens];
}

uint32_t clamp_tokens(double count) {
  return static_cast<uint32_t>(std::clamp<double>(count, 1, limits::tokens));
}

double median_of(std::vector<double> values) {
  return distribution_of(std::move(values)).value_or(Distribution()).percentile(50);
}

/// By the records' places. AIPerf numbers conversations and not rows, so a later turn is found from
/// the first. Null where there is none.
std::vector<const Row*> rows_of_records(const RunData& run, const Trace& trace) {
  std::vector<const Row*> first_turns;
  for (const Row& row : trace.rows) {
    if (row.turn == 0) first_turns.push_back(&row);
  }
  std::map<std::pair<std::string_view, uint32_t>, const Row*> turns;
  for (const Row& row : trace.rows) {
    if (row.session > 0) turns[{trace.sessions[row.session].name, row.turn}] = &row;
  }
  std::vector<const Row*> rows;
  rows.reserve(run.records.size());
  for (const Record* record : run.records) {
    const auto turn = turns.find({record->session, record->turn});
    const bool by_place =
        first_turns.size() == trace.rows.size() && record->index < trace.rows.size();
    rows.push_back(turn != turns.end() ? turn->second
                                       : (by_place ? first_turns[record->index] : nullptr));
  }
  return rows;
}

/// How many more tokens the server counted than each row has.
std::vector<double> excess_over_rows(const RunData& run, std::span<const Row* const> rows) {
  std::vector<double> excess;
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto counted = counted_prompt(*run.records[i]);
    if (counted && rows[i] != nullptr) excess.push_back(*counted - rows[i]->prompt_length());
  }
  return excess;
}

uint32_t template_of(const RunData& run, std::span<const Row* const> rows) {
  std::vector<double> added = excess_over_rows(run, rows);
  for (const Record* record : run.records) {
    const auto usage = record->metrics[Metric::usage_prompt];
    if (usage && record->input_length > 0 && !record->length_guessed)
      added.push_back(*usage - record->input_length);
  }
  const auto probed = run.info.server.template_tokens;
  return static_cast<uint32_t>(
      std::clamp(probed ? static_cast<double>(*probed) : median_of(added), 0.0, 4096.0));
}

/// Rebuilds which prefixes the requests share, from the earlier request that each record names.
class RecordTokens {
 public:
  RecordTokens(const RunData& run, uint32_t template_tokens)
      : appends_(run.info.load.appends_history == true && !run.info.load.trees),
        template_tokens_(template_tokens) {}

  serving::Tokens add(const Record& record) {
    const uint64_t own = hash_numbers({record.index});
    Sent sent{.source = record.prefix_from};
    auto& last_turn = last_turns_[record.conversation];
    if (appends_ && record.turn > 0 && last_turn) {
      sent.pieces = sent_[*last_turn].pieces;
      sent.pieces.back().end = record.input_length;
    } else {
      sent.pieces = shared_part(record);
      sent.pieces.push_back({own, record.input_length});
    }
    last_turn = record.index;
    serving::Tokens tokens(template_tokens_);
    for (const serving::Piece& piece : sent.pieces) tokens.add(piece.id, piece.end);
    // The next turn goes on with this one's reply.
    tokens.finish(appends_ ? sent.pieces.back().id : own + 1);
    sent_[record.index] = std::move(sent);
    return tokens;
  }

  /// Some prefixes came from requests that have no measured record, as those of a warm-up.
  [[nodiscard]] bool has_gaps() const { return gaps_ * 50 > sent_.size(); }

 private:
  struct Sent {
    std::vector<serving::Piece> pieces;  // Without the template.
    std::optional<uint64_t> source;
  };

  std::vector<serving::Piece> shared_part(const Record& record) {
    const double length = record.metrics[Metric::ideal_cached].value_or(0);
    if (!record.prefix_from || length < 1) return {};
    const uint32_t shared = std::min(clamp_tokens(length), record.input_length);
    auto source = sent_.find(*record.prefix_from);
    // The last to send a block may have sent only the start of it.
    for (int left = 16; left > 0 && source != sent_.end() &&
                        source->second.pieces.back().end < shared && source->second.source;
         --left)
      source = sent_.find(*source->second.source);
    if (source == sent_.end()) {
      ++gaps_;
      return {};
    }
    std::vector<serving::Piece> pieces;
    for (const serving::Piece& piece : source->second.pieces) {
      pieces.push_back({piece.id, std::min(piece.end, shared)});
      if (piece.end >= shared) break;
    }
    return pieces;
  }

  bool appends_;
  uint32_t template_tokens_;
  std::map<uint64_t, Sent> sent_;                           // By index.
  std::map<uint32_t, std::optional<uint64_t>> last_turns_;  // By conversation.
  size_t gaps_ = 0;
};

/// Nothing for a request that the server turned away.
std::optional<PastRequest> request_of(const RunData& run, const Record& record,
                                      uint32_t template_tokens) {
  const Metrics& metrics = record.metrics;
  const bool was_cut_off = record.failure && (record.failure->cause == Cause::cancelled ||
                                              record.failure->cause == Cause::timeout);
  if (record.failure && (!was_cut_off || record.input_length == 0)) return std::nullopt;
  const Nanos origin = run.records.front()->start;
  PastRequest request{
      .start = record.start - origin,
      .end = record.end - origin,
      .prompt_tokens =
          clamp_tokens(counted_prompt(record).value_or(record.input_length + template_tokens)),
      .output_tokens = clamp_tokens(metrics[Metric::output_tokens].value_or(record.output_length)),
      .session = hash_text(record.session),
      .url_index = record.url_index};
  if (!record.model.empty() && record.model != json_string(run.info.load.body.model))
    request.tenant.adapter = hash_text(record.model);
  const Priority priority = run.info.priority_of(kind_label(record.kind));
  request.tenant.priority = 100 * (static_cast<int64_t>(priority) - 1);
  if (record.failure) return request;
  if (metrics[Metric::ttft] > 0.0) request.measured.ttft = metrics[Metric::ttft];
  if (metrics[Metric::itl] > 0.0 && request.output_tokens > 1)
    request.measured.itl = metrics[Metric::itl];
  if (run.cache_reported) {
    request.hit = static_cast<uint32_t>(
        std::clamp<double>(metrics[Metric::usage_cached].value_or(0), 0, request.prompt_tokens));
  }
  return request;
}

void relate(std::vector<PastRequest>& requests) {
  using Open = std::pair<Nanos, uint32_t>;  // Its end, and its prompt.
  std::priority_queue<Open, std::vector<Open>, std::greater<>> open;
  uint32_t ended = 0;
  uint64_t tokens = 0;
  Nanos last_event{};
  for (PastRequest& request : requests) {
    for (; !open.empty() && open.top().first <= request.start; open.pop()) {
      ++ended;
      tokens -= open.top().second;
      last_event = std::max(last_event, open.top().first);
    }
    request.ended_before = ended;
    request.pause = request.start - std::exchange(last_event, request.start);
    request.in_flight = static_cast<uint32_t>(open.size());
    request.tokens_in_flight = tokens;
    open.emplace(request.end, request.prompt_tokens);
    tokens += request.prompt_tokens;
  }
}

/// Most requests bring the number in flight back to its peak, right after another has ended.
bool looks_closed(const std::vector<PastRequest>& requests) {
  const uint32_t peak = std::ranges::max(requests, {}, &PastRequest::in_flight).in_flight;
  const auto refills = std::ranges::count_if(requests, [&](const PastRequest& request) {
    return request.in_flight >= 0.75 * peak && request.ended_before > 0 && request.pause < 25ms;
  });
  return static_cast<double>(refills) >= 0.7 * static_cast<double>(requests.size() - peak);
}

}  // namespace

bool is_run_of(const RunData& run, const Trace& trace) {
  const std::vector<const Row*> rows = rows_of_records(run, trace);
  const double added = median_of(excess_over_rows(run, rows));
  size_t matches = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] == nullptr) continue;
    const double length = rows[i]->prompt_length() + added;
    const double counted = counted_prompt(*run.records[i]).value_or(length);
    if (std::abs(counted - length) <= 16 + (0.03 * length) + (8.0 * rows[i]->turn)) ++matches;
  }
  return std::abs(added) <= 1024 && matches * 10 >= rows.size() * 9;
}

bool records_hold_prefixes(const RunData& run) {
  return std::ranges::any_of(run.records, [](const Record* record) {
    return record->metrics[Metric::ideal_cached].has_value();
  });
}

PastRun past_run_of(const RunData& run, const Trace* trace,
                    std::optional<uint32_t> template_tokens) {
  const std::vector<const Row*> rows =
      trace != nullptr ? rows_of_records(run, *trace) : std::vector<const Row*>();
  PastRun recording{.template_tokens = template_tokens.value_or(template_of(run, rows)),
                    .knows_hits = run.cache_reported};
  RecordTokens from_records(run, recording.template_tokens);
  std::optional<serving::TraceTokens> from_trace;
  if (trace != nullptr) from_trace.emplace(*trace, Sharing(), recording.template_tokens);
  for (size_t i = 0; i < run.records.size(); ++i) {
    const Record& record = *run.records[i];
    serving::Tokens tokens =
        from_trace && rows[i] != nullptr ? from_trace->add(*rows[i], 0) : from_records.add(record);
    auto request = request_of(run, record, recording.template_tokens);
    if (!request) continue;
    request->tokens = std::move(tokens);
    recording.requests.push_back(std::move(*request));
  }
  if (recording.requests.empty()) return recording;
  relate(recording.requests);
  recording.knows_prefixes = from_trace || (records_hold_prefixes(run) && !from_records.has_gaps());
  recording.is_closed_loop =
      run.info.load.pacing.is_closed_loop() || looks_closed(recording.requests);
  return recording;
}

Means Playback::means() const {
  std::vector<double> ttfts;
  double itl_sum = 0;
  for (const Latencies& one : latencies) {
    ttfts.push_back(one.ttft.value_or(0));
    itl_sum += one.itl.value_or(0);
  }
  const auto count = static_cast<double>(ttfts.size());
  return {std::reduce(ttfts.begin(), ttfts.end()) / count, itl_sum / count, median_of(ttfts),
          static_cast<double>(counts.output_tokens) / to_seconds(counts.last_step_end)};
}

Playback play_back(const PastRun& run, const PlaybackRules& rules,
                   const serving::Deployment& deployment, const serving::StepTime& step_time) {
  const std::span recorded(run.requests.begin(), std::ranges::upper_bound(run.requests, rules.until,
                                                                          {}, &PastRequest::start));
  Playback playback{std::vector<Latencies>(recorded.size()),
                    std::vector<uint32_t>(recorded.size())};
  serving::Cluster cluster(deployment, step_time);
  std::vector<serving::Request> sent;
  sent.reserve(recorded.size());  // So that they stay in place.
  std::vector<Nanos> starts;
  std::vector<Nanos> ends;
  auto to_measure = std::ranges::count_if(
      recorded, [&](const PastRequest& request) { return request.end <= rules.until; });

  const auto next_start = [&] {
    if (sent.size() == recorded.size()) return Nanos::max();
    const PastRequest& next = recorded[sent.size()];
    if (!rules.is_paced) return next.start;
    if (ends.size() < next.ended_before) return Nanos::max();
    return next.pause + std::max(starts.empty() ? 0ns : starts.back(),
                                 next.ended_before > 0 ? ends[next.ended_before - 1] : 0ns);
  };
  const auto send = [&](Nanos now) {
    const PastRequest& next = recorded[sent.size()];
    serving::Request& request = sent.emplace_back(
        serving::Request{.id = sent.size(),
                         .tokens = next.tokens,
                         .prompt_tokens = next.prompt_tokens,
                         .output_tokens = next.output_tokens,
                         .session = next.session,
                         .tenant = next.tenant,
                         .known_hit = rules.forces_hits ? next.hit : std::nullopt});
    if (deployment.engine == serving::EngineKind::sglang)
      request.tenant.priority = -next.tenant.priority.value_or(0);
    if (run.knows_workers) request.known_worker = next.url_index % deployment.workers;
    starts.push_back(now);
    cluster.submit(request, now);
  };
  const auto measure = [&](const serving::Request& request) {
    ends.push_back(request.last_token);
    playback.hits[request.id] = request.cached_tokens.value_or(0);
    playback.latencies[request.id] = {
        to_ms(request.first_token - starts[request.id]),
        ratio(to_ms(request.last_token - request.first_token), request.output_tokens - 1)};
    if (recorded[request.id].end <= rules.until) --to_measure;
  };

  while (to_measure > 0) {
    const Nanos start = next_start();
    const std::vector<serving::Request*>& ended = cluster.run_until(start);
    for (const serving::Request* request : ended) measure(*request);
    if (ended.empty()) send(start);
  }
  playback.counts = cluster.counts();
  return playback;
}

}  // namespace replay
