#include "flags.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"

namespace replay {

std::string as_text(std::string_view text) {
  if (text.empty()) fail("the value is empty; is a shell variable unset?");
  return std::string(text);
}

Nanos as_duration(std::string_view text) { return parse_duration(text); }

Nanos as_milliseconds(std::string_view text) { return parse_duration(text, 1ms); }

bool as_either(std::string_view text, std::string_view yes, std::string_view no) {
  if (text != yes && text != no) fail("{} is neither {} nor {}", in_quotes(text), yes, no);
  return text == yes;
}

Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Flags reading_flags(TraceOptions& options) {
  return {
      option("--lock", "FILE",
             "The lock file with the pinned traces (default: REPLAY_LOCK, else a lock.yaml beside "
             "or above the trace, then the shipped one)",
             options.lock, as_text),
      option("--block-size", "N",
             "How many tokens each hash id stands for (default: from the lock file, or else "
             "inferred from the rows)",
             options.block_size, as_count(1, limits::tokens)),
      option("--time-unit", "UNIT",
             "The unit of numeric timestamps: s, ms, us, ns, or d for a spreadsheet's days "
             "(default: ms in Mooncake's format, else s)",
             options.time_unit, parse_time_unit),
  };
}

Flags trace_flags(TraceOptions& options) {
  return Flags{option("TRACE", "TRACE",
                      "The trace: a file, a folder of Weka traces, - for standard input, or a "
                      "pinned name such as synthetic-enterprise-1h",
                      options.trace, as_text),
               option("--sha256", "HEX", "Refuse the trace unless its file has this hash",
                      options.sha256, parse_sha256)} +
         reading_flags(options);
}

Flags shaping_flags(WorkloadOptions& workload) {
  TraceOptions& options = workload.trace;
  Pacing& pacing = workload.pacing;
  Shaping& shaping = options.shaping;
  const auto as_offset = [&](std::string_view text) {
    if (shaping.raw_offsets) fail("the scenario has offsets of its own; keep one kind");
    return to_ms(as_duration(text));
  };
  return {
      option("--start-offset", "TIME", "Skip the rows before this time into the trace",
             shaping.from_ms, as_offset),
      option("--end-offset", "TIME", "Skip the rows after this time into the trace", shaping.to_ms,
             as_offset),
      repeatable({"--kind", "KIND", "Keep only the rows of this kind. Repeatable",
                  [&](std::string_view text) { shaping.kinds.push_back(as_text(text)); }}),
      option("--scale-isl", "X",
             "Multiply each prompt's length by this factor; shared prefixes stay shared",
             shaping.input_scale, parse_positive),
      option("--scale-osl", "X", "Multiply each reply's length by this factor",
             shaping.output_scale, parse_positive),
      option("--max-isl", "TOKENS", "Skip the rows whose prompt has more tokens than this",
             shaping.max_input, as_count(1, limits::tokens)),
      option("--max-rows", "N",
             "Send at most N requests, counted after the other filters and over all laps of a loop",
             shaping.max_rows, as_count(1, limits::rows)),
      option("--osl", "TOKENS",
             "The reply length of synthetic requests, and of trace rows that have none",
             shaping.default_output, as_count(1, limits::tokens)),
      option("--osl-stddev", "TOKENS", "The standard deviation of --osl (default 0)",
             shaping.output_deviation, as_count(0, limits::tokens)),
      option("--max-osl", "TOKENS", "Shorten longer replies to this many tokens",
             shaping.max_output, as_count(1, limits::tokens)),
      option("--max-gap", "TIME",
             "Shorten longer gaps between requests, and longer delays between turns, to this time",
             shaping.max_gap, as_duration),
      option("--copies", "X",
             "Raise the load by playing X shifted copies of the trace at once, each with its own "
             "prefixes. X may be a fraction, such as 2.5",
             shaping.copies, parse_positive),
      option("--history", "append|none",
             "Whether each turn's prompt begins with the earlier turns and their replies (default: "
             "inferred from the hash ids)",
             options.append_history,
             [](std::string_view text) { return as_either(text, "append", "none"); }),
      {"--rate", "R", "Ignore the first turns' timestamps, and begin R conversations a second",
       [&](std::string_view text) {
         pacing.rate = parse_positive(text);
         pacing.timing = Timing::rate;
       }},
      {"--arrivals", "poisson|constant",
       "How the conversations of --rate are spaced (default poisson)",
       [&](std::string_view text) {
         pacing.arrivals =
             as_either(text, "poisson", "constant") ? Arrivals::poisson : Arrivals::constant;
         workload.arrivals_given = true;
       }},
      option(
          "--closed-loop", "",
          "Ignore the timestamps, and begin a new conversation whenever one of --concurrency ends",
          pacing.timing, [](std::string_view /*text*/) { return Timing::closed_loop; }),
      toggle("--loop",
             "With --closed-loop or --rate: go round the trace until --duration or --max-rows. "
             "Each lap has its own prefixes",
             pacing.loop),
      option("--shuffle", "",
             "With --closed-loop, --rate or --lanes: take the conversations in a seeded order",
             pacing.order, [](std::string_view /*text*/) { return Order::shuffled; }),
      option("--schedule-seed", "N",
             "The seed of --shuffle, Poisson arrivals and the lanes' start points (default: a "
             "run's --seed, or else 0, and 42 for lanes)",
             pacing.seed, parse_seed),
      option("--ramp", "TIME", "Raise the concurrency from 1 to --concurrency over this time",
             pacing.ramp, parse_positive_duration),
      toggle("--sessions",
             "Send the rows of a BurstGPT table that share a Session ID as the turns of a "
             "conversation",
             options.table_sessions),
  };
}

Flags synthetic_flags(TraceOptions& options) {
  FixedLoad& load = options.synthetic;
  return {option("--isl", "TOKENS",
                 "In place of a trace, make prompts of this length. It needs --osl, one of "
                 "--concurrency and --rate, and one of --max-rows and --duration",
                 load.lengths.input.mean, as_count(1, limits::tokens)),
          option("--isl-stddev", "TOKENS", "The standard deviation of --isl (default 0)",
                 load.lengths.input.deviation, as_count(0, limits::tokens)),
          option("--shared-prefix", "TOKENS",
                 "How many tokens of --isl are the same in every prompt (default 0)",
                 load.shared_prefix, as_count(0, limits::tokens))};
}

Flags agent_flags(WorkloadOptions& workload) {
  LaneOptions& lanes = workload.lanes;
  const auto as_cap = [](std::string_view text) {
    return text == "off" ? std::nullopt : std::optional(as_duration(text));
  };
  Flags of_lanes{
      {"--start-range", "FROM,TO",
       "Each lane begins its first agent tree at a random point between these shares of the tree's "
       "duration (default 0.25,0.75)",
       [&](std::string_view text) {
         const auto ends = split(text, ',');
         lanes.earliest_start = parse_fraction(trim(ends.front()));
         lanes.latest_start = parse_fraction(trim(ends.back()));
         if (ends.size() > 2 || lanes.earliest_start > lanes.latest_start)
           fail("{} is not a range; give the lower share first, as in 0.25,0.75", in_quotes(text));
       }},
      option("--lane-warmup-requests", "N",
             "How many warm-up requests each lane sends, with no delays, once its context is "
             "cached (default 10)",
             lanes.warmup_requests, as_count(0, limits::rows)),
      option("--lane-warmup-duration", "TIME",
             "Warm up each lane for this long, in place of --lane-warmup-requests",
             lanes.warmup_duration, parse_positive_duration),
      option(
          "--tree-idle-cap", "TIME|off",
          "Skip ahead once an agent tree has had no request in flight for this long (default 300s)",
          lanes.tree_idle_cap, as_cap),
      option("--idle-cap", "TIME|off",
             "Skip ahead once no lane has had a request in flight for this long (default 10s)",
             lanes.idle_cap, as_cap)};
  for (Flag& flag : of_lanes) {
    flag.set = [&workload, original = flag](std::string_view text) {
      original.set(text);
      workload.lane_flag = original.name;
    };
  }
  Shaping& shaping = workload.trace.shaping;
  return Flags{option("--lanes", "N",
                      "Play N agent trees at a time, as AgentX does, until --duration or until "
                      "each has played once (default: all play once, at their own times)",
                      lanes.count, as_count(1, limits::lanes))} +
         of_lanes +
         Flags{option("--max-context-length", "TOKENS",
                      "Skip each agent tree that has a request with more prompt plus output tokens "
                      "than this",
                      shaping.max_tree_context, as_count(1, 1'000'000'000)),
               option("--max-traces", "N",
                      "Keep only the first N agent trees, counted after the other filters",
                      shaping.max_trees, as_count(1, limits::rows))};
}

Flag concurrency_flag(Pacing& pacing) {
  return option("--concurrency", "N",
                "The most requests in flight; further ones wait in the client (default: no limit). "
                "In a closed loop, the number of conversations at a time",
                pacing.concurrency, as_count(1, 100'000'000));
}

Flags plan_flags(WorkloadOptions& options) {
  return {
      option("--duration", "TIME",
             "Send requests for this long, such as 30, 5m or 1h (default: the whole trace)",
             options.pacing.duration, parse_positive_duration),
      option("--speed", "X", "Play the trace this many times as fast (default 1)",
             options.pacing.speed, parse_positive),
      option("--max-context", "TOKENS",
             "The server's limit on prompt plus output tokens, such as 32768 (default: the one "
             "that it announces)",
             options.max_context, as_count(2, 1'000'000'000)),
      option("--min-coverage", "SHARE",
             "The run is valid only if the server answers through this share of its duration; 0 "
             "turns off the checks coverage and stall (default 0.95)",
             options.rules.min_coverage, parse_fraction),
      option("--max-error-rate", "SHARE",
             "The largest share of the requests, or of their tokens, that may fail in a valid run "
             "(default 0.1)",
             options.rules.max_error_rate, parse_fraction),
  };
}

Flag gpus_flag(std::optional<uint32_t>& gpus) {
  return option("--gpus", "N",
                "The number of GPUs in the whole deployment, to report output tokens/s per GPU",
                gpus, as_count(1, 1'000'000));
}

Flag slo_flag(std::vector<Slo>& slos) {
  return repeatable({"--slo", "[KIND:]METRIC[:pNN]=MS",
                     "An objective on ttft, itl (or tpot) or e2e, such as ttft:p99=2s. It gives "
                     "goodput and, with a percentile, decides the verdict. Repeatable",
                     [&](std::string_view text) { slos.push_back(parse_slo(text)); }});
}

Flag folders_flag(std::string help, std::vector<fs::path>& folders) {
  return required(repeatable({"DIR", "DIR", std::move(help), [&](std::string_view text) {
                                folders.emplace_back(as_text(text));
                              }}));
}

}  // namespace replay
