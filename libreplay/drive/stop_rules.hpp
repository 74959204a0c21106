#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "record/record.hpp"
#include "record/run_info.hpp"
#include "results/verdict/verdict.hpp"

namespace replay {

/// Watches the records as they come for a reason to give a run up. Any thread may use it.
class StopRules {
 public:
  StopRules(const RunInfo& info, bool watch_objectives);

  void count(const Record& record);
  /// Once every row has been sent there is nothing left to spare, so only AIPerf's rule holds.
  [[nodiscard]] std::optional<std::string> reason(bool sent_all) const;

 private:
  struct Budget {
    Slo slo;
    double misses_left = 0;
  };

  [[nodiscard]] std::optional<std::string> judge_errors() const;

  const RunInfo& info_;
  mutable std::mutex mutex_;
  std::vector<Budget> budgets_;
  uint64_t ended_ = 0;
  Losses failed_;
  std::optional<std::string> reason_;
};

/// How a run ends if a signal has come. It has no time yet.
std::optional<RunEnd> interruption();

}  // namespace replay
