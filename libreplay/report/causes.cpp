#include "report/causes.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

std::string rounded_count(double count) {
  return format_count(static_cast<uint64_t>(std::llround(std::clamp(count, 0.0, 1e18))));
}

/// "10 times", "2.4 times".
std::string times(double factor) {
  return (factor >= 9.95 ? rounded_count(factor) : fmt::format("{:.1f}", factor)) + " times";
}

/// Words one episode's evidence. The method for a cause adds clauses, and returns the conclusion.
struct EvidenceWords {
  const RunData& run;
  const Causes& causes;
  const Evidence& evidence;
  std::vector<std::string> clauses;

  void add(std::string clause) { clauses.push_back(std::move(clause)); }

  [[nodiscard]] std::string server() const {
    return run.server_count() > 1 ? run.server_name(evidence.server) : "the server";
  }

  void add_queue() {
    if (const auto waiting = evidence.pressure.most_waiting; waiting >= 2.0) {
      add(fmt::format("up to {} requests were waiting", rounded_count(*waiting)));
    } else if (evidence.backlog.ahead > 0) {
      add(fmt::format("the slowest request had {} ahead of it",
                      count_of(evidence.backlog.ahead, "other")));
    }
  }

  void add_preemptions() {
    const auto count = evidence.pressure.preemptions;
    if (count == 0.0) add("nothing was preempted");
    if (count == 1.0) add("there was 1 preemption");
    if (count > 1.0) add(fmt::format("there were {} preemptions", rounded_count(*count)));
  }

  void add_rate() {
    if (evidence.is_closed_loop) return;
    if (const auto rise = rise_in_rate(evidence)) {
      add(fmt::format("requests arrived at {} the usual rate", times(*rise)));
    } else if (evidence.normal) {
      add("load was normal");
    }
  }

  void add_split() {
    if (!run.info.load.body.stream) return;
    add(fmt::format("a slow request spent {} on its own prefill and {} behind others",
                    format_ms(evidence.own), format_ms(evidence.behind_others)));
  }

  std::string_view burst() {
    const Demand& now = evidence.buildup;
    if (evidence.is_opening) {
      add(fmt::format("the closed loop sent its first {} at once",
                      count_of(run.info.total_concurrency(), "request")));
    } else {
      add(fmt::format("{} requests arrived {}{}{}", rounded_count(now.requests),
                      now.seconds < 0.001 ? "at once" : "within " + format_ms(now.seconds * 1000),
                      run.server_count() > 1 ? " at " + server() : "",
                      evidence.normal ? fmt::format(" (the usual rate is {} a second)",
                                                    format_number(evidence.normal->rate()))
                                      : ""));
    }
    add_queue();
    return "they queued behind each other";
  }

  std::string_view long_prompts() {
    add(fmt::format("prompts of up to {} tokens arrived (the median is {})",
                    rounded_count(evidence.buildup.longest_prompt),
                    rounded_count(evidence.typical_prompt)));
    add_split();
    return evidence.own >= evidence.behind_others ? "long prompts took long to prefill"
                                                  : "long prompts held up the requests behind them";
  }

  std::string_view cache_misses() {
    const Demand& now = evidence.buildup;
    const bool were_lost = now.lost_its_hits();
    const double possible = were_lost || !evidence.normal
                                ? 1 - ((now.uncached - now.missed) / now.prompt)
                                : 1 - evidence.normal->miss_rate();
    add(fmt::format(
        "{} of the prompt tokens were cached ({} {})", format_percent(1 - now.miss_rate()),
        were_lost || !evidence.normal ? "the trace allows" : "usually", format_percent(possible)));
    add_split();
    return were_lost ? "prefixes that had been sent before were prefilled again"
                     : "new prefixes had to be prefilled";
  }

  std::string_view kv_pressure() {
    if (const auto peak = evidence.pressure.kv_peak)
      add(fmt::format("the KV cache was up to {} full", format_percent(*peak < 0.999 ? *peak : 1)));
    add_queue();
    add_preemptions();
    return "the server ran out of KV cache";
  }

  std::string_view overload() {
    if (evidence.is_closed_loop) {
      add(fmt::format("{} were kept going",
                      count_of(run.info.total_concurrency(), "conversation")));
    } else if (rise_in_rate(evidence)) {
      add_rate();
    } else if (evidence.buildup.seconds >= 1) {
      add(fmt::format("{} requests a second arrived{}", format_number(evidence.buildup.rate()),
                      run.server_count() > 1 ? " at " + server() : ""));
    }
    if (evidence.prefill_share >= 0.5)
      add(fmt::format("prefill took about {:.0f}% of the time", 100 * evidence.prefill_share));
    if (evidence.in_decode > 0.5) {
      add(fmt::format("ITL was {} the run's best", times(evidence.itl_against_best)));
      add(fmt::format("{} were in flight", count_of(evidence.backlog.in_flight + 1, "request")));
    } else {
      add_queue();
    }
    return "the server had more work than it could keep up with";
  }

