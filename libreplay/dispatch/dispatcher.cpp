#include "dispatch/dispatcher.hpp"

#include <algorithm>
#include <future>

#include "dispatch/worker.hpp"

namespace replay {

struct Dispatcher::State {
  Shared shared;
  std::deque<Worker> workers;
  std::vector<std::future<void>> threads;
};

Dispatcher::Dispatcher(const Job& job) : state_(new State{.shared{.job = job}}) {
  const size_t count = job.info.threads;
  for (size_t i = 0; i < count; ++i) state_->workers.emplace_back(state_->shared, i, count);
  for (Worker& worker : state_->workers) worker.prime();
}

Dispatcher::~Dispatcher() {
  stop();
  state_->threads.clear();
}

void Dispatcher::start(Anchor anchor) {
  state_->shared.anchor = anchor;
  for (Worker& worker : state_->workers) {
    state_->threads.push_back(std::async(std::launch::async, &Worker::run, &worker));
  }
}

bool Dispatcher::wait(Nanos patience) {
  const auto deadline = Clock::now() + patience;
  std::erase_if(state_->threads, [&](std::future<void>& thread) {
    if (thread.wait_until(deadline) != std::future_status::ready) return false;
    thread.get();  // Throws what the thread threw.
    return true;
  });
  return state_->threads.empty();
}

void Dispatcher::stop() { state_->shared.stopping = true; }

const Tally& Dispatcher::tally() const { return state_->shared.tally; }

size_t Dispatcher::waiting() const { return state_->shared.cap.waiting(); }

}  // namespace replay
