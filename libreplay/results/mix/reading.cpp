#include "results/mix/reading.hpp"

#include <algorithm>
#include <cmath>

namespace replay {

double fluidity_of(std::span<const Nanos> chunks, double tokens, double held_back_ms) {
  constexpr double first_deadline = 100;
  constexpr double deadline = 50;
  // A chunk's further tokens come with no gap, so each meets its deadline and banks all of it.
  const double further_tokens = std::max((tokens / static_cast<double>(chunks.size())) - 1, 0.0);
  double met = 0;
  double missed = 0;
  double slack = -held_back_ms;
  for (size_t i = 0; i < chunks.size(); ++i) {
    const double gap = to_ms(i == 0 ? chunks[0] : chunks[i] - chunks[i - 1]);
    slack += (i == 0 ? first_deadline : deadline) - gap;
    if (slack >= 0) {
      ++met;
    } else {
      missed += 1 + std::floor(-slack / deadline);
      slack = 0;
    }
    met += further_tokens;
    slack += further_tokens * deadline;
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
