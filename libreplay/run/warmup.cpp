#include "run/warmup.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/signals.hpp"
#include "dispatch/dispatcher.hpp"
#include "dispatch/schedule.hpp"

namespace replay {
namespace {

constexpr uint32_t default_warmup_concurrency = 8;
constexpr uint64_t rows_a_round = 10'000;

/// A row's own fields, without those that hold text, which the run would then find cached.
Content warmup_content(const Content& content) {
  Content plain{.fields = content.fields};
  std::erase_if(plain.fields, [](const ExtraField& field) {
    return field.name == "messages" || field.name == "prompt" || field.name == "system" ||
           field.name.starts_with("tool");
  });
  return plain;
}

/// The first `count` rows as plain, independent ones, numbered from `first_index`.
Trace warmup_trace(const Trace& trace, uint64_t count, uint64_t first_index) {
  Trace plain{.kinds = trace.kinds, .block_size = trace.block_size};
  for (const Row& row : std::span(trace.rows).first(std::min<uint64_t>(count, trace.rows.size()))) {
    const auto index = static_cast<uint32_t>(first_index + plain.rows.size());
    plain.rows.push_back({.first_id = plain.ids.size(),
                          .id_count = row.id_count,
                          .input_length = row.input_length,
                          .output_length = row.output_length,
                          .kind = row.kind,
                          .line = row.line,
                          .index = index,
                          .conversation = index});
    if (row.content != 0) {
      plain.rows.back().content = static_cast<uint32_t>(plain.contents.size());
      plain.contents.push_back(warmup_content(trace.contents[row.content]));
    }
    std::ranges::copy(trace.ids_of(row), std::back_inserter(plain.ids));
  }
  return plain;
}

struct Round {
  uint64_t sent = 0;
  uint64_t succeeded = 0;
};

Round send_round(const Plan& plan, Round before, std::optional<Nanos> duration,
                 const std::function<void(Record)>& deliver) {
  const Warmup& warmup = plan.info.warmup;
  const Trace trace = warmup_trace(
      plan.loaded.trace, std::min(warmup.requests.value_or(UINT64_MAX) - before.sent, rows_a_round),
      before.sent);
  RunInfo info = plan.info;
  info.seed = hash_numbers({info.seed, hash_text(info.id), before.sent});
  info.id = warmup_id(info.id);
  info.pacing.duration = duration;
  info.pacing.closed_loop = true;
  info.pacing.concurrency = warmup.concurrency.value_or(
      std::min(info.pacing.concurrency.value_or(UINT32_MAX), default_warmup_concurrency));
  info.pacing.grace_period = info.pacing.timeout;
  info.selected = select_rows(trace, info.pacing);
  const BlockTrace blocks = chain_blocks(trace, trace.rows.size());
  const std::vector<uint32_t> rows = first_turns_of(trace, trace.rows.size());
  const auto mark_and_deliver = [&](Record record) {
    record.warmup = true;
    deliver(std::move(record));
  };
  const Job job{trace,
                info,
                rows,
                blocks,
                {},
                plan.targets,
                plan.secrets,
                mark_and_deliver,
                plan.corpus.get()};
  Dispatcher dispatcher(job);
  dispatcher.start({Clock::now(), unix_now()});
  while (!dispatcher.wait(50ms)) {
    if (deferred_signal()) dispatcher.stop();
  }
  return {dispatcher.tally().started, dispatcher.tally().succeeded};
}

}  // namespace

void warm_up(const Plan& plan, const std::function<void(Record)>& deliver) {
  const Warmup& warmup = plan.info.warmup;
  if (!warmup.requests && !warmup.duration) return;
  log::info("Warming up ...");
  const auto begun = Clock::now();
  Round total;
  // A short trace is gone through again, each time with new text.
  while (total.sent < warmup.requests.value_or(UINT64_MAX) && !deferred_signal()) {
    const auto left =
        warmup.duration ? std::optional(*warmup.duration - (Clock::now() - begun)) : std::nullopt;
    if (left && *left <= 0ns) break;
    const Round round = send_round(plan, total, left, deliver);
    total = {total.sent + round.sent, total.succeeded + round.succeeded};
    if (round.succeeded == 0) break;
  }
  (total.succeeded < total.sent ? log::warning : log::info)(
      fmt::format("The warm-up took {}: {} of {} succeeded", format_duration(Clock::now() - begun),
                  format_count(total.succeeded), count_of(total.sent, "request")));
}

}  // namespace replay
