#include "compare/differences.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {

std::vector<Stated> workload_of(const RunInfo& info) {
  const Pacing& pacing = info.pacing;
  const BodyOptions& body = info.body;
  std::vector<std::string> extra;
  extra.reserve(body.extra.size());
  for (const ExtraField& field : body.extra) extra.push_back(field.name + '=' + field.json);
  const auto on_or_off = [](bool on) { return on ? "on" : "off"; };
  return {{"the trace", fmt::format("sha256 {:.12}", info.trace.sha256)},
          {"the block size", std::to_string(info.block_size)},
          {"the speed", fmt::format("{}", pacing.speed)},
          {"the duration", pacing.duration ? format_duration(*pacing.duration) : "the whole trace"},
          {"the grace period", format_duration(pacing.grace_period)},
          {"the timeout", format_duration(pacing.timeout)},
          {"the loop", pacing.closed_loop ? "closed" : "open"},
          {"the shaping", info.shaped.changes.empty() ? "none" : join(info.shaped.changes, ", ")},
          {"the history", info.appends_history == true ? "append" : "none"},
          {"the corpus", fmt::format("{:.12}", info.corpus_sha256.value_or("none"))},
          {"the endpoint", std::string(name_of(body.endpoint))},
          {"ignore_eos", on_or_off(body.ignore_eos)},
          {"--extra", extra.empty() ? "none" : printable(join(extra, ", "), 200)},
          {"the server", info.server.is_stub ? "the stub" : "a real one"}};
}

std::vector<std::string> differences_between(const Result& a, const Result& b) {
  std::vector<std::string> warnings;
  const auto warn = [&](std::string_view what, const std::string& first,
                        const std::string& second) {
    if (first != second)
      warnings.push_back(fmt::format("{} differs: {} in A, {} in B", what, first, second));
  };
  warn("the client that measured", client_of(a.run), client_of(b.run));
  warn("streaming", a.run.info.body.stream ? "on" : "off", b.run.info.body.stream ? "on" : "off");
  if (a.run.tool || b.run.tool) {
    warnings.emplace_back(
        "another tool's folder does not say its trace's sha256, speed or limits; check that they "
        "are the same");
  } else {
    const auto cap_of = [](const RunInfo& info) {
      return info.pacing.concurrency ? std::to_string(uint64_t{*info.pacing.concurrency} *
                                                      std::max(info.merged.shards, 1U))
                                     : "none";
    };
    warn("the concurrency limit", cap_of(a.run.info), cap_of(b.run.info));
    const std::vector<Stated> first = workload_of(a.run.info);
    const std::vector<Stated> second = workload_of(b.run.info);
    for (size_t i = 0; i < first.size(); ++i) warn(first[i].what, first[i].value, second[i].value);
  }
  for (const Result* result : {&a, &b}) {
    for (const Check& check : result->summary.verdict.checks) {
      if (check.passed) continue;
      warnings.push_back(fmt::format("{} failed the check {}: {}", result == &a ? "A" : "B",
                                     check.name, check.detail));
    }
  }
  return warnings;
}

}  // namespace replay
