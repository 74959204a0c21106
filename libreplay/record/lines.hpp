#pragma once

#include <functional>
#include <string_view>

#include "base/files.hpp"
#include "record/record.hpp"

namespace replay {

/// Visits each line of a file that a run appends to, and returns whether it left out a last line
/// that was cut short. Any other fault, or an Error from `visit`, throws one with the line and
/// `remedy`.
bool read_json_lines(const fs::path& file, std::string_view remedy,
                     const std::function<void(Json)>& visit);

/// The same for the measured records of a run. `note_warmup` gets the start and end of the others.
/// Lines are parsed on all cores, and visited in their order on this thread.
bool read_records(
    const fs::path& file, const std::function<void(Record)>& visit,
    const std::function<void(Nanos, Nanos)>& note_warmup = [](Nanos, Nanos) {});

}  // namespace replay
