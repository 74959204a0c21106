#include "results/mix/interference.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "math/plane_fit.hpp"
#include "results/mix/places.hpp"

namespace replay {
namespace {

using KindNumbers = std::map<std::string, uint32_t>;
using EventType = ServerEvent::Type;

constexpr double fewest_requests = 8;
/// A loss counts only if it grows with the culprit's presence, by this many standard errors. It is
/// more than usual, since requests that are close in time share their luck.
constexpr double least_evidence = 4;
// A smaller loss than either of these is not named.
constexpr double least_share = 0.03;
constexpr double least_ms = 2;

bool is_evident(const PlaneFit& fit) {
  const PlaneFit::Slope slope = fit.centered().slopes()[0];
  return slope.value > least_evidence * slope.error;
}

/// A gap between two chunks in which the server computed no prompt.
struct QuietGap {
  uint32_t kind = 0;
  double ms = 0;
};

struct MixedServer {
  std::vector<Visit> visits;  // By start.
  std::optional<Prefills> prefills;
  std::vector<QuietGap> gaps;
  std::vector<ServerEvent> events;

  /// Calls `visit(event, kinds)` just before each event.
  void play(size_t kinds, const auto& visit) const {
    KindsAtServer state(prefills.value(), kinds);
    for (const ServerEvent& event : events) {
      state.advance(event.time);
      visit(event, state.kinds());
      if (event.type != EventType::sampled_gap) state.apply(event.type, visits[event.place]);
    }
  }
};

using MixedServers = std::map<uint32_t, MixedServer>;

/// Even with no prefill in its way, a request waits for the step in progress.
void settle_excess(std::vector<Visit>& visits, size_t kinds) {
  std::vector<std::vector<double>> undisturbed(kinds);
  for (const Visit& visit : visits) {
    if (visit.others_prefill < 1e-6) undisturbed[visit.kind].push_back(visit.wait->behind_others());
  }
  std::vector<double> usual(kinds);
  for (size_t kind = 0; kind < kinds; ++kind)
    usual[kind] = undisturbed[kind].size() < 5 ? 0 : percentile_or_zero(undisturbed[kind], 50);
  for (Visit& visit : visits) visit.excess = visit.wait->behind_others() - usual[visit.kind];
}

/// Adds the sampled gaps between tokens in which the server computed no prompt.
void add_quiet_gaps(MixedServers& servers, const RunData& run, const KindNumbers& numbers,
                    Nanos origin) {
  for (const auto& [record, time] : run.gap_samples.all()) {
    MixedServer& server = servers.at(record->url_index);
    const double from = to_ms(time.from - origin);
    const double ms = to_ms(time.length());
    if (server.prefills.value().within(from, from + ms) > 0.02 * ms) continue;
    server.events.push_back(
        {from + (ms / 2), EventType::sampled_gap, static_cast<uint32_t>(server.gaps.size())});
    server.gaps.push_back({numbers.at(record->kind), ms});
  }
}

MixedServers servers_of(const RunData& run, const Waits& waits, const KindNumbers& numbers) {
  const Nanos origin = run.records.front()->start;
  MixedServers servers;
  for (const Wait& wait : waits.all()) {
    const Record& record = *wait.record;
    if (record.chunk_marks.empty()) continue;
    const ChunkMark& last = record.chunk_marks.back();
    const double start = to_ms(record.start - origin);
    const double output = record.metrics[Metric::output_tokens].value_or(last.chunks);
    servers[record.url_index].visits.push_back(
        {&wait, numbers.at(record.kind), start, start + wait.at_server,
         start + std::max(to_ms(last.time), wait.at_server), last.chunks - 1,
         std::clamp<double>(output, 0, limits::tokens)});
  }
  for (auto& [index, server] : servers) {
    server.prefills.emplace(server.visits, waits);
    settle_excess(server.visits, numbers.size());
    for (uint32_t place = 0; const Visit& visit : server.visits) {
      server.events.insert(server.events.end(),
                           {{visit.start, EventType::start, place},
                            {visit.start + visit.wait->own, EventType::first_token_if_idle, place},
                            {visit.first, EventType::first_token, place},
                            {visit.last, EventType::last_token, place}});
      ++place;
    }
  }
  // Decode workers are not stalled by prompts, and the records do not show who shared one. With no
  // gaps, the pace and all losses in decoding are unknown.
  if (!run.is_disaggregated()) add_quiet_gaps(servers, run, numbers, origin);
  for (auto& [index, server] : servers) std::ranges::sort(server.events);
  return servers;
}

/// How long a step takes while the server computes no prompt.
struct QuietPace {
  std::vector<std::optional<double>> base_ms;  // By kind, as kinds may have different models.
  Batch ms_for;                                // Each stream, and each token of context.

