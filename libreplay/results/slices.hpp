#pragma once

#include <functional>

#include "results/figures.hpp"

namespace replay {

struct Slice {
  Span time;
  bool complete = true;  // False for a last slice that the end of the run cuts short.
  Figures figures;
};

/// Those that AIPerf's slices have.
inline constexpr std::array slice_metrics{Metric::ttft, Metric::itl, Metric::latency};

/// A round width that cuts `span` into at most 75 windows.
Nanos window_width(Nanos span);
/// The same for the time from a run's first start to its last end.
Nanos window_width(const RunData& run);

/// Cuts the run into slices of `width` from its first request's start. A
/// request belongs wholly to the slice in which it started, and a slice in which none did is
/// skipped. Only the concurrency counts every request that overlaps the slice.
void for_each_slice(const RunData& run, Nanos width, std::span<const Metric> metrics,
                    const std::function<void(const Slice&)>& visit);

}  // namespace replay
