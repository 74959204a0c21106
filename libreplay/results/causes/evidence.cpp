#include "results/causes/evidence.hpp"

#include <algorithm>
#include <cmath>

#include "results/figures.hpp"

namespace replay {
namespace {

Nanos overlap(Span a, Span b) {
  return std::max(std::min(a.to, b.to) - std::max(a.from, b.from), 0ns);
}

Span longest_gap_of(const Record& record) {
  const Nanos from = record.start + record.before_longest_gap;
  return {from, from + record.longest_gap};
}

/// The longest stretch of `within` in which some of these requests were in flight and none was
/// getting tokens. They are by start.
Span longest_hole(const std::vector<const Wait*>& waits, Span within) {
  std::vector<Span> streaming{{within.to, within.to}};
  for (Nanos busy_until = within.from; const Wait* wait : waits) {
    // An idle server owes no token.
    if (wait->record->start > busy_until) streaming.push_back({busy_until, wait->record->start});
    busy_until = std::max(busy_until, wait->record->end);
    streaming.front().from = std::min(busy_until, within.to);
    if (!wait->is_answered) continue;
    const Span gap = longest_gap_of(*wait->record);
    streaming.push_back({wait->first, std::max(gap.from, wait->first)});
    if (gap.length() > 0ns && gap.to < wait->record->end)
      streaming.push_back({gap.to, wait->record->end});
  }
  std::ranges::sort(streaming, {}, &Span::from);
  Span hole;
  for (Nanos heard = within.from; const Span& span : streaming) {
    const Span quiet{heard, std::min(span.from, within.to)};
    if (quiet.length() > hole.length()) hole = quiet;
    heard = std::max(heard, span.to);
  }
  return hole;
}

Span time_of_interval(int64_t interval) {
  return {interval * DecodeInterval::length, (interval + 1) * DecodeInterval::length};
}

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

PressureReader::PressureReader(const RunData& run)
    : interval_(run.info.server.metrics.interval), scraped_(run.scrapes), stages_(run, scraped_) {
  const EngineMetrics* engine = scraped_.engine();
  if (engine == nullptr || run.scrapes_are_totals) return;
  const Counters all = scraped_.all();
  waiting_ = read_gauges(run, waiting_gauges(*engine, run.scrapes, all.sources), Combine::sum);
  // Without a model the stub preempts nothing, and its gauge counts what is merely cached.
  if (run.info.source != Source::stub || all.total(engine->preemptions))
    kv_usage_ =
        read_gauges(run, find_gauges(run.scrapes, all.sources, engine->kv_usage), Combine::max);
  const Counters workers = scraped_.prompt_side();
  for (const Located& gauge : find_gauges(run.scrapes, workers.sources, engine->waiting)) {
    if (!workers.counts || workers.counts(gauge))
      waiting_by_worker_.push_back(read_gauges(run, {gauge}, Combine::sum));
  }
}

Pressure PressureReader::over(Span span) const {
  Pressure pressure;
  if (waiting_.values.empty() && kv_usage_.values.empty()) return pressure;
  Counters counters = scraped_.all();
  counters.from = span.from;
  counters.to = span.to + scaled(interval_, 1.5);
  pressure.preemptions = counters.total(scraped_.engine()->preemptions);
  const Span wider{span.from - (interval_ / 2), span.to + (interval_ / 2)};
  if (const auto level = kv_usage_.over(wider)) pressure.kv_peak = level->max;
  if (const auto level = waiting_.over(wider)) pressure.most_waiting = level->max;
  pressure.stages = stages_.over(wider);
  return pressure;
}

std::optional<WorkerQueues> PressureReader::queues_over(Span span) const {
  std::vector<double> means;
  for (const Readings& worker : waiting_by_worker_) {
    if (const auto level = worker.over(span)) means.push_back(level->mean);
  }
  if (means.size() < 2) return std::nullopt;
  return WorkerQueues{std::ranges::max(means), std::ranges::min(means)};
}

double prefill_share(const Waits& waits, uint32_t server, Span span,
                     double (Waits::*time_of)(const Wait&) const) {
  Nanos busy{};
  for (const Wait* wait : waits.during(server, span))
    busy += overlap({wait->first - from_ms((waits.*time_of)(*wait)), wait->first}, span);
  return std::min(ratio(to_ms(busy), to_ms(span.length())).value_or(0), 1.0);
}

std::optional<Span> find_silence(const Waits& waits, const Tail& tail, const SlowGroup& group) {
  const Span hole = longest_hole(waits.during(group.server(), group.time), group.time);
  const Nanos slow = from_ms(tail.slow_ms);
  if (hole.length() < std::max(slow, group.worst_request().time.length() / 4)) return std::nullopt;
  size_t held = 0;
  double longest_own = 0;
  double prefill = 0;
  for (const Wait* wait : waits.during(group.server(), hole)) {
    const Span waiting{wait->record->start, wait->first};
    const bool was_overtaken = wait->next_answer < wait->first - slow;
    if (overlap(longest_gap_of(*wait->record), hole) >= slow / 2 ||
        (overlap(waiting, hole) >= slow / 2 && !was_overtaken))
      ++held;
    // A step computes only what was there when it began.
    if (waiting.to > hole.from && waiting.from <= hole.from + 20ms) {
      longest_own = std::max(longest_own, wait->own);
      prefill += waits.longest_prefill_time(*wait);
    }
  }
  if (held < 2 || to_ms(hole.length()) < 2 * std::max(longest_own, prefill)) return std::nullopt;
  return hole;
}

DecodingPace::DecodingPace(const RunData& run, const Waits& waits, const Tail& tail)
    : run_(run), waits_(waits) {
  if (tail.groups.empty()) return;
  for (const auto& [place, interval] : run.decode_intervals) {
    const Span time = time_of_interval(place.second);
    const auto group = std::ranges::lower_bound(tail.groups, time.from, {},
                                                [](const SlowGroup& one) { return one.time.to; });
    // The last replies of a run have the server to themselves, so they show no usual pace.
    if (time.from > waits.all().back().record->start) continue;
    if (group != tail.groups.end() && group->time.from < time.to) continue;
    Usual& usual = usual_[place.first];
    usual.gaps_ms.push_back(interval.mean_gap_ms());
    usual.streams += interval.streams();
  }
  for (auto& [server, usual] : usual_) {
    std::ranges::sort(usual.gaps_ms);
    usual.streams = std::max(usual.streams / static_cast<double>(usual.gaps_ms.size()), 1.0);
  }
}

std::optional<SlowDecoding> DecodingPace::find_slowdown(const SlowGroup& group) const {
  const uint32_t server = group.server();
  const auto usual = usual_.find(server);
  if (usual == usual_.end() || usual->second.gaps_ms.size() < 4) return std::nullopt;
  const double usual_gap = percentile_of(usual->second.gaps_ms, 50);
  std::vector<double> factors;
  Nanos onset{};
  // Only the first half minute is looked at. Later the batch has grown, which could explain it.
  const int64_t first = group.time.from / DecodeInterval::length;
  const int64_t last = std::min(group.time.to, group.time.from + 30s) / DecodeInterval::length;
  for (auto interval = run_.decode_intervals.lower_bound({server, first});
       interval != run_.decode_intervals.upper_bound({server, last}); ++interval) {
    const double factor = ratio(interval->second.mean_gap_ms(), usual_gap).value_or(0);
    if (factor < 2 || factor < 1.5 * interval->second.streams() / usual->second.streams) continue;
    const Span time = time_of_interval(interval->first.second);
    const double busy = std::max(prefill_share(waits_, server, time, &Waits::longest_prefill_time),
                                 prefill_share(waits_, server, {time.from - 1s, time.to + 1s}));
    if (busy >= 0.4 || factor * (1 - busy) < 2) continue;
    if (factors.empty()) onset = time.from;
    factors.push_back(factor);
  }
  if (factors.size() < 2) return std::nullopt;
  std::ranges::sort(factors);
  return SlowDecoding{percentile_of(factors, 50), onset};
}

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
  for (const auto& [place, interval] : run.decode_intervals)
    most_streams_[place.first] = std::max(most_streams_[place.first], interval.streams());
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
  if (servers.size() < 2 || run_.divides_servers()) return std::nullopt;
  std::vector<double> slow(servers.size());
  for (const SlowGroup& group : groups) {
    for (const SlowRequest& request : group.requests) {
      const uint32_t server = request.wait->record->url_index;
      // A long prompt is slow on any worker.
      const bool is_own_doing =
          !request.in_decode && request.wait->own > request.wait->behind_others();
      if (server < slow.size() && !is_own_doing) ++slow[server];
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
  // Among many idle workers, chance gives one the most slow requests. It must also have had more
  // work, or have been slow for most of its requests.
  const bool had_trouble = found.slow_share >= 0.5 ||
                           found.requests >= 1.5 * found.others_requests ||
                           prefill_share(waits_, found.server, span) >= 0.4;
  if (slow[found.server] < 10 || !had_trouble ||
      found.slow_share < std::max(0.15, 5 * found.others_slow_share))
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
                    .backlog = waits_.backlog_of(*worst.wait),
                    .silence = find_silence(waits_, tail_, group),
                    .slow_decoding = pace_.find_slowdown(group),
                    .imbalance = lasting_imbalance_,
                    .queues = pressure_.queues_over(group.time),
                    .pressure = pressure_.over(group.time)};
  add_slow_requests(group, evidence);
  add_traffic(group, evidence);
  if (const auto most = most_streams_.find(evidence.server); most != most_streams_.end()) {
    const auto decoding = static_cast<double>(evidence.backlog.in_flight - evidence.backlog.ahead);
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