  [[nodiscard]] double cost_of(Batch batch) const {
    return (ms_for.streams * batch.streams) + (ms_for.context * batch.context);
  }
};

QuietPace fit_pace(const MixedServers& servers, size_t kinds) {
  std::vector<PlaneFit> of_kind(kinds);
  for (const auto& entry : servers) {
    const MixedServer& server = entry.second;
    server.play(1, [&](const ServerEvent& event, const std::vector<KindState>& states) {
      if (event.type != EventType::sampled_gap) return;
      const Batch& all = states.front().batch;
      const QuietGap& gap = server.gaps[event.place];
      of_kind[gap.kind].add(all.streams, all.context, gap.ms);
    });
  }
  PlaneFit pooled;
  for (const PlaneFit& fit : of_kind) pooled += fit.centered();
  const auto [streams, context] = pooled.slopes();
  QuietPace pace{.ms_for = {streams.value, context.value}};
  for (const PlaneFit& fit : of_kind) {
    const auto [mean_streams, mean_context, mean_ms] = fit.means();
    auto& base = pace.base_ms.emplace_back();
    if (fit.count() >= fewest_requests) base = mean_ms - pace.cost_of({mean_streams, mean_context});
  }
  return pace;
}

/// What all requests of one kind lost to another, in ms. Each fit has the culprit's presence as x,
/// and that of all other kinds as z.
struct PairSums {
  double behind_prompts = 0;
  PlaneFit wait_by_exposure;
  double for_places = 0;
  PlaneFit decode_by_prefills;
  PlaneFit slowdown_by_demand;
  double in_steps = 0;
  PlaneFit gap_by_batch;
  double step_at_arrival = 0;  // What the culprit's replies added to a step.
};

/// The requests of one kind that succeeded.
struct KindSums {
  double requests = 0;
  double ttft = 0;
  double decode = 0;
  double behind_prompts = 0;
  double for_places_beside_prefills = 0;
  std::vector<PairSums> by;
};

/// Adds up one server's requests.
class LossTally {
 public:
  LossTally(const MixedServer& server, const QuietPace& pace, std::vector<KindSums>& sums)
      : server_(server), pace_(pace), sums_(sums) {}

  void note(const ServerEvent& event, const std::vector<KindState>& now) {
    if (event.type == EventType::sampled_gap) return add_gap(server_.gaps[event.place], now);
    const Visit& visit = server_.visits[event.place];
    if (!visit.succeeded()) return;
    std::vector<KindState>& before = earlier_[event.place];
    if (event.type == EventType::first_token_if_idle) return add_exposure(visit, before, now);
    if (event.type == EventType::first_token) add_wait(visit, before, now);
    if (event.type == EventType::last_token) {
      add_decode(visit, before, now);
      earlier_.erase(event.place);
    } else {
      before = now;
    }
  }

 private:
  using States = std::vector<KindState>;

  static double sum_over(const States& states, const auto& value_of) {
    double sum = 0;
    for (size_t kind = 0; kind < states.size(); ++kind) sum += value_of(kind);
    return sum;
  }

  /// The prompts that could be in its way. Unlike those that were, they do not depend on how long
  /// it waited, so they can show why it did.
  void add_exposure(const Visit& visit, const States& start, const States& later) {
    const auto work_of = [&](size_t kind) {
      const double own = kind == visit.kind ? visit.prefill : 0;
      return std::max(later[kind].prefilled + later[kind].backlog - start[kind].prefilled - own,
                      0.0);
    };
    const double all = sum_over(start, work_of);
    for (size_t kind = 0; kind < start.size(); ++kind) {
      sums_[visit.kind].by[kind].wait_by_exposure.add(
          std::sqrt(work_of(kind)), std::sqrt(std::max(all - work_of(kind), 0.0)), visit.excess);
    }
  }

