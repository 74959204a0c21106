#pragma once

#include <optional>
#include <string>

#include "experiment/judge.hpp"

// How long a point must be for its finding and its figures to hold.

namespace replay {

/// Rounded up to two digits of whole seconds, so that it can be typed.
Nanos round_length(Nanos length);

/// The flags that give such a run a schedule of `needed`, as advice.
std::string how_to_lengthen(const RunInfo& info, Nanos needed);

/// For `SweepPoint::variance`.
double variance_of_work(const RunData& run);

/// The first objective that would be missed with one standard error more misses, or null. Misses
/// come in clusters, so the error is taken across 20 stretches of the run.
const Slo* objective_held_by_chance(const Result& result);

/// A point at a rate is a sample of its load. This is how long it must be, so that chance moves the
/// capacity by less than the search's precision.
Nanos length_against_chance(const SweepPoint& point, const std::optional<Search>& search);

/// The requests of a closed loop are a sample too. Their lengths move its throughput as far as time
/// goes to anything but decoding at the best pace, which is mostly to prefill. 0 if it has enough.
Nanos length_for_exact_throughput(const SweepPoint& point);

/// Whether a run of the length that the point needs is within the limits of `Thresholds`.
bool is_affordable(const SweepPoint& point);

}  // namespace replay
