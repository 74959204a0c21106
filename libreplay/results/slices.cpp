#include "results/slices.hpp"

#include <algorithm>

#include "results/concurrency.hpp"

namespace replay {

Nanos window_width(Nanos span) {
  for (const Nanos width : {1s, 2s, 5s, 10s, 30s, 60s, 120s, 300s, 600s}) {
    if (span <= 75 * width) return width;
  }
  return std::chrono::ceil<std::chrono::hours>(span / 75);
}

Nanos window_width(const RunData& run) {
  if (run.records.empty()) return window_width(run.window().length());
  return window_width(std::ranges::max(run.records, {}, &Record::end)->end -
                      run.records.front()->start);
}

void for_each_slice(const RunData& run, Nanos width, std::span<const Metric> metrics,
                    const std::function<void(const Slice&)>& visit) {
  if (run.records.empty()) return;
  const Concurrency concurrency(run.records);

  const Nanos origin = run.records.front()->start;
  const Nanos last = std::ranges::max(run.records, {}, &Record::end)->end;
  for (Records left = run.records; !left.empty();) {
    const Nanos from = origin + (left.front()->start - origin) / width * width;
    const Records inside(left.begin(),
                         std::ranges::lower_bound(left, from + width, {}, &Record::start));
    left = left.subspan(inside.size());
    Slice slice{.time = {from, std::min(from + width, last)}, .complete = from + width <= last};
    slice.figures = figures_of(run, inside, slice.time.length(), metrics);
    if (run.info.has_times()) slice.figures.add(total::concurrency, concurrency.over(slice.time));
    visit(slice);
  }
}

}  // namespace replay