  std::string_view server_slowdown() {
    add_rate();
    const bool has_paused =
        evidence.silence && (!evidence.slow_decoding || evidence.silence->length() >= 1s);
    if (has_paused) {
      add(fmt::format("{} sent no token for {}", server(),
                      format_duration(evidence.silence->length())));
    } else if (evidence.slow_decoding) {
      add(fmt::format("decoding{} was {} slower", run.server_count() > 1 ? " at " + server() : "",
                      times(evidence.slow_decoding->factor)));
    }
    add_queue();
    add_preemptions();
    return has_paused ? "the server itself paused" : "the server itself slowed down";
  }

  std::string_view uneven_load() {
    if (const auto& found = evidence.imbalance) {
      add(fmt::format("{} got {} requests, of which {} were slow", run.server_name(found->server),
                      rounded_count(found->requests), format_percent(found->slow_share)));
      add(fmt::format("{} got {}{}, with {} slow",
                      run.server_count() > 3 ? "the calmer half" : "the calmest",
                      rounded_count(found->others_requests), run.server_count() > 3 ? " each" : "",
                      format_percent(found->others_slow_share)));
    } else if (const auto& queues = evidence.queues) {
      add(fmt::format("one worker had {} requests waiting on average",
                      format_number(queues->longest)));
      add(fmt::format("another had {}", format_number(queues->shortest)));
    }
    return "one worker was overloaded while others had room";
  }

  std::string_view cap() {
    add(fmt::format("a slow request waited {} for one of the {} places of --concurrency",
                    format_ms(evidence.at_cap), format_count(run.info.total_concurrency())));
    add(fmt::format("then {} for the server", format_ms(evidence.own + evidence.behind_others)));
    return "the client's own limit held it back";
  }

  std::string_view unexplained() {
    if (evidence.severity < 1 && evidence.in_decode <= 0.5 &&
        evidence.behind_others < evidence.own) {
      add("these requests hardly waited for others");
      add(fmt::format("the fastest of the whole run took {}", format_ms(causes.fastest_ms)));
      return "the server takes about this long even when it is idle";
    }
    add_rate();
    if (evidence.client_delay >= causes.slow_ms / 2)
      add(fmt::format("the client itself was up to {} late", format_ms(evidence.client_delay)));
    if (evidence.overtaken >= 0.5) add("later requests were answered first");
    if (evidence.in_decode > 0.5) add("the time was lost after the first token");
    if (evidence.backlog.ahead == 0) add("no request was ahead of the slowest");
    add_queue();
    add_preemptions();
    return "the evidence is too thin to name a cause";
  }

  std::string_view conclusion_for(SlowCause cause) {
    switch (cause) {
      case SlowCause::burst: return burst();
      case SlowCause::long_prompts: return long_prompts();
      case SlowCause::cache_misses: return cache_misses();
      case SlowCause::kv_pressure: return kv_pressure();
      case SlowCause::overload: return overload();
      case SlowCause::server_slowdown: return server_slowdown();
      case SlowCause::uneven_load: return uneven_load();
      case SlowCause::cap: return cap();
      case SlowCause::unexplained: break;
    }
    return unexplained();
  }
};

/// "the 52 slow requests".
std::string describe_tail(const Causes& causes) {
  const bool is_one = causes.tail_requests == 1;
  const std::string count = is_one ? "one" : format_count(causes.tail_requests);
  return causes.tail_missed_objective
             ? fmt::format("the {} request{} that missed an objective", count, is_one ? "" : "s")
             : fmt::format("the {} slow request{}", count, is_one ? "" : "s");
}

}  // namespace

std::string_view title_of(SlowCause cause) {
  constexpr auto titles = std::to_array<std::string_view>(
      {"a burst", "long prompts", "cache misses", "KV pressure", "overload", "a server slowdown",
       "uneven load", "the concurrency limit", "unexplained"});
  return titles.at(static_cast<size_t>(cause));
}

std::string title_of(Stage stage) {
  std::string title(name_of(stage));
  std::ranges::replace(title, '_', ' ');
  return title;
}

std::string describe_stages(const Stages& stages) {
  constexpr std::array places{"requests were in the prefill queue", "in prefill", "in transfer",
                              "in the decode queue", "decoding"};
  std::vector<std::string> parts;
  for (size_t i = 0; i < places.size(); ++i) {
    if (const auto& level = stages.requests.at(i))
      parts.push_back(fmt::format("{:.1f} {}", level->mean, places.at(i)));
  }
  return "on average " + join_with_and(parts);
}

