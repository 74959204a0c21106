#include "record/recorder.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/limits.hpp"

namespace replay {
namespace {

/// While a batch is written, a timed thread on the same core gets only half of it. At 20,000
/// requests a second, one batch every 100 ms made them 3 ms late.
constexpr int64_t usual_batch = 32;
constexpr Nanos longest_pause = 100ms;

size_t memory_of(const Record& record) {
  return sizeof record + (record.chunks.capacity() * sizeof(Nanos));
}

}  // namespace

Recorder::Recorder(File file, std::string run_id, std::function<void(Record&)> complete)
    : file_(std::move(file)),
      run_id_(std::move(run_id)),
      complete_(std::move(complete)),
      thread_([this](const std::stop_token& stop) { keep_writing(stop); }) {}

void Recorder::add(Record record) {
  const std::scoped_lock lock(mutex_);
  if (const auto ttft = record.metrics[Metric::ttft]) ttfts_.push_back(*ttft);
  if (ttfts_.size() > 101) ttfts_.pop_front();
  output_tokens_ +=
      record.metrics[Metric::usage_completion].value_or(static_cast<double>(record.chunks.size()));
  if (error_) return;
  backlog_bytes_ += memory_of(record);
  waiting_.push_back(std::move(record));
}

void Recorder::keep_up() {
  if (backlog_bytes_ < limits::mebibyte) return;
  {
    const std::scoped_lock lock(mutex_);
    is_hurried_ = true;
  }
  wanted_.notify_one();
  while (backlog_bytes_ > 8 * limits::mebibyte && !error()) std::this_thread::sleep_for(1ms);
}

void Recorder::finish() {
  thread_.request_stop();
  thread_.join();
}

std::optional<std::string> Recorder::error() const {
  const std::scoped_lock lock(mutex_);
  return error_;
}

double Recorder::output_tokens() const {
  const std::scoped_lock lock(mutex_);
  return output_tokens_;
}

std::optional<double> Recorder::recent_ttft() const {
  std::unique_lock lock(mutex_);
  std::vector<double> ttfts(ttfts_.begin(), ttfts_.end());
  lock.unlock();
  if (ttfts.empty()) return std::nullopt;
  std::ranges::sort(ttfts);
  return ttfts[ttfts.size() / 2];
}

void Recorder::keep_writing(const std::stop_token& stop) {
  std::vector<Record> batch;
  Nanos pause = longest_pause;
  try {
    for (bool last = false; !last; batch.clear()) {
      std::unique_lock lock(mutex_);
      const bool is_hurried =
          wanted_.wait_for(lock, stop, pause, [&] { return std::exchange(is_hurried_, false); });
      last = stop.stop_requested();
      batch.swap(waiting_);
      lock.unlock();
      write(batch, is_hurried || last);
      pause = std::clamp<Nanos>(pause * usual_batch / (std::ssize(batch) + 1), 1ms, longest_pause);
    }
    file_.close();
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    error_ = error.what();
  }
}

void Recorder::write(std::vector<Record>& records, bool is_hurried) {
  const auto polite_until = Clock::now() + (is_hurried ? 0ms : 20ms);
  for (Record& record : records) {
    complete_(record);
    write_record(text_, record, run_id_);
    backlog_bytes_ -= memory_of(record);
    record.chunks = std::vector<Nanos>();
    // A timed thread on this core would otherwise wait for the whole batch. A backlog comes first.
    if (Clock::now() < polite_until) std::this_thread::yield();
    if (text_.size() < 256 * limits::kibibyte && &record != &records.back()) continue;
    file_.write(text_);
    text_.clear();
  }
}

}  // namespace replay
