#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/files.hpp"
#include "trace/trace.hpp"

namespace replay {

inline constexpr std::array<std::string_view, 5> enterprise_kinds{"chat", "rag", "coding", "agent",
                                                                  "api"};

/// Weights of prompt tokens, in the order of `enterprise_kinds`.
using Mix = std::array<double, enterprise_kinds.size()>;

/// "chat=20,api=80". A kind that is not named gets nothing.
Mix parse_mix(std::string_view text);

struct SynthOptions {
  uint64_t rate = 12'000;  // Prompt tokens a second.
  Nanos duration = 1h;
  uint64_t seed = 1;
  Mix mix{9, 18, 30, 30, 13};
  uint32_t max_context = 32'768;  // Every row's prompt, template and output stay under it.
};

/// Mixed business traffic in 64-token blocks. The same options give the same trace everywhere.
Trace synthesize_enterprise(const SynthOptions& options);

/// Gives `write` the trace as Mooncake JSON lines, a piece at a time, with whole-ms timestamps.
void write_mooncake(const Trace& trace, const WriteText& write);

}  // namespace replay
