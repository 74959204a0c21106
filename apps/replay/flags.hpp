#pragma once

#include <cstdint>
#include <string>

#include "command.hpp"
#include "drive/options.hpp"

// Values and flags that several commands take.

namespace replay {

/// Not empty.
std::string as_text(std::string_view text);
Nanos as_duration(std::string_view text);
/// A duration whose bare number is in milliseconds.
Nanos as_milliseconds(std::string_view text);
/// Whether it is the first of two words.
bool as_either(std::string_view text, std::string_view yes, std::string_view no);

inline auto as_count(uint32_t min, uint32_t max) {
  return [=](std::string_view text) { return static_cast<uint32_t>(parse_count(text, min, max)); };
}

Flags operator+(Flags first, const Flags& second);

/// How a trace file is read.
Flags reading_flags(TraceOptions& options);
/// TRACE, how it is checked and how it is read.
Flags trace_flags(TraceOptions& options);
/// Which of its rows are sent, in what form and in what order.
Flags shaping_flags(WorkloadOptions& workload);
/// In place of a trace.
Flags synthetic_flags(TraceOptions& options);
/// For Weka traces.
Flags agent_flags(WorkloadOptions& workload);
Flag concurrency_flag(Pacing& pacing);
/// What decides, with no server, whether a run could count.
Flags plan_flags(WorkloadOptions& options);

Flag gpus_flag(std::optional<uint32_t>& gpus);
Flag slo_flag(std::vector<Slo>& slos);

/// DIR...
Flag folders_flag(std::string help, std::vector<fs::path>& folders);

}  // namespace replay
