#include "drive/live/exchange.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "record/measure.hpp"

namespace replay {
namespace {

Failure failure_of(const TransportError& error) {
  switch (error.kind()) {
    case TransportError::Kind::unreachable:
    case TransportError::Kind::refused_setup: return {Cause::connect, error.what()};
    case TransportError::Kind::client: return {Cause::client_resources, error.what()};
    case TransportError::Kind::not_http: return {Cause::bad_reply, error.what()};
    case TransportError::Kind::broken: break;
  }
  return {Cause::cut_stream, error.what()};
}

}  // namespace

Task<Reply> Exchange::run(Pool& pool, Outgoing request, LoopMonitor& monitor) {
  request_ = std::make_shared<const Outgoing>(std::move(request));
  const auto idle = pool.take();
  if (idle) connection_ = idle->connection;
  start_ = Clock::now();
  co_await attempt(pool, monitor);

  // The server may have closed an idle connection just as we wrote, and then it has not seen the
  // request. On one opened ahead and never used, only missing acknowledgements show that.
  if (idle && request_ && !aborted_ && (idle->used || connection_->has_unacknowledged_bytes())) {
    resent_ = true;
    interruption_.reset();
    std::exchange(connection_, nullptr)->close();
    co_await attempt(pool, monitor);
  }

  const bool ended = reader_.is_over();
  if (!aborted_ && reader_.leaves_connection_reusable() && !connection_->is_sending()) {
    pool.give_back(std::move(connection_));
  } else {
    connection_->close();
  }
  Reply reply = reader_.finish(interruption_, ended ? latest_ : Clock::now() - start_);
  reply.resent = resent_;
  reply.first_read_chunks = first_read_chunks_;
  reply.read_delay = read_delay_;
  reply.late_chunks = late_chunks_;
  co_return reply;
}

Task<> Exchange::attempt(Pool& pool, LoopMonitor& monitor) {
  try {
    if (!connection_) {
      connection_ = std::make_shared<Connection>(pool.executor());
      co_await connection_->open(pool.target());
    }
    // Were the first token left until the second has come, it would get that one's timestamp.
    connection_->set_urgent(true);
    connection_->send(request_);
    monitor.count_event();
    Connection::Visitor visit = [&](const Received& received) {
      take(received, monitor);
      after_read_(received.read);
      return !reader_.is_over();
    };
    co_await connection_->receive_while(std::move(visit));
  } catch (const TransportError& error) {
    if (!aborted_) interruption_ = failure_of(error);
  }
}

void Exchange::take(const Received& received, LoopMonitor& monitor) {
  // A step of the wall clock, on which the kernel stamps, must not turn time back.
  latest_ = std::max(latest_, received.arrived - start_);
  if (received.bytes.empty()) {
    reader_.close();
    return;
  }
  request_.reset();
  monitor.count_event();
  const size_t chunks_before = reader_.chunk_count();
  reader_.feed(received.bytes, latest_);
  const auto chunks = static_cast<uint32_t>(reader_.chunk_count() - chunks_before);
  if (chunks == 0) return;
  const Nanos delay = std::max(monitor.delay(start_ + latest_, received.read),
                               received.read - connection_->readable_since());
  if (chunks_before == 0) {
    connection_->set_urgent(false);
    first_read_chunks_ = chunks;
    read_delay_ = std::min(delay, received.read - start_);
  }
  if (delay < 1ms) {
    usual_chunks_ = chunks;
  } else if (chunks_before > 0) {
    late_chunks_ += chunks - std::min(chunks, usual_chunks_);
  }
}

void Exchange::abort(Failure why) {
  if (std::exchange(aborted_, true)) return;
  interruption_ = std::move(why);
  if (connection_) connection_->close();
}

void Exchange::check_time(Clock::time_point now, Nanos timeout) {
  const bool lingers = reader_.has_last_event() && now - start_ > latest_ + 1s;
  if (!lingers && now - start_ <= timeout) return;
  abort(timeout_failure(timeout, reader_.chunk_count()));
}

}  // namespace replay
