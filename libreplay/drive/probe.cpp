#include "drive/probe.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "base/random.hpp"
#include "http/fetch.hpp"
#include "http/transport_error.hpp"
#include "protocol/api.hpp"
#include "protocol/body.hpp"

namespace replay {

namespace {

uint32_t probe_limit(const BodyOptions& options) {
  return std::max(4U, api_of(options.endpoint).least_limit);
}

Reply send_probe(Target& target, const BodyOptions& options, std::string_view body, uint32_t limit,
                 Nanos timeout) {
  const std::string id = fmt::format("{}{:x}", probe_id_prefix, fresh_seed());
  const auto has_enough = [&](std::string_view text) {
    constexpr int lines_of_endless_stream = 800;
    return trim(text).ends_with(done_event) ||
           (options.stream && std::ranges::count(text, '\n') > lines_of_endless_stream);
  };
  const Response response =
      fetch(target, completion_head(target, options, body.size(), {id, id}).append(body), timeout,
            has_enough);
  ReplyReader reader(options.endpoint);
  if (options.output_rule() != LengthRule::none) reader.expect_at_most(limit);
  reader.feed_whole(response.head, response.body);
  return reader.finish(std::nullopt, 0ns);
}

}  // namespace

Reply probe(Target& target, const BodyOptions& options, Nanos timeout) {
  std::string words = "Hello ";  // One token, and no trace's prompt has a capital.
  append_prompt(words, {.seed = fresh_seed(), .tokens = probe_input_tokens - 1});
  return send_probe(target, options, BodyMaker(options).make(words, probe_limit(options)),
                    probe_limit(options), timeout);
}

bool forces_lengths(Target& target, const BodyOptions& options) {
  const LengthForcing forcing = api_of(options.endpoint).forcing;
  if (forcing != LengthForcing::by_engine || options.output_rule() != LengthRule::exact)
    return forcing != LengthForcing::never;
  constexpr uint32_t limit = 200;  // Enough for a model that thinks first, too.
  const Reply reply =
      send_probe(target, options, BodyMaker(options).make("Reply with the one word OK.", limit),
                 limit, probe_timeout);
  return reply.usage.completion.value_or(limit) >= limit - 1;
}

uint32_t tokens_of_turn(Target& target, const BodyOptions& options) {
  if (!api_of(options.endpoint).takes_messages) return 0;
  const auto count = [&](std::string_view messages) {
    const std::string body = BodyMaker(options).make({}, messages, probe_limit(options));
    return send_probe(target, options, body, probe_limit(options), probe_timeout).usage.prompt;
  };
  constexpr std::string_view asked = R"({"role":"user","content":"Hello"})";
  try {
    const auto one = count(asked);
    const auto three =
        count(fmt::format(R"({0},{{"role":"assistant","content":"Hello"}},{0})", asked));
    return one && three ? static_cast<uint32_t>(std::clamp(*three - *one - 2, 0.0, 100.0)) : 0;
  } catch (const TransportError&) {
    return 0;  // The preflight has objected to that already.
  }
}

std::optional<std::string> wrong_lengths(const Reply& reply, const BodyOptions& options,
                                         double tolerance) {
  if (tolerance >= 1) return std::nullopt;
  const Usage& usage = reply.usage;
  if (usage.prompt && *usage.prompt < probe_input_tokens * (1 - tolerance)) {
    return fmt::format("the server counted {} of the probe's {} prompt tokens",
                       format_count(static_cast<uint64_t>(*usage.prompt)), probe_input_tokens);
  }
  // A token more or less is too little to go by. With no usage, chunks can only show too many.
  const double output = usage.completion.value_or(static_cast<double>(reply.chunks.size()));
  const uint32_t limit = probe_limit(options);
  const double slack = std::max(1.0, limit * tolerance);
  const LengthRule rule = options.output_rule();
  if (rule != LengthRule::none && output > limit + slack) {
    return fmt::format("the server returned {} for the probe's limit of {}",
                       count_of(static_cast<uint64_t>(output), "token"), limit);
  }
  if (rule == LengthRule::exact && usage.completion && output < limit - slack) {
    return fmt::format("the server returned {} of the probe's {} tokens, in spite of ignore_eos",
                       format_count(static_cast<uint64_t>(output)), limit);
  }
  return std::nullopt;
}

std::string flags_that_help(Target& target, const BodyOptions& options, double tolerance,
                            Nanos timeout) {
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
      Change{&BodyOptions::include_usage, false,
             options.stream && api_of(options.endpoint).has_stream_options, "--no-include-usage"}};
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
    if (!all_new) continue;
    const Reply reply = probe(target, changed, timeout);
    if (!reply.failure && !wrong_lengths(reply, changed, tolerance)) return join(flags, " ");
  }
  return "";
}

}  // namespace replay