  void add_wait(const Visit& visit, const States& start, const States& first) {
    KindSums& sums = sums_[visit.kind];
    const double lost = std::min(visit.excess, visit.others_prefill);
    ++sums.requests;
    sums.ttft += visit.first - visit.start;
    sums.behind_prompts += lost;
    const auto backlog_of = [&](size_t kind) { return std::max(start[kind].backlog, 0.0); };
    const double backlog = sum_over(start, backlog_of);
    for (size_t kind = 0; kind < start.size(); ++kind) {
      PairSums& pair = sums.by[kind];
      const double direct = first[kind].prefilled - start[kind].prefilled;
      const double others_backlog = std::max(backlog - backlog_of(kind), 0.0);
      // It also waited for prompts that would have been done, had they not queued behind this kind.
      const double passed_on = std::max(
          std::min(visit.others_prefill - direct, others_backlog) - start[kind].backlog_without,
          0.0);
      if (visit.others_prefill > 0)
        pair.behind_prompts += lost * std::min((direct + passed_on) / visit.others_prefill, 1.0);
      pair.step_at_arrival += pace_.cost_of(start[kind].batch);
    }
  }

  void add_decode(const Visit& visit, const States& first, const States& last) {
    KindSums& sums = sums_[visit.kind];
    const double decode = visit.last - visit.first;
    const std::optional<double> base = pace_.base_ms[visit.kind];
    sums.decode += decode;
    if (!base || decode <= 0) return;
    const auto in_steps = [&](size_t kind) {
      return (pace_.cost_of(last[kind].batch_time) - pace_.cost_of(first[kind].batch_time)) *
             visit.steps / decode;
    };
    const auto prefills = [&](size_t kind) { return last[kind].prefilled - first[kind].prefilled; };
    const double over_pace = decode - (visit.steps * *base) - sum_over(first, in_steps);
    const double all_prefills = sum_over(first, prefills);
    // As shares of the reply's time, since a longer reply meets more prompts whatever slowed it.
    const auto demand = [&](size_t kind) {
      return (last[kind].demand_time - first[kind].demand_time) / decode;
    };
    const double all_demand = sum_over(first, demand);
    for (size_t kind = 0; kind < first.size(); ++kind) {
      sums.by[kind].in_steps += in_steps(kind);
      sums.by[kind].slowdown_by_demand.add(demand(kind), all_demand - demand(kind),
                                           over_pace / decode);
      sums.by[kind].decode_by_prefills.add(prefills(kind), all_prefills - prefills(kind),
                                           over_pace);
    }
    // Its own context is not in its way.
    sums.by[visit.kind].in_steps -=
        visit.steps * pace_.cost_of({1, visit.wait->prompt + (visit.output / 2)});
  }

  void add_gap(const QuietGap& gap, const States& now) {
    const auto cost_of = [&](size_t kind) { return pace_.cost_of(now[kind].batch); };
    const double all = sum_over(now, cost_of);
    for (size_t kind = 0; kind < now.size(); ++kind)
      sums_[gap.kind].by[kind].gap_by_batch.add(cost_of(kind), all - cost_of(kind), gap.ms);
  }

