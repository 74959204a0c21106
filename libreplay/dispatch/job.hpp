#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/text.hpp"
#include "cache/blocks.hpp"
#include "http/target.hpp"
#include "record/record.hpp"
#include "record/run_info.hpp"
#include "trace/trace.hpp"

namespace replay {

/// What to replay, and where. Nothing in it changes during the run.
struct Job {
  const Trace& trace;
  const RunInfo& info;
  std::span<const uint32_t> first_turns;  // Of the conversations to replay, in order.
  const BlockTrace& blocks;               // Of the selected rows.
  std::span<const uint32_t> predicted;    // Their hits in the given tiers, if there are any.
  std::span<const Target> targets;        // With their addresses found. Rows take them in turn.
  const Secrets& secrets;
  std::function<void(Record)> deliver;  // Called on the timed threads, so it must not block.
  const Corpus* corpus = nullptr;
};

/// The rows so far.
struct Tally {
  std::atomic<uint64_t> started = 0;
  std::atomic<uint64_t> succeeded = 0;
  std::atomic<uint64_t> failed = 0;
  std::atomic<uint64_t> cancelled = 0;

  void count(const Record& record) {
    switch (record.outcome()) {
      case Outcome::succeeded: ++succeeded; break;
      case Outcome::cancelled: ++cancelled; break;
      case Outcome::failed: ++failed; break;
    }
  }
};

/// One instant on both clocks. Intervals come from the first, and all Unix times from this pair.
struct Anchor {
  Clock::time_point steady;
  Nanos unix_time{};
};

}  // namespace replay
