#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "results/delivery.hpp"
#include "results/goodput.hpp"
#include "results/run_data.hpp"
#include "schedule/selection.hpp"

namespace replay {

/// What became of the selected rows. The last five add up to the first.
struct RowCounts {
  uint64_t selected = 0;
  uint64_t succeeded = 0;
  uint64_t failed = 0;
  uint64_t cancelled = 0;
  uint64_t unsent = 0;
  uint64_t unknown = 0;
};

RowCounts count_rows(const RunData& run);

enum class CheckId : uint8_t {
  coverage,
  stall,
  error_rate,
  lateness,
  complete,
  slo,
  client,
  workload
};
BOOST_DESCRIBE_ENUM(CheckId, coverage, stall, error_rate, lateness, complete, slo, client, workload)

struct Check {
  CheckId id = CheckId::complete;
  bool passed = true;
  std::optional<double> observed;  // Absent if it was not judged, or there was nothing to observe.
  std::optional<double> limit;
  std::string detail;  // In plain words.
  std::string remedy;  // For when it failed.

  [[nodiscard]] std::string name() const { return std::string(name_of(id)); }
};

struct Verdict {
  std::vector<Check> checks;
  std::vector<std::string> warnings;
  bool partial = false;  // The run did not reach its end.

  /// The check `workload` if it failed, also where AIPerf's rules make it only a warning. The
  /// figures of such a run are not those of its trace, and it is never ranked.
  std::optional<Check> wrong_work;

  /// The measurement is sound, and the server did the work. Only objectives may have been missed.
  [[nodiscard]] bool is_sound() const;
  [[nodiscard]] bool is_valid() const;
};

Verdict judge(const RunData& run, const RowCounts& rows, const Delivery& delivery,
              const std::vector<SloResult>& slos);

/// The time by which a run's last signal must come, counted from its start.
Nanos coverage_threshold(const Selection& selected, const Rules& rules);

/// Rows that did not succeed, or will not, with the tokens that they asked for.
struct Losses {
  uint64_t rows = 0;
  uint64_t input_tokens = 0;
  uint64_t output_tokens = 0;

  void add(uint32_t input_length, uint32_t output_length) {
    ++rows;
    input_tokens += input_length;
    output_tokens += output_length;
  }

  /// The largest of their three shares of `selected`.
  [[nodiscard]] double share_of(const Selection& selected) const;
  /// "8% of the rows, 3% of the prompt tokens and 95% of the output tokens".
  [[nodiscard]] std::string describe(const Selection& selected) const;
};

}  // namespace replay
