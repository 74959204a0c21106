#include "http/pool.hpp"

namespace replay {
namespace {

/// vLLM, SGLang, TensorRT-LLM and llama.cpp close a connection that is idle for 5 s.
constexpr Nanos longest_idle = 4s;

}  // namespace

std::optional<Pool::Idle> Pool::take() {
  while (!idle_.empty()) {
    Idle idle = std::move(idle_.back());
    idle_.pop_back();
    if (idle.connection->is_quiet()) return idle;
  }
  return std::nullopt;
}

void Pool::give_back(std::shared_ptr<Connection> connection) {
  idle_.push_back({std::move(connection), Clock::now(), true});
}

bool Pool::grow_towards(size_t wanted) {
  if (idle_.size() + opening_.size() >= wanted || Clock::now() < retry_at_) return false;
  spawn(executor_, open_spare());
  return true;
}

Task<> Pool::open_spare() {
  const auto connection = std::make_shared<Connection>(executor_);
  opening_.push_back({connection, Clock::now()});
  try {
    co_await connection->open(target_);
    idle_.push_back({connection, Clock::now()});
  } catch (const TransportError&) {
    // No request has failed: one that finds no connection opens its own, and records what happens.
    retry_at_ = Clock::now() + 1s;
  }
  std::erase_if(opening_, [&](const Idle& other) { return other.connection == connection; });
}

void Pool::drop_stale(Clock::time_point now) {
  while (!idle_.empty() && now - idle_.front().since > longest_idle) idle_.pop_front();
  for (const Idle& spare : opening_) {
    if (now - spare.since > longest_idle) spare.connection->close();
  }
}

void Pool::close() {
  idle_.clear();
  for (const Idle& spare : opening_) spare.connection->close();
}

}  // namespace replay
