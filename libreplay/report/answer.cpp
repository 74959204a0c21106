#include "report/answer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "results/causes/wording.hpp"

namespace replay {
namespace {

/// "the 52 slow requests".
std::string describe_tail(const Causes& causes) {
  const bool is_one = causes.tail_requests == 1;
  const std::string count = is_one ? "one" : format_count(causes.tail_requests);
  return causes.tail_missed_objective
             ? fmt::format("the {} request{} that missed an objective", count, is_one ? "" : "s")
             : fmt::format("the {} slow request{}", count, is_one ? "" : "s");
}

}  // namespace

std::string describe_performance(const RunData& run, const Summary& summary) {
  const Figures& figures = summary.overall.figures;
  const bool streamed = figures.distribution(naming(Metric::ttft)).has_value();
  const auto times = figures.distribution(naming(streamed ? Metric::ttft : Metric::latency));
  const auto rate = figures.scalar(total::request_rate);
  if (!times || !rate) return "";
  const char* subject = run.info.source == Source::stub ? "stub" : "server";
  if (run.info.simulation) subject = "simulated deployment";
  const auto output = figures.scalar(total::output_rate);
  return fmt::format(
      "The {} completed {} requests{} a second, with a median {} of {} and a p99 of {}.", subject,
      format_number(*rate),
      output ? fmt::format(" and {} output tokens", format_number(*output)) : "",
      streamed ? "TTFT" : "latency", format_ms(times->percentile(50)),
      format_ms(times->percentile(99)));
}

std::string describe_time_of(const RunData& run, const Episode& episode) {
  const std::string from = format_clock(episode.time.from - run.info.start);
  const std::string to = format_clock(episode.time.to - run.info.start);
  return from == to ? "at " + from : fmt::format("from {} to {}", from, to);
}

std::string describe_cause_of_tail(const RunData& run, const Causes& causes,
                                   const Episode& episode) {
  const double share = causes.share_of(episode.cause);
  const auto episodes = std::ranges::count(causes.episodes, episode.cause, &Episode::cause);
  std::string part = share == 1 ? "all of " : format_percent(share) + " of ";
  if (causes.tail_requests == 1) part.clear();
  part += describe_tail(causes);
  return fmt::format(
      "{}, {}{}. {}",
      episode.cause == SlowCause::unexplained
          ? "No cause was found for " + part
          : fmt::format("For {}, the likely cause is {}", part, title_of(episode.cause)),
      episodes > 1 ? fmt::format("in {} episodes, the largest ", episodes) : "",
      describe_time_of(run, episode), describe_evidence(run, causes, episode));
}

std::vector<const Episode*> main_episodes(const Causes& causes) {
  std::vector<const Episode*> found;
  for (const Episode& episode : causes.episodes) {
    if (found.empty() || (found.size() < 3 && found.back()->cause != episode.cause &&
                          causes.share_of(episode.cause) >= 0.1))
      found.push_back(&episode);
  }
  return found;
}

std::string causes_text(const RunData& run, const Causes& causes, Palette palette) {
  std::vector<std::string> paragraphs;
  for (const Episode* episode : main_episodes(causes)) {
    paragraphs.push_back(wrapped(describe_cause_of_tail(run, causes, *episode)) +
                         wrapped(fmt::format("What to try: {}.", advice_for(run, *episode))));
  }
  if (paragraphs.empty()) return "";
  return palette.paint("Why requests were slow", Colour::bold) + '\n' + join(paragraphs, "\n");
}

}  // namespace replay
