#include "datasets/synth.hpp"

#include <memory>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "report/setup.hpp"
#include "schedule/selection.hpp"

namespace replay {
namespace {

struct SynthArguments {
  SynthOptions options;
  OutputFile out{"-"};
};

void check_generator(std::string_view name) {
  if (name != "enterprise") fail("{} is not a generator; use enterprise", in_quotes(name));
}

int synthesize(const SynthArguments& arguments) {
  const Trace trace = synthesize_enterprise(arguments.options);
  const auto produce = [&](const WriteText& write) { write_mooncake(trace, write); };
  arguments.out.path == "-" ? produce(print) : write_output(arguments.out, produce);
  log::info("Wrote " + describe_load(select_rows(trace, {})));
  return exit_valid;
}

}  // namespace

Command synth_command() {
  const auto arguments = std::make_shared<SynthArguments>();
  SynthOptions& options = arguments->options;
  const Flags flags{
      required({"GENERATOR", "GENERATOR",
                "The kind of traffic. There is one, enterprise: chats, RAG, coding, agents and API "
                "calls",
                check_generator}),
      option("--rate", "TOKENS", "The mean load, in prompt tokens a second (default 12000)",
             options.rate, as_count(1, 1'000'000'000)),
      option("--duration", "TIME", "The length of the trace (default 1h)", options.duration,
             parse_positive_duration),
      option("--seed", "N", "The seed; the same options and seed give the same bytes (default 1)",
             options.seed, parse_seed),
      option("--mix", "KIND=WEIGHT,...",
             "Each kind's share of the prompt tokens (default "
             "chat=9,rag=18,coding=30,agent=30,api=13)",
             options.mix, parse_mix),
      option("--max-context", "TOKENS",
             "Keep each request's prompt plus output under this many tokens (default 32768)",
             options.max_context, as_count(256, limits::tokens)),
      option("-o,--out", "FILE", "The file to write the trace to (default: standard output)",
             arguments->out.path, parse_text),
      toggle("--overwrite", "Replace the file of --out if it exists", arguments->out.overwrite),
  };
  return {"synth",
          "Generate a trace of mixed traffic",
          {{"Options", flags}},
          "  replay synth enterprise --rate 12000 --duration 1h --seed 7 -o mix.jsonl\n"
          "  replay synth enterprise --mix chat=1,api=3 --duration 5m | replay validate -\n",
          [arguments] { return synthesize(*arguments); }};
}

}  // namespace replay
