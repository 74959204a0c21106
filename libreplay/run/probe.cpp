#include "run/probe.hpp"

#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/random.hpp"
#include "dispatch/request.hpp"
#include "http/fetch.hpp"
#include "stub/options.hpp"

namespace replay {

Reply probe(Target& target, const BodyOptions& options, Nanos timeout) {
  std::string words = "Hello ";  // One token, and no trace's prompt has a capital.
  append_prompt(words, {.seed = fresh_seed(), .tokens = probe_input_tokens - 1});
  const std::string id = fmt::format("{}{:x}", probe_id_prefix, fresh_seed());
  const std::string body = BodyMaker(options).make(words, probe_output_tokens);
  const Response response =
      fetch(target, completion_request(target, options, body, id, id), timeout, "[DONE]");
  ReplyReader reader;
  reader.feed_whole(response.head, response.body);
  return reader.finish(std::nullopt, 0ns);
}

std::string flags_that_help(Target& target, const BodyOptions& options, Nanos timeout) {
  // Servers word their refusals in many ways, so try each change rather than read the message.
  struct Change {
    bool BodyOptions::* setting;
    bool value;
    bool applies;
    const char* flag;
  };
  const std::array changes{
      Change{&BodyOptions::ignore_eos, false, true, "--no-ignore-eos"},
      Change{&BodyOptions::legacy_max_tokens, true, options.endpoint == Endpoint::chat,
             "--legacy-max-tokens"},
      Change{&BodyOptions::include_usage, false, options.stream, "--no-include-usage"}};
  for (const unsigned subset : {0b001U, 0b010U, 0b100U, 0b011U, 0b101U, 0b110U, 0b111U}) {
    BodyOptions changed = options;
    std::vector<std::string> flags;
    bool all_new = true;
    for (size_t i = 0; i < changes.size(); ++i) {
      if ((subset >> i & 1U) == 0) continue;
      const Change& change = changes.at(i);
      all_new &=
          change.applies && std::exchange(changed.*change.setting, change.value) != change.value;
      flags.emplace_back(change.flag);
    }
    if (all_new && !probe(target, changed, timeout).failure) return join(flags, " ");
  }
  return "";
}

}  // namespace replay
