#include <memory>

#include "base/signals.hpp"
#include "drive/simulated/simulate.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "stub/server.hpp"

namespace replay {
namespace {

void follow_model(const RunSpec& spec, StubOptions& options) {
  const serving::Model model = model_of(spec);
  if (!model.has_times()) {
    fail(
        "--like: the model has no step time that fits a run, so it has no times to serve; see "
        "`replay calibrate`");
  }
  options.follow(model);
  if (!spec.has("--metrics-names"))
    options.sglang_metrics = model.deployment.engine == serving::EngineKind::sglang;
}

int serve(const RunSpec& spec) {
  refuse_unused(spec, in_stub);
  StubOptions options = spec.stub;
  if (options.log) check_replaceable({*options.log, spec.output.overwrite, "--log"});
  if (spec.like) {
    follow_model(spec, options);
  } else {
    options.cache = spec.cache.options();
    if (options.cache.tiers.empty()) options.cache.tiers = spec.stub.cache.tiers;
  }
  serve_stub(options, [](const std::string& url) {
    defer_first_signal();
    print(url + '\n');
  });
  return exit_code_of_signal(deferred_signal().value_or(0));
}

}  // namespace

Command stub_command() {
  const auto spec = std::make_shared<RunSpec>();
  spec->backend = Backend::stub;
  StubOptions& options = spec->stub;
  const Flags server{
      option("--port", "N", "The port to listen on; 0 takes a free one (default 8000)",
             options.port, parse_port),
      option("--host", "ADDRESS", "The address to listen on (default 127.0.0.1)", options.host,
             parse_text),
      option("--model", "NAME", "The name of the model that it lists (default stub)", options.model,
             parse_text),
      repeatable({"--adapter", "NAME", "Also list a LoRA adapter of this name. Repeatable",
                  [&](std::string_view text) { options.adapters.insert(parse_text(text)); }}),
      option("--max-context", "TOKENS",
             "Refuse requests with more prompt plus output tokens than this", options.max_context,
             as_count(2, 1'000'000'000)),
      toggle("--overwrite", "Replace the file of --log if it exists", spec->output.overwrite),
  };
  std::vector<FlagGroup> groups = setting_flags(*spec, in_stub);
  groups.insert(groups.begin(), {"Server", server});
  return {"stub",
          "Serve a stand-in for a model, and print its URL",
          std::move(groups),
          "  replay stub --port 8000 --ttft 50 --itl 10\n"
          "  replay stub --port 0 --error-rate 5% --stall-at 1m --stall-for 45s\n"
          "  replay stub --like h100.yaml --workers 4 --router kv\n",
          [spec] { return serve(*spec); },
          {"--port", "--host", "--model", "--ttft", "--itl", "--prefill-rate", "--error-rate",
           "--stall-at", "--stall-for", "--like", "--workers", "--router"}};
}

}  // namespace replay
