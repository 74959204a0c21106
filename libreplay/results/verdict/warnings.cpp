#include "results/verdict/warnings.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "results/delivery.hpp"
#include "results/figures.hpp"
#include "results/hit_rates.hpp"
#include "results/verdict/stalls.hpp"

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
    warnings.push_back(fmt::format("outage: {} in a row could not connect, {}",
                                   count_of(outage.requests, "request"), when(run, outage.time)));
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
      never_sent == 0 ? "" : fmt::format(", and {} never left", format_count(never_sent)), advice);
}

void warn_of_waits(const RunData& run, const RowCounts& rows, Warnings& warnings) {
  const Pacing& pacing = run.info.load.pacing;
  const bool finished = run.end && run.end->reason == RunEnd::Reason::finished;
  uint64_t never_sent = finished ? rows.unsent : 0;
  if (never_sent > 0 && !pacing.duration) {
    warnings.push_back(fmt::format(
        "{} never left: they waited behind requests that sent no token for the --grace-period",
        count_of(std::exchange(never_sent, 0), "row")));
  }

  const std::vector<double> cap_waits = waits_of(run, Metric::concurrency_wait);
  const bool has_turns = run.info.load.appends_history.has_value();
  if (!cap_waits.empty() || (never_sent > 0 && !has_turns)) {
    warnings.push_back(held_back(fmt::format("--concurrency {}", pacing.concurrency.value_or(0)),
                                 cap_waits, std::exchange(never_sent, 0),
                                 "see the times from due"));
  }

  // Any real trace has a few turns that come before the reply to the last one has ended.
  const std::vector<double> turn_waits = waits_of(run, Metric::turn_wait);
  const auto long_waits = std::ranges::count_if(turn_waits, [](double ms) { return ms >= 100; });
  if (never_sent > 0 || static_cast<uint64_t>(long_waits) * 100 > rows.selected) {
    const bool may_be_cap = never_sent > 0 && pacing.concurrency;
    warnings.push_back(held_back(may_be_cap ? "earlier turns or the cap" : "earlier turns",
                                 turn_waits, never_sent, "see turn_wait"));
  }
}

void warn_of_hung_slots(const Delivery& delivery, Warnings& warnings) {
  const auto& use = delivery.conversations;
  if (!use || use->hung <= 0.1 * use->open) return;
  warnings.push_back(fmt::format(
      "only {:.1f} of {:.1f} {} worked, on average: the others waited for requests that hung or "
      "failed, so the figures are those of a lighter load",
      use->working(), use->open, delivery.slots ? "slots" : "open conversations"));
}

void warn_of_lateness(const RunData& run, Warnings& warnings) {
  const auto lateness = distribution_of(values_of(run.records, Metric::lateness));
  if (!lateness || lateness->percentile(99) < 10) return;
  warnings.push_back(fmt::format(
      "the client was late: {} at p99 and {} at worst, which moves arrivals together",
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
  warnings.push_back(fmt::format(
      "the client was slow to read: the TTFT of {} may be too high, as the first token shared a "
      "read with later ones after waiting up to {}",
      count_of(count, "request"), format_duration(from_ms(worst))));
}

void warn_of_lengths(const RunData& run, Warnings& warnings) {
  size_t short_replies = 0;
  double asked = 0;
  double received = 0;
  for (const Record* record : run.records) {
    const auto tokens = record->metrics[Metric::usage_completion];
    if (!tokens || record->output_length == 0) continue;
    asked += record->output_length;
    received += std::min<double>(*tokens, record->output_length);
    if (*tokens < record->output_length) ++short_replies;
  }
  if (short_replies > 0) {
    warnings.push_back(fmt::format(
        "{} ended short of output_length, a shortfall of {} of the output tokens: the server {}",
        count_of(short_replies, "request"), format_percent(1 - (received / asked)),
        run.info.load.body.ignore_eos ? "disregards ignore_eos or reached its context limit"
                                      : "was free to stop, as ignore_eos is off"));
  }
  const size_t long_replies = count_where(run, [](const Record& record) {
    return record.output_length > 0 &&
           record.metrics[Metric::usage_completion] > record.output_length + 1.0;
  });
  if (long_replies > 0) {
    warnings.push_back(fmt::format(
        "{} ran past output_length; if the server disregards the limit, try --legacy-max-tokens",
        count_of(long_replies, "request")));
  }
  // A template adds the same few tokens to every prompt. Anything else is another prompt.
  const auto added = run.info.server.template_tokens;
  const size_t odd_prompts = count_where(run, [&](const Record& record) {
    const auto counted = record.metrics[Metric::usage_prompt];
    if (!counted || record.length_guessed) return false;
    const double extra = *counted - record.input_length - static_cast<double>(added.value_or(0));
    const double slack = 2 + (0.02 * record.input_length);
    return extra < -slack || (added && extra > slack);
  });
  if (odd_prompts > 0) {
    warnings.push_back(fmt::format(
        "the server counted the prompts of {} over 2% off input_length: it truncates them, or its "
        "tokenizer splits our words",
        count_of(odd_prompts, "request")));
  }
}

void warn_of_warm_cache(const RunData& run, Warnings& warnings) {
  if (unexplained_hits(run) <= 0.02) return;
  const HitRates rates = hit_rates(run, run.records);
  if (!rates.reported) return;
  warnings.push_back(fmt::format(
      "the cache was warm: the server reported {} of hits where the trace allows {}; leave out "
      "--seed, or flush the cache",
      format_share(rates.reported), format_share(rates.ideal)));
}

void warn_of_replies(const RunData& run, Warnings& warnings) {
  const auto warn = [&](std::string_view text, const auto& holds) {
    const size_t count = count_where(run, holds);
    if (count > 0) warnings.push_back(fmt::format("{} {}", count_of(count, "request"), text));
  };
  warn(run.info.load.body.stream
           ? "had no usage: their token counts and ITL are estimates, from the trace and the chunks"
           : "had no usage: their input counts are estimates from the trace, their output unknown",
       [](const Record& record) { return record.estimated; });
  warn("got no streamed token, and so no TTFT; does a proxy buffer the replies?",
       [&](const Record& record) {
         return run.info.load.body.stream && !record.failure && !record.metrics[Metric::ttft];
       });
  warn("got an event that was not JSON, which was skipped; a token's time may be missing",
       [](const Record& record) { return record.garbled && !record.failure; });
  warn(
      "had to be resent, as a reused connection closed with no reply; times count from the first "
      "try",
      [](const Record& record) { return record.resent; });
}

}  // namespace

std::vector<std::string> warnings_about(const RunData& run, const RowCounts& rows,
                                        const Delivery& delivery, const std::vector<Span>& stalls) {
  Warnings warnings = run.info.warnings;
  warn_of_silence(run, stalls, warnings);
  warn_of_waits(run, rows, warnings);
  warn_of_hung_slots(delivery, warnings);
  warn_of_lateness(run, warnings);
  warn_of_late_reads(run, rows, warnings);
  warn_of_lengths(run, warnings);
  warn_of_warm_cache(run, warnings);
  warn_of_replies(run, warnings);
  if (const auto skew = run.info.merged.start_skew; skew >= 100ms) {
    warnings.push_back(fmt::format("the shards began up to {} apart; give a later --start-at",
                                   format_duration(skew.value_or(0ns))));
  }
  if (run.last_line_cut) warnings.emplace_back("the last record was cut short, and is left out");
  return warnings;
}

}  // namespace replay
