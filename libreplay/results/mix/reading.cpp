#include "results/mix/reading.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace replay {

double fluidity_of(std::span<const Nanos> chunks, double tokens, double held_back_ms) {
  constexpr Nanos first_deadline = 100ms;
  constexpr Nanos deadline = 50ms;
  // A chunk's further tokens come with no gap, so each meets its deadline and banks all of it.
  const auto count = static_cast<double>(chunks.size());
  const double further_tokens = std::clamp<double>((tokens / count) - 1, 0, limits::tokens / count);
  const Nanos banked = scaled(deadline, further_tokens);
  double met = count * (1 + further_tokens);
  double missed = 0;
  Nanos due = first_deadline - from_ms(std::min(held_back_ms, to_ms(longest_time)));
  for (const Nanos chunk : chunks) {
    if (chunk > due) {
      --met;
      missed += static_cast<double>(1 + ((chunk - due) / deadline));
      due = chunk;
    }
    due += deadline + banked;
  }
  return met / (met + missed);
}

void note_reading(Record& record, std::span<const Nanos> chunks) {
  if (record.failure || chunks.size() < 2) return;
  record.metrics.set(Metric::longest_stall, to_ms(record.longest_gap));
  const double held_back = record.from_ready(Metric::ttft_from_due).value_or(0) - to_ms(chunks[0]);
  record.fluidity = fluidity_of(chunks,
                                record.metrics[Metric::output_tokens].value_or(0) -
                                    record.untimed_tokens - record.hidden_tokens,
                                std::max(held_back, 0.0));
  for (size_t i = 1; i < chunks.size() && record.longest_gap > shortest_stall; ++i)
    record.stalls += chunks[i] - chunks[i - 1] > shortest_stall ? 1U : 0U;
}

Reading reading_of(Records records) {
  Stalls stalls;
  double fluidity = 0;
  double replies = 0;
  for (const Record* record : records) {
    if (record->failure || !record->metrics[Metric::longest_stall]) continue;
    ++replies;
    stalls.count += record->stalls;
    stalls.requests += record->stalls > 0 ? 1 : 0;
    fluidity += record->fluidity;
  }
  if (replies == 0) return {};
  stalls.share = static_cast<double>(stalls.requests) / replies;
  return {stalls, fluidity / replies};
}

}  // namespace replay
