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
      option(
          "--lock", "FILE",
          "The lock file (default: REPLAY_LOCK, else a lock.yaml beside or above the trace, then "
          "the shipped one)",
          options.lock, as_text),
      option("--block-size", "N", "Tokens a hash id (default: from the lock file, else inferred)",
             options.block_size, as_count(1, limits::tokens)),
      option("--time-unit", "UNIT",
             "Of numeric timestamps: s, ms, us, ns, or d for a spreadsheet's days (default: ms in "
             "Mooncake's format, else s)",
             options.time_unit, parse_time_unit),
  };
}

Flags trace_flags(TraceOptions& options) {
  return Flags{option("TRACE", "TRACE",
                      "A file, a folder of Weka traces, - for standard input, or a pinned name",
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
      option("--start-offset", "TIME", "Drop the rows before this, counted from the first",
             shaping.from_ms, as_offset),
      option("--end-offset", "TIME", "Drop the rows after this", shaping.to_ms, as_offset),
      repeatable({"--kind", "KIND", "Keep only this kind; repeatable",
                  [&](std::string_view text) { shaping.kinds.push_back(as_text(text)); }}),
      option("--scale-isl", "X", "Multiply each prompt's length by this, and keep what they share",
             shaping.input_scale, parse_positive),
      option("--scale-osl", "X", "Multiply each output_length by this", shaping.output_scale,
             parse_positive),
      option("--max-isl", "TOKENS", "Drop the rows with a longer input_length, and count them",
             shaping.max_input, as_count(1, limits::tokens)),
      option("--max-rows", "N",
             "Keep only the first N rows that are left; with --loop or --isl, send N rows",
             shaping.max_rows, as_count(1, limits::rows)),
      option("--osl", "TOKENS",
             "The output_length of synthetic rows, and of a trace's that have none",
             shaping.default_output, as_count(1, limits::tokens)),
      option("--osl-stddev", "TOKENS", "The standard deviation of --osl (default 0)",
             shaping.output_deviation, as_count(0, limits::tokens)),
      option("--max-osl", "TOKENS", "Cut longer outputs to this", shaping.max_output,
             as_count(1, limits::tokens)),
      option("--max-gap", "TIME", "Cut idle gaps and delays to this", shaping.max_gap, as_duration),
      option("--copies", "X",
             "Overlay shifted copies of the trace, each with its own prefixes: 2.5", shaping.copies,
             parse_positive),
      option(
          "--history", "append|none",
          "Whether a turn is sent after the earlier ones and their replies (default: by their ids)",
          options.append_history,
          [](std::string_view text) { return as_either(text, "append", "none"); }),
      {"--rate", "R", "Ignore the first turns' timestamps, and begin R conversations a second",
       [&](std::string_view text) {
         pacing.rate = parse_positive(text);
         pacing.timing = Timing::rate;
       }},
      {"--arrivals", "poisson|constant", "The gaps between those (default poisson)",
       [&](std::string_view text) {
         pacing.arrivals =
             as_either(text, "poisson", "constant") ? Arrivals::poisson : Arrivals::constant;
         workload.arrivals_given = true;
       }},
      option("--closed-loop", "",
             "Ignore the timestamps, and keep --concurrency conversations going", pacing.timing,
             [](std::string_view /*text*/) { return Timing::closed_loop; }),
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
  return {
      option("--isl", "TOKENS",
             "With --osl and no TRACE: make prompts of this length, at --concurrency or --rate, "
             "for --max-rows or --duration",
             load.lengths.input.mean, as_count(1, limits::tokens)),
      option("--isl-stddev", "TOKENS", "The standard deviation of --isl (default 0)",
             load.lengths.input.deviation, as_count(0, limits::tokens)),
      option("--shared-prefix", "TOKENS",
             "How much of --isl is the same in every prompt (default 0)", load.shared_prefix,
             as_count(0, limits::tokens))};
}

Flags agent_flags(WorkloadOptions& workload) {
  LaneOptions& lanes = workload.lanes;
  const auto as_cap = [](std::string_view text) {
    return text == "off" ? std::nullopt : std::optional(as_duration(text));
  };
  Flags of_lanes{
      {"--start-range", "FROM,TO",
       "Each lane begins its first tree between these shares of its time (default 0.25,0.75)",
       [&](std::string_view text) {
         const auto ends = split(text, ',');
         lanes.earliest_start = parse_fraction(trim(ends.front()));
         lanes.latest_start = parse_fraction(trim(ends.back()));
         if (ends.size() > 2 || lanes.earliest_start > lanes.latest_start)
           fail("{} is not a range; give the lower share first, as in 0.25,0.75", in_quotes(text));
       }},
      option("--lane-warmup-requests", "N",
             "After its primers, each lane sends this many with no delays (default 10)",
             lanes.warmup_requests, as_count(0, limits::rows)),
      option("--lane-warmup-duration", "TIME", "Send those for this long instead",
             lanes.warmup_duration, parse_positive_duration),
      option("--tree-idle-cap", "TIME|off",
             "The longest that a tree has nothing in flight (default 300s)", lanes.tree_idle_cap,
             as_cap),
      option("--idle-cap", "TIME|off",
             "The longest that all lanes have nothing in flight (default 10s)", lanes.idle_cap,
             as_cap)};
  for (Flag& flag : of_lanes) {
    flag.set = [&workload, original = flag](std::string_view text) {
      original.set(text);
      workload.lane_flag = original.name;
    };
  }
  Shaping& shaping = workload.trace.shaping;
  return Flags{option("--lanes", "N",
                      "Play N trees at a time, as AgentX does, until --duration or else each trace "
                      "once. Without it, all play once at their own times",
                      lanes.count, as_count(1, limits::lanes))} +
         of_lanes +
         Flags{option("--max-context-length", "TOKENS",
                      "Drop each trace that has a longer prompt plus output",
                      shaping.max_tree_context, as_count(1, 1'000'000'000)),
               option("--max-traces", "N", "Keep only the first N traces that are left",
                      shaping.max_trees, as_count(1, limits::rows))};
}

Flag concurrency_flag(Pacing& pacing) {
  return option("--concurrency", "N",
                "Hold requests back beyond this many in flight; in a closed loop, the "
                "conversations at a time",
                pacing.concurrency, as_count(1, 100'000'000));
}

Flags plan_flags(WorkloadOptions& options) {
  return {
      option("--duration", "TIME",
             "Send the rows due before this, after --speed: 30, 5m, 1h (default: all)",
             options.pacing.duration, parse_positive_duration),
      option("--speed", "X", "Divide the trace's times by this (default 1)", options.pacing.speed,
             parse_positive),
      option("--max-context", "TOKENS", "The server's limit on prompt plus output, such as 32768",
             options.max_context, as_count(2, 1'000'000'000)),
      option("--min-coverage", "SHARE",
             "How much of the duration the server must answer through; 0 turns off coverage and "
             "stall (default 0.95)",
             options.rules.min_coverage, parse_fraction),
      option("--max-error-rate", "SHARE",
             "Of rows, of prompt tokens and of output tokens, that may not succeed (default 0.1)",
             options.rules.max_error_rate, parse_fraction),
  };
}

Flag gpus_flag(std::optional<uint32_t>& gpus) {
  return option("--gpus", "N", "The GPUs of the whole deployment, for output tokens/s per GPU",
                gpus, as_count(1, 1'000'000));
}

Flag slo_flag(std::vector<Slo>& slos) {
  return repeatable({"--slo", "[KIND:]METRIC[:pNN]=MS",
                     "A limit on ttft, itl or e2e, for goodput. With a percentile it is a check "
                     "too: ttft:p99=2000. Repeatable",
                     [&](std::string_view text) { slos.push_back(parse_slo(text)); }});
}

Flag folders_flag(std::string help, std::vector<fs::path>& folders) {
  return required(repeatable({"DIR", "DIR", std::move(help), [&](std::string_view text) {
                                folders.emplace_back(as_text(text));
                              }}));
}

}  // namespace replay
