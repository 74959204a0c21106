#include <algorithm>
#include <memory>

#include "base/signals.hpp"
#include "cache_flags.hpp"
#include "flags.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "stub/server.hpp"
#include "stub_flags.hpp"

namespace replay {
namespace {

struct StubArguments {
  StubOptions options;
  CacheArguments cache;
  bool overwrites_log = false;
  std::vector<Given> given;
};

void follow_model(const StubArguments& arguments, StubOptions& options) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(arguments.given, name, &Given::name) > 0;
  };
  if (!has("--like"))
    fail("{} changes the model of --like; give that too", find_model_flag(arguments.given)->name);
  for (const char* name : {"--ttft", "--itl", "--prefill-rate"}) {
    if (has(name)) fail("{}: with --like, the model sets all times; leave it out", name);
  }
  const serving::Model model = load_model(model_options(arguments.given, arguments.cache), {});
  if (!model.has_times()) {
    fail(
        "--like: the model has no step time that fits a run, so it has no times to serve; see "
        "`replay calibrate`");
  }
  options.follow(model);
  if (!has("--metrics-names"))
    options.sglang_metrics = model.deployment.engine == serving::EngineKind::sglang;
}

int serve(const StubArguments& arguments) {
  StubOptions options = arguments.options;
  if (find_model_flag(arguments.given) != nullptr) {
    follow_model(arguments, options);
  } else {
    options.cache = arguments.cache.options_with_one_policy();
    if (options.cache.tiers.empty()) options.cache.tiers = arguments.options.cache.tiers;
  }
  if (options.log) check_replaceable({*options.log, arguments.overwrites_log, "--log"});
  serve_stub(options, [](const std::string& url) {
    defer_first_signal();
    print(url + '\n');
  });
  return exit_code_of_signal(deferred_signal().value_or(0));
}

}  // namespace

Command stub_command() {
  const auto arguments = std::make_shared<StubArguments>();
  StubOptions& options = arguments->options;
  const auto as_port = [](std::string_view text) {
    return static_cast<uint16_t>(parse_count(text, 0, 65'535));
  };
  const Flags server{
      option("--port", "N", "The port to listen on; 0 takes a free one (default 8000)",
             options.port, as_port),
      option("--host", "ADDRESS", "The address to listen on (default 127.0.0.1)", options.host,
             as_text),
      option("--model", "NAME", "The name of the model that it lists (default stub)", options.model,
             as_text),
      option("--max-context", "TOKENS",
             "Refuse requests with more prompt plus output tokens than this", options.max_context,
             as_count(2, 1'000'000'000)),
  };
  Command command{
      "stub",
      "Serve a stand-in for a model, and print its URL",
      {{"Server", server},
       {"Timing and faults",
        stub_flags(options) + Flags{toggle("--overwrite", "Replace the file of --log if it exists",
                                           arguments->overwrites_log)}},
       {"Doing less than was asked", stub_shortcut_flags(options.faults)},
       {"Cache", cache_flags(arguments->cache,
                             "A cache tier and its size in tokens (default gpu=4M). Repeat it for "
                             "further tiers, the fastest first",
                             "The eviction policy: lru, slru or lfu (default lru)")},
       {"A model of a deployment (also --max-running, --page-size and --tier cpu=)",
        Flags{
            like_flag("Take all times and hits from the model of this run folder or model file")} +
            deployment_flags_beside_stub()}},
      "  replay stub --port 8000 --ttft 50 --itl 10\n"
      "  replay stub --port 0 --error-rate 5% --stall-at 1m --stall-for 45s\n"
      "  replay stub --like h100.yaml --workers 4 --router kv\n",
      [arguments] { return serve(*arguments); }};
  note_when_given(command.groups, arguments->given);
  return command;
}

}  // namespace replay
