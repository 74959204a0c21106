#include "results/causes/evidence.hpp"

#include <algorithm>
#include <cmath>

#include "results/figures.hpp"

namespace replay {
namespace {

constexpr double long_prompt_factor = 6;

/// The requests of a server, which are in order, that became ready within `span`.
std::span<const Wait* const> ready_within(std::span<const Wait* const> waits, Span span) {
  const auto from = std::ranges::partition_point(
      waits, [&](const Wait* wait) { return wait->ready() < span.from; });
  return {from, std::partition_point(from, waits.end(),
                                     [&](const Wait* wait) { return wait->ready() <= span.to; })};
}

Span buildup_of(const Waits& waits, const SlowGroup& group) {
  const SlowRequest& worst = group.worst_request();
  Span span{group.time.from, worst.in_decode ? worst.time.to : worst.time.from};
  for (const Wait* wait : waits.during(group.server(), {span.from, span.from})) {
    if (wait->is_answered && wait->first >= group.time.from)
      span.from = std::min(span.from, wait->ready());
  }
  return span;
}

}  // namespace

void Demand::add(const Wait& wait, double long_from) {
  ++requests;
  prompt += wait.prompt;
  uncached += wait.uncached;
  missed += wait.missed;
  longest_prompt = std::max(longest_prompt, wait.prompt);
  if (wait.prompt >= long_from) in_long_prompts += wait.uncached;
}

EvidenceFinder::EvidenceFinder(const RunData& run, const Waits& waits, const Tail& tail,
                               const PressureReader& pressure)
    : run_(run),
      waits_(waits),
      tail_(tail),
      pressure_(pressure),
      pace_(run, waits, tail),
      arrivals_{waits.all().front().ready(), waits.all().back().ready()},
      lasting_imbalance_(lasting_imbalance()) {
  std::vector<double> prompts;
  for (const Wait& wait : waits.all()) prompts.push_back(wait.prompt);
  typical_prompt_ = distribution_of(std::move(prompts)).value_or(Distribution()).percentile(50);
  best_itl_ =
      distribution_of(values_of(run.records, Metric::itl)).value_or(Distribution()).percentile(1);
  for (const Wait& wait : waits.all())
    totals_[wait.record->url_index].add(wait, long_prompt_factor * typical_prompt_);
  for (const auto& [place, beat] : run.beats)
    most_streams_[place.first] = std::max(most_streams_[place.first], beat.streams());
}

void EvidenceFinder::add_slow_requests(const SlowGroup& group, Evidence& evidence) const {
  const double each = 1 / static_cast<double>(group.requests.size());
  double itl = 0;
  for (const SlowRequest& slow : group.requests) {
    const Wait& wait = *slow.wait;
    evidence.at_cap += each * wait.at_cap;
    evidence.own += each * wait.own;
    evidence.behind_others += each * wait.behind_others();
    if (wait.at_server >= tail_.slow_ms) evidence.slow_at_server += each;
    if (slow.in_decode) evidence.in_decode += each;
    const Nanos halfway = wait.first - from_ms(wait.at_server / 2);
    if (!slow.in_decode && wait.next_answer < halfway) evidence.overtaken += each;
    itl += each * wait.record->metrics[Metric::itl].value_or(0);
  }
  evidence.itl_against_best = ratio(itl, best_itl_).value_or(1);
  for (const Wait* wait : waits_.during(evidence.server, group.time)) {
    const Metrics& metrics = wait->record->metrics;
    evidence.client_delay = std::max({evidence.client_delay, metrics[Metric::lateness].value_or(0),
                                      metrics[Metric::read_delay].value_or(0)});
  }
}

void EvidenceFinder::add_traffic(const SlowGroup& group, Evidence& evidence) const {
  const Span span = buildup_of(waits_, group);
  Demand& buildup = evidence.buildup;
  for (const Wait* wait : ready_within(waits_.at(evidence.server), span))
    buildup.add(*wait, long_prompt_factor * typical_prompt_);
  buildup.seconds = to_seconds(span.length());

  const Demand& all = totals_.at(evidence.server);
  const Demand rest{all.requests - buildup.requests, to_seconds(arrivals_.length() - span.length()),
                    all.prompt - buildup.prompt, all.uncached - buildup.uncached};
  if (rest.requests >= 10 && rest.seconds >= buildup.seconds / 4) evidence.normal = rest;
  evidence.typical_prompt = typical_prompt_;
  evidence.has_unusual_prompt = buildup.longest_prompt >= tail_.long_prompt;
  evidence.is_early = span.from - arrivals_.from <= arrivals_.length() / 10;
  evidence.is_brief = span.length() <= std::clamp<Nanos>(arrivals_.length() / 4, 1s, 60s);
  evidence.share_of_run = static_cast<double>(group.requests.size()) / all.requests;
  const auto place = static_cast<uint64_t>(group.worst_request().wait - waits_.all().data());
  const Pacing& pacing = run_.info.load.pacing;
  evidence.is_closed_loop = pacing.is_closed_loop();
  evidence.is_opening = pacing.is_closed_loop() && !pacing.ramp && evidence.share_of_run < 0.5 &&
                        place < run_.info.total_concurrency();
  evidence.prefill_share = prefill_share(waits_, evidence.server, {span.from, group.time.to});
}

std::optional<Imbalance> EvidenceFinder::imbalance_in(Span span,
                                                      std::span<const SlowGroup> groups) const {
  std::vector<Imbalance> servers(run_.server_count());
  if (servers.size() < 2) return std::nullopt;
  std::vector<double> slow(servers.size());
  for (const SlowGroup& group : groups) {
    for (const SlowRequest& request : group.requests) {
      const uint32_t server = request.wait->record->url_index;
      if (server < slow.size()) ++slow[server];
    }
  }
  for (uint32_t server = 0; server < servers.size(); ++server) {
    const auto requests = static_cast<double>(ready_within(waits_.at(server), span).size());
    servers[server] = {server, requests, std::min(ratio(slow[server], requests).value_or(0), 1.0)};
  }
  Imbalance found = servers[static_cast<size_t>(std::ranges::max_element(slow) - slow.begin())];
  std::ranges::stable_sort(servers, {}, &Imbalance::slow_share);
  servers.resize(servers.size() / 2);
  double others_slow = 0;
  for (const Imbalance& other : servers) {
    found.others_requests += other.requests;
    others_slow += slow[other.server];
  }
  found.others_slow_share = ratio(others_slow, found.others_requests).value_or(0);
  found.others_requests /= static_cast<double>(servers.size());
  if (slow[found.server] < 10 || found.slow_share < std::max(0.15, 5 * found.others_slow_share))
    return std::nullopt;
  return found;
}

/// One that spans half of the run needs no difference in the requests: that server may be slower,
/// or get the longer prompts.
std::optional<Imbalance> EvidenceFinder::lasting_imbalance() const {
  const auto found = imbalance_in(arrivals_, tail_.groups);
  if (!found) return std::nullopt;
  std::vector<double> times;
  for (const SlowGroup& group : tail_.groups) {
    for (const SlowRequest& request : group.requests) {
      if (request.wait->record->url_index == found->server)
        times.push_back(to_seconds(request.time.from - arrivals_.from));
    }
  }
  const double spread = percentile_of(times, 95) - percentile_of(times, 5);
  return spread >= 0.45 * to_seconds(arrivals_.length()) ? found : std::nullopt;
}

Evidence EvidenceFinder::about(const SlowGroup& group) const {
  const SlowRequest& worst = group.worst_request();
  Evidence evidence{.server = group.server(),
                    .severity = worst.severity,
                    .company = waits_.company_of(*worst.wait),
                    .silence = find_silence(waits_, tail_, group),
                    .slow_decoding = pace_.find_slowdown(group),
                    .imbalance = lasting_imbalance_,
                    .queues = pressure_.queues_over(group.time),
                    .pressure = pressure_.over(group.time)};
  add_slow_requests(group, evidence);
  add_traffic(group, evidence);
  if (const auto most = most_streams_.find(evidence.server); most != most_streams_.end()) {
    const auto decoding = static_cast<double>(evidence.company.in_flight - evidence.company.ahead);
    evidence.is_at_plateau = decoding >= std::floor(0.9 * most->second) && decoding >= 1;
  }
  if (const auto& slowed = evidence.slow_decoding) {
    const Pressure then = pressure_.over({slowed->onset - 1s, slowed->onset});
    evidence.had_room_at_onset =
        !evidence.pressure.is_short_of_kv() || (!then.is_short_of_kv() && then.kv_peak < 0.7);
  }
  if (!evidence.imbalance) {
    const auto now = imbalance_in(group.time, {&group, 1});
    const auto is_beyond_chance = [](const Imbalance& found) {
      const double excess = found.requests - found.others_requests;
      return excess >= found.others_requests / 2 &&
             excess >= 3 * std::sqrt(found.requests + found.others_requests);
    };
    if (now && is_beyond_chance(*now)) evidence.imbalance = now;
  }
  return evidence;
}

}  // namespace replay
