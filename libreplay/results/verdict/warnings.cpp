#include "results/verdict/warnings.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "base/text.hpp"
#include "results/delivery.hpp"
#include "results/figures.hpp"
#include "results/verdict/stalls.hpp"
#include "results/verdict/verdict.hpp"
#include "results/verdict/workload.hpp"
#include "scrape/scraped_servers.hpp"

namespace replay {
namespace {

using Warnings = std::vector<std::string>;

size_t count_where(const RunData& run, const auto& holds) {
  return static_cast<size_t>(
      std::ranges::count_if(run.records, [&](const Record* record) { return holds(*record); }));
}

std::string when(const RunData& run, Span span) {
  return fmt::format("from {} to {}", format_clock(span.from - run.info.start),
                     format_clock(span.to - run.info.start));
}

void warn_of_silence(const RunData& run, const std::vector<Span>& stalls, Warnings& warnings) {
  for (const Span& stall : stalls) {
    warnings.push_back(
        fmt::format("stall: no token came for {}, {}, while requests waited or failed",
                    format_duration(stall.length()), when(run, stall)));
  }
  constexpr size_t listed = 10;
  const std::vector<Outage> outages = find_outages(run);
  for (const Outage& outage : std::span(outages).first(std::min(outages.size(), listed))) {
    warnings.push_back("outage: " + describe_outage(run, outage));
  }
  if (outages.size() > listed) {
    warnings.push_back("outage: there were " + count_of(outages.size() - listed, "more outage"));
  }
}

/// The waits that are longer than 0.
std::vector<double> waits_of(const RunData& run, Metric metric) {
  std::vector<double> waits = values_of(run.records, metric);
  std::erase(waits, 0.0);
  return waits;
}

std::string held_back(std::string_view by, const std::vector<double>& waits, uint64_t never_sent,
                      std::string_view advice) {
  return fmt::format(
      "{} held back {}{}{}: the server did not get the trace's load; {}", by,
      count_of(waits.size() + never_sent, "request"),
      waits.empty() ? "" : ", for up to " + format_duration(from_ms(std::ranges::max(waits))),
      never_sent == 0 ? "" : fmt::format(", and {} were never sent", format_count(never_sent)),
      advice);
}

void warn_of_waits(const RunData& run, const RowCounts& rows, Warnings& warnings) {
  const Pacing& pacing = run.info.load.pacing;
  const bool finished = run.end && run.end->reason == RunEnd::Reason::finished;
  uint64_t never_sent = finished ? rows.unsent - std::min(run.end->skipped, rows.unsent) : 0;
  if (never_sent > 0 && !pacing.duration) {
    warnings.push_back(fmt::format(
        "{} never got sent: they waited behind requests that sent no token for the --grace-period",
        count_of(std::exchange(never_sent, 0), "row")));
  }

  const std::vector<double> cap_waits = waits_of(run, Metric::concurrency_wait);
  const bool has_turns = run.info.load.appends_history.has_value();
  if (!cap_waits.empty() || (never_sent > 0 && !has_turns)) {
    warnings.push_back(
        held_back(fmt::format("--concurrency {}", pacing.concurrency.value_or(0)), cap_waits,
                  std::exchange(never_sent, 0),
                  "TTFT and latency include that wait, and the times from send do not"));
  }

  // Any real trace has a few turns that come before the reply to the last one has ended.
  const std::vector<double> turn_waits = waits_of(run, Metric::turn_wait);
  const auto long_waits = std::ranges::count_if(turn_waits, [](double ms) { return ms >= 100; });
  if (never_sent > 0 || static_cast<uint64_t>(long_waits) * 100 > rows.selected) {
    const bool may_be_cap = never_sent > 0 && pacing.concurrency;
    warnings.push_back(held_back(may_be_cap ? "earlier turns or the cap" : "earlier turns",
                                 turn_waits, never_sent,
                                 "turn_wait shows how long each turn waited"));
  }
}

void warn_of_overflows(const RunData& run, Warnings& warnings) {
  const size_t overflows =
      count_where(run, [](const Record& record) { return record.tree && record.overflowed(); });
  if (overflows == 0) return;
  const uint64_t skipped = run.end ? run.end->skipped : 0;
  warnings.push_back(fmt::format(
      "a context overflow ended {}{}, so the server was spared the longest prompts; raise its "
      "context limit, or leave out such traces with --max-context-length",
      count_of(overflows, "stream"),
      skipped > 0 ? fmt::format(", and {} never got sent", count_of(skipped, "later turn")) : ""));
}

void warn_of_hung_slots(const Delivery& delivery, Warnings& warnings) {
  const auto& use = delivery.conversations;
  if (!use || use->hung <= 0.1 * use->open) return;
  warnings.push_back(
      fmt::format("only {:.1f} of {:.1f} {} worked, on average: the others waited for requests "
                  "that hung or failed, so the figures are those of a lighter load",
                  use->working(), use->open, delivery.slots ? "slots" : "open conversations"));
}

void warn_of_lateness(const RunData& run, Warnings& warnings) {
  const auto lateness = distribution_of(values_of(run.records, Metric::lateness));
  if (!lateness || lateness->percentile(99) < 10) return;
  warnings.push_back(fmt::format(
      "the client was late: {} at p99 and {} at worst, so requests reached the server closer "
      "together than in the trace",
      format_duration(from_ms(lateness->percentile(99))), format_duration(from_ms(lateness->max))));
}

/// A first token that shared a read has the arrival time of a later one. That is the server's doing
/// if it sent them together, and ours if we were slow to read.
void warn_of_late_reads(const RunData& run, const RowCounts& rows, Warnings& warnings) {
  size_t count = 0;
  double worst = 0;
  for (const Record* record : run.records) {
    const double delay = record->metrics[Metric::read_delay].value_or(0);
    if (record->first_read_chunks < 2 || delay < 1) continue;
    ++count;
    worst = std::max(worst, delay);
  }
  if (count * 100 <= rows.succeeded && worst < 10) return;
  warnings.push_back(
      fmt::format("the client was slow to read: the TTFT of {} may be too high, as the first token "
                  "shared a read with later ones after waiting up to {}",
                  count_of(count, "request"), format_duration(from_ms(worst))));
}

/// A busy client reads first tokens first, so it falls behind with the later ones long before.
void warn_of_late_chunks(const RunData& run, Warnings& warnings) {
  uint64_t late = 0;
  for (const Record* record : run.records) late += record->failure ? 0 : record->late_chunks;
  const double share = static_cast<double>(late) / static_cast<double>(run.chunk_gaps.count());
  if (late < 1000 || share <= 0.01) return;
  warnings.push_back(fmt::format(
      "the client was slow to read: {} of the chunks shared a read with later ones and got their "
      "time, so the gaps between chunks look more uneven than they were; give it an idle core, or "
      "raise --threads",
      format_percent(std::min(share, 1.0))));
}

/// Percentiles are of the requests that succeeded.
void warn_of_long_losses(const RunData& run, Warnings& warnings) {
  Losses all;
  Losses lost;
  const bool was_stopped = run.end && run.end->reason == RunEnd::Reason::stopped_early;
  for (const Record* record : run.records) {
    all.add(record->input_length, record->output_length);
    // An early stop cuts off what is in flight, which is mostly long requests.
    if (record->failure && (!was_stopped || record->failure->cause != Cause::cancelled))
      lost.add(record->input_length, record->output_length);
  }
  const Selection sent{
      .rows = all.rows, .input_tokens = all.input_tokens, .output_tokens = all.output_tokens};
  const double of_rows = Losses{.rows = lost.rows}.share_of(sent);
  if (lost.share_of(sent) <= std::max(2 * of_rows, 0.01)) return;
  warnings.push_back(
      fmt::format("the requests that did not succeed were long ones ({}), so the times of the rest "
                  "look better than the trace's would",
                  lost.describe(sent)));
}

void warn_of_unknown_itl(const RunData& run, Warnings& warnings) {
  if (!run.itl_is_in_doubt()) return;
  const size_t hidden =
      count_where(run, [](const Record& record) { return record.hidden_tokens > 0; });
  const auto is_held_call = [](const Record& record) {
    return record.metrics[Metric::second_token] &&
           record.metrics[Metric::output_tokens] == record.untimed_tokens + 1.0;
  };
  const size_t bursts = count_where(run, [&](const Record& record) {
    return record.lacks_itl(1) && record.hidden_tokens == 0 && record.metrics[Metric::ttft] &&
           !is_held_call(record);
  });
  if (const size_t calls = count_where(run, is_held_call); calls > 0) {
    warnings.push_back(fmt::format(
        "the server's tool parser held back tokens in {}, so their ITL is unknown; vLLM and SGLang "
        "count each chunk with --extra "
        "'{{\"stream_options\":{{\"continuous_usage_stats\":true}}}}'",
        count_of(calls, "request")));
  }
  if (bursts > 0) {
    warnings.push_back(
        fmt::format("the tokens of {} came in one burst, so their ITL is unknown and their TTFT is "
                    "that of the whole reply; look for buffering in a proxy or gateway",
                    count_of(bursts, "request")));
  }
  if (hidden > 0) {
    warnings.push_back(fmt::format(
        "the server counted more tokens than it streamed in {}, so their ITL is unknown and the "
        "output throughput rests on its word; it hides reasoning, or overstates its usage",
        count_of(hidden, "request")));
  }
}

void warn_of_doubted_tokens(const RunData& run, Warnings& warnings) {
  double doubted = 0;
  for (const Record* record : run.records) doubted += record->doubted_tokens;
  const auto share = ratio(doubted, sum_of(run.records, Metric::output_tokens).value_or(0));
  if (share.value_or(0) <= 0.08) return;
  warnings.push_back(fmt::format(
      "the replies' text seems too short for {} of the tokens that the server counted; if it hides "
      "them or overstates its usage, the figures per token are that much too good",
      format_share(share)));
}

void warn_of_hits(const RunData& run, Warnings& warnings) {
  const HitRates rates = hit_rates(run, run.records);
  if (run.info.server.claims_fresh_hits) {
    warnings.emplace_back(
        "the server's count of cached tokens is in doubt, so no reported hit rate is shown: it "
        "called the probe's new prompt cached, as a decode worker does with all that a prefill "
        "worker hands it; name the prefill workers with --metrics prefill=URL");
  } else if (rates.reported && unexplained_hits(run) > 0.02) {
    const std::string excess =
        fmt::format("the server reported {} of hits where the trace allows {}",
                    format_share(rates.reported), format_share(rates.ideal));
    const char* seed = run.info.aiperf.in_force ? "--random-seed" : "--seed";
    warnings.push_back(
        run.info.seed_pinned == false
            ? fmt::format("the count of cached tokens is in doubt: {}, and every prompt was new; a "
                          "decode worker counts what a prefill worker hands it",
                          excess)
            : fmt::format("the cache was warm: {}; flush it, and leave out {} if it was given",
                          excess, seed));
  } else if (rates.reported && !rates.ideal && no_prompt_was_new(run)) {
    warnings.push_back(fmt::format(
        "the cache was warm: even the first request found most of its prompt cached, as the "
        "trace's own text is the same in each run; flush the cache before a run{}",
        run.info.aiperf.in_force ? "" : ", or use `replay run --mark-text`"));
  }
}

/// The most tokens that requests had in flight at once, where a shared prefix counts only for the
/// request that brought it.
double peak_tokens_in_flight(const RunData& run) {
  std::vector<std::pair<Nanos, double>> changes;
  changes.reserve(2 * run.records.size());
  for (const Record* record : run.records) {
    const double tokens = record->input_length + record->output_length -
                          record->metrics[Metric::predicted_cached].value_or(0);
    changes.insert(changes.end(), {{record->start, tokens}, {record->end, -tokens}});
  }
  std::ranges::sort(changes);
  double peak = 0;
  for (double tokens = 0; const auto& change : changes)
    peak = std::max(peak, tokens += change.second);
  return peak;
}

/// The model behind --tier is one cache, in which running requests take no room.
void warn_of_prediction(const RunData& run, Warnings& warnings) {
  const ServerInfo& server = run.info.server;
  if (server.cache.tiers.empty() || !hit_rates(run, run.records).predicted) return;
  const ScrapedServers scraped(run.scrapes);
  const EngineMetrics* engine = scraped.engine();
  const double preemptions =
      engine != nullptr ? scraped.all().total(engine->preemptions).value_or(0) : 0;
  const double share_held =
      peak_tokens_in_flight(run) / static_cast<double>(server.cache.tiers.front().capacity_tokens);
  std::vector<std::string> reasons;
  if (server.urls.size() > 1)
    reasons.push_back(
        fmt::format("it is of one cache, and the run had {} URLs", server.urls.size()));
  if (preemptions > 0) {
    reasons.push_back("it leaves out KV pressure, and the server had " +
                      count_of(static_cast<uint64_t>(preemptions), "preemption"));
  } else if (share_held > 0.5 && run.info.source != Source::stub) {
    reasons.push_back(fmt::format(
        "it leaves out KV pressure, and the requests in flight needed up to {} of the first tier",
        format_percent(share_held)));
  }
  if (reasons.empty()) return;
  warnings.push_back(
      fmt::format("the hit rate that --tier predicts is unreliable: {}; `replay simulate TRACE "
                  "--like RUN` models each worker's pool, with its running requests",
                  join(reasons, ", and ")));
}

void warn_of_replies(const RunData& run, Warnings& warnings) {
  const auto warn = [&](std::string_view text, const auto& holds) {
    const size_t count = count_where(run, holds);
    if (count > 0) warnings.push_back(fmt::format("{} {}", count_of(count, "request"), text));
  };
  const char* for_recording =
      "had no usage, so their token counts are estimates, from the text and the chunks; a chat "
      "stream has it only if the client sets stream_options.include_usage";
  const char* for_replay =
      run.info.load.body.stream
          ? "had no usage: their token counts and ITL are estimates, from the trace and the "
            "chunks, and we cannot tell whether the server did the trace's work"
          : "had no usage: their input counts are estimates from the trace, their output unknown";
  warn(run.is_recording() ? for_recording : for_replay,
       [](const Record& record) { return record.estimated; });
  warn("got no streamed token, and so no TTFT; does a proxy buffer the replies?",
       [&](const Record& record) {
         return run.streams(record) && !record.failure && !record.metrics[Metric::ttft];
       });
  warn("got an event that was not JSON, which was skipped; a token's time may be missing",
       [](const Record& record) { return record.garbled && !record.failure; });
  warn(
      "had to be resent, as a reused connection closed with no reply; times count from the first "
      "try",
      [](const Record& record) { return record.resent; });
}

}  // namespace

std::string describe_outage(const RunData& run, const Outage& outage) {
  const std::vector<std::string>& urls = run.info.server.urls;
  const bool is_named = urls.size() > 1 && outage.url_index < urls.size();
  return fmt::format("{} in a row {}{}, {}", count_of(outage.requests, "request"),
                     outage.has_gateway ? "got a 502 on the way" : "could not connect",
                     is_named ? " to " + urls[outage.url_index] : "", when(run, outage.time));
}

std::vector<std::string> warnings_about(const RunData& run, const RowCounts& rows,
                                        const Delivery& delivery, const std::vector<Span>& stalls) {
  Warnings warnings = run.info.warnings;
  if (!run.timed_window()) {
    warn_of_overflows(run, warnings);
    return warnings;
  }
  warn_of_silence(run, stalls, warnings);
  warn_of_waits(run, rows, warnings);
  warn_of_overflows(run, warnings);
  warn_of_hung_slots(delivery, warnings);
  warn_of_lateness(run, warnings);
  warn_of_late_reads(run, rows, warnings);
  warn_of_late_chunks(run, warnings);
  std::ranges::move(warnings_of_lengths(run), std::back_inserter(warnings));
  warn_of_long_losses(run, warnings);
  warn_of_unknown_itl(run, warnings);
  warn_of_doubted_tokens(run, warnings);
  if (!run.info.simulation && !run.is_recording()) warn_of_hits(run, warnings);
  warn_of_prediction(run, warnings);
  warn_of_replies(run, warnings);
  if (const auto skew = run.info.merged.start_skew; skew >= 100ms) {
    warnings.push_back(fmt::format("the shards began up to {} apart; give a later --start-at",
                                   format_duration(skew.value_or(0ns))));
  }
  if (run.measured_records().empty() && !run.records.empty())
    warnings.emplace_back("the run ended before --measurement-start, so it has no figures");
  if (run.last_line_cut) warnings.emplace_back("the last record was cut short, and is left out");
  return warnings;
}

}  // namespace replay
