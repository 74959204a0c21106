#pragma once

#include "base/json_writer.hpp"
#include "experiment/sweep.hpp"
#include "page/page.hpp"

// What a sweep over concurrencies or lanes shows: each user's speed against all users' throughput.

namespace replay {

/// Nothing if no point has a throughput.
std::optional<Banner> curve_banner(const Sweep& sweep);
Chart curve_chart(const Sweep& sweep);
/// An array, by concurrency.
void write_curve(JsonWriter& json, const Sweep& sweep);

/// ", while 8% of the requests fail", or "".
std::string describe_errors(const SweepPoint& point);

/// "1.5x", "rate 4", "3.2 req/s", "concurrency 8" or "8 lanes".
std::string load_label(const Sweep& sweep, const SweepPoint& point);

}  // namespace replay
