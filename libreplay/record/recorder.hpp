#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/files.hpp"
#include "record/record.hpp"

namespace replay {

/// Writes records on a thread of its own, up to a tenth of a second behind. Those who add them
/// never wait for the disk, and never wake that thread.
class Recorder {
 public:
  /// `complete` is called on that thread with each record, before it is written.
  Recorder(File file, std::string run_id, std::function<void(Record&)> complete);

  void add(Record record);
  /// For a caller that is not timed: has a sizable backlog written at once, and waits while it is
  /// large.
  void keep_up();
  /// Writes what is left and closes the file.
  void finish();

  /// Why records are being lost, if they are.
  [[nodiscard]] std::optional<std::string> error() const;
  /// The memory of the records that have yet to be written. Whoever adds them must bound it.
  [[nodiscard]] size_t backlog_bytes() const { return backlog_bytes_; }
  /// The output tokens of all the records so far. It counts the chunks of one that has no usage.
  [[nodiscard]] double output_tokens() const;
  /// The median TTFT of the latest requests, in ms.
  [[nodiscard]] std::optional<double> recent_ttft() const;

 private:
  void keep_writing(const std::stop_token& stop);
  void write(std::vector<Record>& records, bool is_hurried);

  File file_;
  std::string run_id_;
  std::function<void(Record&)> complete_;
  std::string text_;
  std::atomic<size_t> backlog_bytes_ = 0;

  std::condition_variable_any wanted_;
  mutable std::mutex mutex_;  // Guards the next five.
  bool is_hurried_ = false;
  std::vector<Record> waiting_;
  std::deque<double> ttfts_;
  double output_tokens_ = 0;
  std::optional<std::string> error_;

  std::jthread thread_;
};

}  // namespace replay
