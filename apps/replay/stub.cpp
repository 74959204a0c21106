#include <memory>

#include "base/signals.hpp"
#include "cache_flags.hpp"
#include "flags.hpp"
#include "output.hpp"
#include "stub/server.hpp"
#include "stub_flags.hpp"

namespace replay {

Command stub_command() {
  const auto options = std::make_shared<StubOptions>();
  const auto cache = std::make_shared<CacheArguments>();
  const auto as_port = [](std::string_view text) {
    return static_cast<uint16_t>(parse_count(text, 0, 65'535));
  };
  const Flags server{
      option("--port", "N", "0 takes a free one (default 8000)", options->port, as_port),
      option("--host", "ADDRESS", "Where to listen (default 127.0.0.1)", options->host, as_text),
      option("--model", "NAME", "Default: stub", options->model, as_text),
      option("--max-context", "TOKENS", "Refuse requests whose prompt plus output is longer",
             options->max_context, as_count(2, 1'000'000'000)),
  };
  return {"stub",
          "Serve a stand-in for a model, and print its URL",
          {{"Server", server},
           {"Timing and faults", stub_flags(*options)},
           {"Doing less than was asked", stub_shortcut_flags(options->faults)},
           {"Cache",
            cache_flags(*cache, "A tier, in tokens (default gpu=4M). Repeat it, the nearest first",
                        "lru, slru or lfu (default lru)")}},
          "  replay stub --port 8000 --ttft 50 --itl 10\n"
          "  replay stub --port 0 --error-rate 5% --stall-at 1m --stall-for 45s\n",
          [options, cache] {
            const std::vector<TierSpec> default_tiers = options->cache.tiers;
            options->cache = cache->options_with_one_policy();
            if (options->cache.tiers.empty()) options->cache.tiers = default_tiers;
            serve_stub(*options, [](const std::string& url) {
              defer_first_signal();
              print(url + '\n');
            });
            return exit_code_of_signal(deferred_signal().value_or(0));
          }};
}

}  // namespace replay
