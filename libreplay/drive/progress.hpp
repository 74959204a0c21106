#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/units.hpp"

namespace replay {

struct Progress {
  Nanos elapsed{};
  std::optional<Nanos> last_due;  // Unknown if it depends on the server, with no --duration.
  std::optional<uint64_t> total;  // Unknown in an endless loop.
  uint64_t done = 0;
  uint64_t in_flight = 0;
  uint64_t waiting = 0;
  uint64_t errors = 0;
  std::optional<double> ttft_ms;
};

std::string format_progress(const Progress& progress);

/// On standard error: one line that is redrawn on a terminal, and a new line every 30 s elsewhere.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  [[nodiscard]] bool is_due(Nanos elapsed) const { return elapsed >= next_; }
  void show(const Progress& progress);
  void clear() const;

 private:
  bool live_;
  Nanos next_;
};

}  // namespace replay
