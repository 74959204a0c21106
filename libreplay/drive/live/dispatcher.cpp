#include "drive/live/dispatcher.hpp"

#include <algorithm>
#include <future>

#include "drive/live/worker.hpp"

namespace replay {

struct Dispatcher::State {
  Shared shared;
  std::deque<Worker> workers;
  std::vector<std::future<void>> threads;
};

Dispatcher::Dispatcher(const Job& job) : state_(new State{.shared{.job = job}}) {
  for (uint32_t i = 0; i < job.scheduler.threads(); ++i)
    state_->workers.emplace_back(state_->shared, i);
  for (Worker& worker : state_->workers) worker.prime();
}

Dispatcher::~Dispatcher() {
  state_->shared.job.scheduler.stop();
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

const Tally& Dispatcher::tally() const { return state_->shared.tally; }

}  // namespace replay