  const MixedServer& server_;
  const QuietPace& pace_;
  std::vector<KindSums>& sums_;
  std::map<uint32_t, States> earlier_;  // At the last event of each request in flight.
};

/// What a kind lost to another while decoding, as far as the evidence goes.
struct DecodeLoss {
  double to_prompts = 0;
  double to_replies = 0;
  double share = 0;  // Of its decode time, that leaving the other out would gain.
};

/// By the kind that they were lost to.
std::vector<DecodeLoss> decode_losses_of(const KindSums& sums) {
  std::vector<DecodeLoss> losses;
  double left = sums.decode;
  for (const PairSums& pair : sums.by) {
    DecodeLoss& loss = losses.emplace_back();
    const PlaneFit& fit = pair.decode_by_prefills;
    if (is_evident(pair.slowdown_by_demand)) {
      const auto [own, others, over_pace] = fit.means();
      // The others' prefills cannot have cost more than they lasted.
      const double each =
          std::max(std::min(fit.slopes()[0].value, 1.5) * own, std::min(over_pace - others, own));
      loss.to_prompts = fit.count() * std::clamp(each, 0.0, std::max(over_pace, 0.0));
    }
    if (is_evident(pair.gap_by_batch)) loss.to_replies = std::max(pair.in_steps, 0.0);
    left -= loss.to_prompts + loss.to_replies;
  }
  // A reply that ends sooner also meets less of the other kinds' work.
  for (DecodeLoss& loss : losses) {
    const double direct = loss.to_prompts + loss.to_replies;
    loss.share = left > 0 ? direct / (left + direct) : 0;
  }
  return losses;
}

std::vector<KindSums> sum_losses(const MixedServers& servers, const QuietPace& pace, size_t kinds) {
  std::vector sums(kinds, KindSums{.by = std::vector<PairSums>(kinds)});
  for (const auto& [index, server] : servers) {
    LossTally tally(server, pace, sums);
    server.play(kinds, [&](const ServerEvent& event, const std::vector<KindState>& states) {
      tally.note(event, states);
    });
  }
  ByPair decode_shares(kinds);
  for (size_t kind = 0; kind < kinds; ++kind) {
    for (const DecodeLoss& loss : decode_losses_of(sums[kind]))
      decode_shares[kind].push_back(loss.share);
  }
  for (const auto& [index, server] : servers) {
    const auto places = find_place_waits(server.visits, decode_shares);
    for (size_t kind = 0; places && kind < kinds; ++kind) {
      sums[kind].for_places_beside_prefills += places->beside_prefills[kind];
      for (size_t by = 0; by < kinds; ++by)
        sums[kind].by[by].for_places += places->lost_to[kind][by];
    }
  }
  return sums;
}

/// Without the kinds' names.
Interference pair_of(const KindSums& sums, const PairSums& pair, const DecodeLoss& decode,
                     bool knows_pace) {
  // A request waits for half of the step in progress, and for its own.
  const double in_steps = decode.to_replies > 0 ? 1.5 * pair.step_at_arrival : 0;
  double behind_prompts = 0;
  if (sums.behind_prompts > 0 && is_evident(pair.wait_by_exposure)) {
    behind_prompts = pair.behind_prompts *
                     std::max(1 - (sums.for_places_beside_prefills / sums.behind_prompts), 0.0);
  }
  const double ttft = std::clamp(behind_prompts + pair.for_places + in_steps, 0.0, sums.ttft);
  Interference found{.ttft_ms = ttft / sums.requests,
                     .ttft_share = ratio(ttft, sums.ttft).value_or(0),
                     .decode_share = decode.share};
  if (knows_pace) found.decode_ms = decode.share * sums.decode / sums.requests;
  if (in_steps > behind_prompts) found.in_ttft = Obstacle::replies;
  if (pair.for_places > std::max(behind_prompts, in_steps)) found.in_ttft = Obstacle::places;
  if (decode.to_replies > decode.to_prompts) found.in_decode = Obstacle::replies;
  return found;
}

std::string why_records_cannot_tell(const RunData& run, size_t kinds) {
  if (kinds < 2) return "the run has fewer than two kinds";
  if (kinds > limits::kinds)
    return fmt::format("the run has {} kinds, and the limit is {}", format_count(kinds),
                       limits::kinds);
  if (!run.timed_window()) return "the simulation has no latencies";
  if (!run.info.load.body.stream) return "the replies were not streamed";
  if (run.info.plan.shard.count > 1) return "a shard does not see the others' requests; merge them";
  return "";
}

}  // namespace

InterferenceMatrix find_interference(const RunData& run, const Waits& waits) {
  KindNumbers numbers;
  for (const Record* record : run.records) numbers.try_emplace(record->kind);
  InterferenceMatrix matrix{.reason = why_records_cannot_tell(run, numbers.size())};
  if (!matrix.reason.empty()) return matrix;
  for (uint32_t next = 0; auto& [name, number] : numbers) number = next++;

  const MixedServers servers = servers_of(run, waits, numbers);
  const QuietPace pace = fit_pace(servers, numbers.size());
  const std::vector<KindSums> sums = sum_losses(servers, pace, numbers.size());
  for (const auto& [victim, kind] : numbers) {
    const std::vector<DecodeLoss> losses = decode_losses_of(sums[kind]);
    for (const auto& [culprit, by] : numbers) {
      if (by == kind || sums[kind].requests < fewest_requests) continue;
      Interference pair =
          pair_of(sums[kind], sums[kind].by[by], losses[by], pace.base_ms[kind].has_value());
      pair.kind = kind_label(victim);
      pair.by = kind_label(culprit);
      if ((pair.ttft_share >= least_share && pair.ttft_ms >= least_ms) ||
          (pair.decode_share >= least_share && pair.decode_ms >= least_ms))
        matrix.pairs.push_back(std::move(pair));
    }
  }
  std::ranges::stable_sort(matrix.pairs, std::greater(), &Interference::largest_share);
  return matrix;
}

}  // namespace replay
