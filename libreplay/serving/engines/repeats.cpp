// Most steps only decode the same requests as the step before. These are timed one by one, but the
// requests get their tokens and pages all at once, when someone next looks at them.

#include <algorithm>

#include "serving/engines/stepped.hpp"

namespace replay::serving {

uint32_t SteppedWorker::count_repeats() const {
  if (step_.empty() || size_.prefills > 0 || step_.size() < running.size() || drafts_ > 0 ||
      !arrived.empty() || !batcher_->would_repeat(*this))
    return 0;
  uint64_t repeats = pool.free_pages() / step_.size() * deployment.page_size;
  for (size_t i = 0; i < running.size() && repeats > 0; ++i) {
    const Request& request = *running[i];
    if (request.generated == 0) return 0;
    repeats = std::min<uint64_t>(repeats, request.output_tokens - request.generated - 1);
  }
  return static_cast<uint32_t>(repeats);
}

std::optional<Nanos> SteppedWorker::repeat_step(Nanos now, Nanos until) {
  if (repeats_left_ == 0) return std::nullopt;
  const int64_t batch = std::ssize(step_);
  const int64_t first_context = size_.context_tokens;
  const uint32_t left_before = repeats_left_;
  // With copies, the compiler works out only once what the context does not change.
  const StepTime step_time = shared_.step_time;
  const bool has_rivals = !shared_.rivals.times.empty();
  StepSize size = size_;
  do {
    repeat_ends_.push_back(now);
    size.context_tokens += batch;
    length_ = step_time.of(size);
    if (has_rivals) length_ = weigh_rivals(size, length_);
    now += length_;
  } while (--repeats_left_ > 0 && now <= until);
  size_ = size;
  const int64_t tokens = batch * (left_before - repeats_left_);
  counts_.output_tokens += static_cast<uint64_t>(tokens);
  counts_.context_read += static_cast<double>(tokens) *
                          static_cast<double>(first_context + size_.context_tokens - batch) / 2;
  counts_.last_step_end = std::max(counts_.last_step_end, repeat_ends_.back());
  note_reach();
  return now;
}

Nanos SteppedWorker::time_of_repeats() const {
  // A step never gets shorter as its context grows. The bound keeps the product from overflowing.
  return std::min<Nanos>(length_, 1s) * repeats_left_;
}

void SteppedWorker::catch_up() {
  if (repeat_ends_.empty()) return;
  const auto steps = static_cast<uint32_t>(repeat_ends_.size());
  for (Request* request : running) {
    request->computed += steps;
    request->generated += steps;
    request->last_token = repeat_ends_.back();
    if (request->keeps_token_times)
      request->token_times.insert(request->token_times.end(), repeat_ends_.begin(),
                                  repeat_ends_.end());
    pool.grow(request->hold, pages_for(request->computed + 1));
  }
  batcher_->note_repeats(steps);
  repeat_ends_.clear();
}

}  // namespace replay::serving
