#include "stub_flags.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "flags.hpp"

namespace replay {

Flags stub_flags(StubOptions& options) {
  StubFaults& faults = options.faults;
  const auto as_delay = [](std::string_view text) {
    const Nanos delay = as_milliseconds(text);
    if (delay > 1h) fail("{} is over an hour; give milliseconds", in_quotes(text));
    return delay;
  };
  const auto as_status = [](std::string_view text) {
    return static_cast<int>(parse_count(text, 400, 599));
  };
  return {
      option("--ttft", "MS", "The stub's time to the first token (default 20)", options.ttft,
             as_delay),
      option("--itl", "MS", "The stub's time between tokens (default 2)", options.itl, as_delay),
      option("--prefill-rate", "TOKENS",
             "How many uncached tokens the stub prefills a second, over all requests (default: no "
             "limit)",
             options.prefill_rate, as_count(1, 1'000'000'000)),
      option("--max-running", "N",
             "The most requests that the stub runs at once; further ones queue (default: no limit)",
             options.max_running, as_count(1, 1'000'000)),
      option("--page-size", "TOKENS", "The tokens in one page of the stub's cache (default 16)",
             options.page_size, as_count(1, limits::tokens)),
      option("--tokens-per-chunk", "N", "How many tokens the stub sends in one event (default 1)",
             faults.tokens_per_chunk, as_count(1, 100'000)),
      option("--reasoning-tokens", "N", "Begin each chat reply with this many tokens of reasoning",
             faults.reasoning_tokens, as_count(0, limits::tokens)),
      toggle("--omit-usage", "Leave the token counts out of every reply", faults.omit_usage),
      option("--error-rate", "SHARE", "The share of requests that get an HTTP error",
             faults.error_rate, parse_fraction),
      option("--error-status", "CODE", "The HTTP status of --error-rate (default 500)",
             faults.error_status, as_status),
      option("--stream-error-rate", "SHARE", "The share of streams that end in an error event",
             faults.stream_error_rate, parse_fraction),
      option("--cut-rate", "SHARE", "The share of streams whose connection is cut", faults.cut_rate,
             parse_fraction),
      option("--abort-rate", "SHARE",
             "The share of replies that end early, with the finish_reason abort", faults.abort_rate,
             parse_fraction),
      option("--hang-rate", "SHARE", "The share of requests that never get a token",
             faults.hang_rate, parse_fraction),
      option("--fault-seed", "N",
             "The seed that picks which requests the stub's faults hit (default 0)", faults.seed,
             parse_seed),
      option("--stall-for", "TIME", "Pause once, and send no token for this long", faults.stall_for,
             as_duration),
      option("--stall-at", "TIME",
             "When the pause of --stall-for begins, counted from the first request (default 0)",
             faults.stall_at, as_duration),
      option("--idle-timeout", "TIME", "Close a connection that is idle for this long",
             faults.idle_timeout, parse_positive_duration),
      option("--metrics-names", "ENGINE", "Serve /metrics as vllm or sglang does (default vllm)",
             options.sglang_metrics,
             [](std::string_view text) { return as_either(text, "sglang", "vllm"); }),
      option("--log", "FILE",
             "Write to this file when each request came and when its first token left", options.log,
             as_text),
  };
}

Flags stub_shortcut_flags(StubFaults& faults) {
  const auto as_hiding = [](std::string_view text) {
    const auto* name = std::ranges::find(hiding_names, text);
    if (name == hiding_names.end())
      fail("{} is not a way of hiding; use reasoning, empty-deltas or silence", in_quotes(text));
    return static_cast<Hiding>(name - hiding_names.begin());
  };
  return {
      option("--stop-after", "TOKENS",
             "End replies after this many tokens, in spite of ignore_eos; 0 for empty ones",
             faults.stop_after, as_count(0, limits::tokens)),
      option("--reply-tokens", "TOKENS", "Give every reply this many tokens, whatever its limit",
             faults.reply_tokens, as_count(1, limits::tokens)),
      option("--truncate-prompts", "TOKENS", "Read and count only this many tokens of a prompt",
             faults.truncate_prompts, as_count(1, limits::tokens)),
      toggle("--pad-usage", "Report the lengths that were asked for, whatever was done",
             faults.pad_usage),
      option("--fail-over", "TOKENS", "Answer 504 to requests for more output tokens than this",
             faults.fail_over, as_count(1, limits::tokens)),
      option("--buffer", "TOKENS", "Hold events back until this many tokens have been made",
             faults.buffer, as_count(1, limits::tokens)),
      option("--hide-tokens", "SHARE", "Stream no text for this much of each reply, from its start",
             faults.hidden_share, parse_fraction),
      option("--hide-as", "HOW",
             "How the tokens of --hide-tokens appear: reasoning, empty-deltas or silence (default "
             "reasoning)",
             faults.hiding, as_hiding),
      toggle("--claim-cached", "Report every prompt as cached, as a decode worker does",
             faults.claim_cached),
  };
}

}  // namespace replay