std::string describe_evidence(const RunData& run, const Causes& causes, const Episode& episode) {
  EvidenceWords words{run, causes, episode.evidence};
  const std::string_view conclusion = words.conclusion_for(episode.cause);
  std::string text = as_sentence(
      words.clauses.empty() ? std::string(conclusion)
                            : fmt::format("{}: {}", join_with_and(words.clauses), conclusion));
  const auto limit = episode.bottleneck();
  if (!limit) return text;
  return fmt::format("{} The {}{} is the limit: {}.", text, name_of(*limit),
                     limit == Bottleneck::link ? " between the pools" : " pool",
                     describe_stages(episode.evidence.pressure.stages.value_or(Stages())));
}

std::string advice_for(const RunData& run, const Episode& episode) {
  const Evidence& evidence = episode.evidence;
  const auto limit = episode.bottleneck();
  if (limit == Bottleneck::link)
    return "speed up the link between the pools, store the KV cache in FP8, or let workers do both "
           "prefill and decode";
  const bool has_other_remedy =
      episode.cause == SlowCause::cache_misses || episode.cause == SlowCause::uneven_load ||
      (evidence.own >= evidence.behind_others && evidence.in_decode <= 0.5);
  if (limit && !has_other_remedy) {
    return fmt::format(
        "add {} workers, or move some over from the other pool; `replay sweep --like` finds the "
        "ratio",
        name_of(*limit));
  }
  switch (episode.cause) {
    case SlowCause::burst:
      return evidence.is_opening
                 ? "start the closed loop gradually, with --ramp"
                 : "spread such bursts out at the source, or provision for the peak rate";
    case SlowCause::long_prompts:
      return evidence.own >= evidence.behind_others
                 ? "shorten those prompts, speed up prefill with more GPUs for each replica, or "
                   "give them an objective of their own"
                 : "let short prompts pass long ones (vLLM: long_prefill_token_threshold), or send "
                   "long prompts to replicas of their own";
    case SlowCause::cache_misses:
      if (!evidence.buildup.lost_its_hits())
        return "warm the cache before new prefixes go live, or keep prefixes stable";
      return run.server_count() > 1
                 ? "route by prefix or by session, or enlarge the cache; `replay simulate` can try "
                   "both"
                 : "check that prefix caching is on, and enlarge the cache or add a host tier; "
                   "`replay analyze` recommends a size";
    case SlowCause::kv_pressure:
      return "give the KV cache more memory, store it in FP8, or add replicas; `replay simulate "
             "--kv-tokens` tries other sizes";
    case SlowCause::overload:
      return evidence.is_at_plateau && evidence.prefill_share < 0.5 && evidence.in_decode <= 0.5
                 ? "let the server run more requests at once (max_num_seqs), add replicas, or "
                   "lower the load"
                 : "add capacity or lower the load; `replay sweep` finds how much the deployment "
                   "takes";
    case SlowCause::server_slowdown:
      return "look in the server's log and its host's metrics at that time, for compilation, "
             "throttling or another tenant; the load did not cause it";
    case SlowCause::uneven_load:
      return "route by load, or check whether that worker is slower than the others";
    case SlowCause::cap:
      return "raise --concurrency or leave it out, since the server did not get the trace's load";
    case SlowCause::unexplained: break;
  }
  if (evidence.severity < 1) return "relax the objective, or use a faster model or faster GPUs";
  return evidence.pressure.most_waiting || run.info.simulation || run.is_recording()
             ? "look up the slowest requests in the server's log"
             : "scrape the server with --metrics, and look up the slowest requests in its log";
}

std::string remedy_for(const RunData& run, const Summary& summary, const Check& check) {
  if (check.id != CheckId::slo || !check.observed) return check.remedy;
  if (run.info.plan.shard.count > 1) return "merge the shards to see the cause";
  const Causes& causes = summary.causes;
  return causes.tail_missed_objective ? advice_for(run, causes.episodes.front()) : check.remedy;
}

std::string describe_time_of(const RunData& run, const Episode& episode) {
  const std::string from = format_clock(episode.time.from - run.info.start);
  const std::string to = format_clock(episode.time.to - run.info.start);
  return from == to ? "at " + from : fmt::format("from {} to {}", from, to);
}

std::string describe_cause(const RunData& run, const Causes& causes, const Episode& episode) {
  const double share = causes.share_of(episode.cause);
  const auto episodes = std::ranges::count(causes.episodes, episode.cause, &Episode::cause);
  std::string part = share == 1 ? "all of " : format_percent(share) + " of ";
  if (causes.tail_requests == 1) part.clear();
  part += describe_tail(causes);
  return fmt::format(
      "{}, {}{}. {}",
      episode.cause == SlowCause::unexplained
          ? "no cause was found for " + part
          : fmt::format("for {}, the likely cause is {}", part, title_of(episode.cause)),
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

}  // namespace replay
