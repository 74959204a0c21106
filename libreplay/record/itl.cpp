#include "record/itl.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace replay {
namespace {

/// No engine makes 5,000 tokens a second for one request, so chunks this close left together.
constexpr Nanos burst_gap = 200us;
/// A server that answers this soon has held nothing back: it is a mock.
constexpr Nanos instant_ttft = 10ms;

uint32_t as_tokens(double count) {
  return static_cast<uint32_t>(std::clamp<double>(count, 0, limits::tokens));
}

/// How many tokens came after the first burst of chunks. 0 if there was little but that burst.
double tokens_after_first_burst(const std::vector<Nanos>& chunks, double after_first_chunk) {
  if (chunks.front() < instant_ttft) return after_first_chunk;
  const size_t gaps = chunks.size() - 1;
  size_t pauses = 0;
  size_t gaps_in_first_burst = 0;
  for (size_t i = 0; i < gaps; ++i) {
    if (chunks[i + 1] - chunks[i] >= burst_gap) ++pauses;
    if (pauses == 0) ++gaps_in_first_burst;
  }
  // A pause or two in a burst are the network's, and say nothing of the engine.
  const bool is_one_burst =
      (pauses <= 2 && gaps >= 5 * pauses) ||
      to_ms(chunks.back() - chunks.front()) < to_ms(burst_gap) * after_first_chunk;
  if (is_one_burst) return 0;
  return after_first_chunk * static_cast<double>(gaps - gaps_in_first_burst) /
         static_cast<double>(gaps);
}

}  // namespace

void compare_count_with_text(const Reply& reply, Record& record) {
  if (!reply.usage.completion) return;
  const double counted = *reply.usage.completion;
  const auto chunks = static_cast<double>(reply.chunks.size());
  // Without a reasoning parser, the reasoning is counted apart but streamed as the answer.
  double unstreamed = reply.shows_reasoning ? 0 : reply.usage.reasoning.value_or(0);
  if (counted - reply.tokens_shown < unstreamed / 2) unstreamed = 0;
  const double textless =
      std::clamp<double>(counted - unstreamed - reply.tokens_shown, 0, reply.empty_events);
  const double untimed = unstreamed + reply.tokens_shown_first - 1 +
                         std::min<double>(textless, reply.empty_events_at_end);
  // Each later chunk has a token at least, whatever the first one's text suggests.
  if (chunks > 0) record.untimed_tokens = as_tokens(std::min(untimed, counted - chunks));
  const double to_show = counted - unstreamed - textless;
  if (reply.calls_tools || to_show <= std::max(1.15 * reply.tokens_shown, reply.tokens_shown + 2))
    return;
  // The guess from the text is close for a token a chunk, and rough where chunks pack several.
  const bool is_far_off = to_show > 1.5 * reply.tokens_shown;
  if (chunks == 0 && !is_far_off) return;
  const bool is_sure = chunks > 0 && (reply.tokens_shown <= 1.5 * chunks || is_far_off);
  (is_sure ? record.hidden_tokens : record.doubted_tokens) =
      as_tokens(to_show - reply.tokens_shown);
}

void settle_itl(Record& record) {
  Metrics& metrics = record.metrics;
  if (!metrics[Metric::itl] || record.chunks.size() < 2) return;
  const double usual = metrics[Metric::output_tokens].value_or(0) - 1;
  const double timed = record.hidden_tokens > 0
                           ? 0
                           : tokens_after_first_burst(record.chunks, usual - record.untimed_tokens);
  if (timed >= 0.9 * usual) return;  // So that an ordinary stream has the figure that AIPerf gives.
  const auto settle = [&](Metric duration, Metric per_token, Metric rate) {
    metrics.clear(per_token);
    metrics.clear(rate);
    const auto ms = metrics[duration];
    if (!ms || timed < 1) return;
    metrics.set(per_token, *ms / timed);
    metrics.set(rate, ratio(1000 * timed, *ms));
  };
  settle(Metric::decode, Metric::itl, Metric::output_rate);
  settle(Metric::full_decode, Metric::full_itl, Metric::full_output_rate);
}

}  // namespace replay
