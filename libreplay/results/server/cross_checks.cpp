#include "results/server/cross_checks.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"
#include "results/figures.hpp"

namespace replay {
namespace {

constexpr double widest_gap_in_hits = 0.02;

void warn_of_endpoint(const RunData& run, const History& history,
                      std::vector<std::string>& warnings) {
  const std::string& url = history.source.url;
  if (history.failures > 0) {
    warnings.push_back(fmt::format("metrics: {} of {} of {} failed{}; the first: {}",
                                   format_count(history.failures),
                                   count_of(history.failures + history.times.size(), "scrape"), url,
                                   run.end && !history.has_last && !history.times.empty()
                                       ? ", the last among them, so its counts stop short"
                                       : "",
                                   history.first_failure));
  }
  if (shows_several_servers(history)) {
    warnings.push_back(
        fmt::format("metrics: the counters of {} go back and forth, so its figures are withheld: "
                    "several servers answer it in turn, or one keeps restarting; name each replica "
                    "with --metrics, in place of their load balancer",
                    url));
    return;
  }
  const auto restarted = std::ranges::find_if(history.series, [&](const Series& series) {
    return history.is_counter(series) && series.has_fallen();
  });
  if (restarted != history.series.end()) {
    warnings.push_back(fmt::format(
        "metrics: the counter {} of {} fell, so the server restarted and some counts are lost",
        printable(restarted->name, 100), url));
  }
}

/// The tokens that a server can have counted for our requests.
struct TokenRange {
  double least = 0;  // By the usage in the replies.
  double most = 0;   // With all that the other requests asked for.

  void add(std::optional<double> counted, double asked) {
    least += counted.value_or(0);
    most += counted.value_or(asked);
  }
};

void check_tokens(const RunData& run, const ServerActivity& whole,
                  std::vector<std::string>& warnings) {
  const auto added = static_cast<double>(run.info.server.template_tokens.value_or(0));
  TokenRange prompt;
  TokenRange output;
  for (const Record* record : run.records) {
    prompt.add(record->metrics[Metric::usage_prompt], record->input_length + added);
    output.add(record->metrics[Metric::usage_completion],
               record->output_length > 0 ? record->output_length : HUGE_VAL);
  }
  // A prefill worker makes each reply's first token, which a decode worker may count again or not.
  const auto requests = static_cast<double>(run.records.size());
  output.least -= requests;
  output.most += requests;
  const auto check = [&](std::optional<double> counted, TokenRange ours, std::string_view tokens,
                         Metric usage) {
    constexpr double slack = 256;  // For the probe, whose counts may come late.
    if (!counted || (*counted <= (1.05 * ours.most) + slack && *counted >= 0.95 * ours.least))
      return false;
    const bool is_more = *counted > ours.most;
    warnings.push_back(
        fmt::format("the server's counters have {} {}, and its replies to us {}: {}",
                    format_count(static_cast<uint64_t>(*counted)), tokens,
                    format_count(static_cast<uint64_t>(sum_of(run.records, usage).value_or(0))),
                    is_more ? "someone else was using it, or it repeats work"
                            : "the counters were still behind, or --metrics does not name all its "
                              "workers, or it did less than it said"));
    return true;
  };
  if (!check(whole.prompt_tokens, prompt, "prompt tokens", Metric::usage_prompt))
    check(whole.output_tokens, output, "output tokens", Metric::usage_completion);
}

void check_hits(const RunData& run, const ServerHits& hits, std::vector<std::string>& warnings) {
  const auto reported = reported_hit_rate(run, run.records);
  if (!reported || !hits.overall || std::abs(*reported - *hits.overall) <= widest_gap_in_hits)
    return;
  warnings.push_back(
      fmt::format("the hit rate is {} by the replies and {} by the server's counters, so one is "
                  "wrong; the counters also take in other clients and requests that failed",
                  format_share(reported), format_share(hits.overall)));
}

/// Compares the two at the moments of the scrapes.
void check_in_flight(const RunData& run, const Readings& gauges,
                     std::vector<std::string>& warnings) {
  constexpr size_t fewest_readings = 5;
  if (gauges.values.size() < fewest_readings) return;
  const auto readings_before = [&](Nanos time) {
    return std::ranges::lower_bound(gauges.values, time, {}, &std::pair<Nanos, double>::first) -
           gauges.values.begin();
  };
  double ours = 0;
  double theirs = 0;
  for (const Record* record : run.records)
    ours += static_cast<double>(readings_before(record->end) - readings_before(record->start));
  for (const auto& [time, value] : gauges.values) theirs += value;
  ours /= static_cast<double>(gauges.values.size());
  theirs /= static_cast<double>(gauges.values.size());
  // A prefill and a decode worker may both count a request, and one on the wire is in no gauge.
  if (theirs <= (2 * ours) + 1 && theirs >= (ours / 2) - 1) return;
  warnings.push_back(
      fmt::format("the server's gauges had {} requests running or waiting on average, and we had "
                  "{} in flight: {}",
                  format_number(theirs), format_number(ours),
                  theirs > ours ? "they are stale, or count another client's"
                                : "the rest waited in front of the engine or in a worker that was "
                                  "not scraped, or the gauges are stale"));
}

/// A request leaves the queue before its first token.
void check_queue_time(const RunData& run, const QueueTime& queue,
                      std::vector<std::string>& warnings) {
  const Metric metric = run.info.load.body.stream ? Metric::ttft : Metric::latency;
  double sum = 0;
  for (const Record* record : run.records)
    sum += record->metrics[metric].value_or(to_ms(record->end - record->start));
  const auto mean = ratio(sum, static_cast<double>(run.records.size()));
  if (!mean || queue.mean <= (1.1 * *mean) + 5) return;
  warnings.push_back(fmt::format(
      "the server's mean queue time of {} ms is over our mean {} of {} ms, which includes it: it "
      "counts other requests, or something in front of it sends tokens early",
      format_number(queue.mean), run.info.load.body.stream ? "TTFT" : "latency",
      format_number(*mean)));
}

}  // namespace

std::string doubt_about_hits(const RunData& run, const ScrapedServers& scraped) {
  if (!run.info.server.claims_fresh_hits) return "";
  const auto counted =
      scraped.hit_rates(scraped.prompt_side(), run.info.server.metrics.kv_offload).overall;
  const auto claimed = ratio(sum_of(run.records, Metric::usage_cached).value_or(0),
                             sum_of(run.records, Metric::usage_prompt).value_or(0));
  if (!counted || !claimed || *counted < *claimed - widest_gap_in_hits) return "";
  return "they repeat the replies' count, which cannot be right";
}

std::vector<std::string> warnings_of_metrics(const RunData& run, const ServerActivity& whole,
                                             const Readings& requests) {
  std::vector<std::string> warnings;
  for (const History& history : run.scrapes) warn_of_endpoint(run, history, warnings);
  // The server has also counted the other shards' requests and, after a kill, those with no record.
  if (run.end && run.info.plan.shard.count == 1 && !run.info.simulation) {
    check_hits(run, whole.hits, warnings);
    if (!run.scrapes_are_totals) check_tokens(run, whole, warnings);
    check_in_flight(run, requests, warnings);
    if (whole.queue_time) check_queue_time(run, *whole.queue_time, warnings);
  }
  if (const auto length = whole.acceptance_length;
      length && !run.info.load.corpus_sha256 && run.info.source == Source::server) {
    warnings.push_back(
        fmt::format("the server decodes speculatively, at an acceptance length of {}: prompts of "
                    "random words distort that, and so ITL; see --corpus",
                    format_number(*length)));
  }
  return warnings;
}

}  // namespace replay
