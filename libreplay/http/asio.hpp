#pragma once

// The parts of Asio that we use. They are slow to compile, so no header that the rest of the
// library includes may include this one.

#include <exception>
#include <utility>  // Asio 1.81 uses it without including it.

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/units.hpp"

namespace replay {

namespace asio = boost::asio;

// A concrete executor spares each operation the copies and virtual calls of a type-erased one.
using Executor = asio::io_context::executor_type;
template <typename T = void>
using Task = asio::awaitable<T, Executor>;
using Socket = asio::basic_stream_socket<asio::ip::tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;

/// For `co_await`: gives an operation's error as a value instead of throwing it.
inline constexpr auto awaited = asio::as_tuple(asio::use_awaitable_t<Executor>());

/// Starts a task that nobody awaits. What it throws comes out of the event loop.
inline void spawn(const Executor& executor, Task<> task) {
  asio::co_spawn(executor, std::move(task), [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  });
}

/// Lets all other work that is ready, reads included, have a turn.
inline auto yield(const Executor& executor) { return asio::post(executor, awaited); }

/// Ends early if the timer is cancelled.
inline auto sleep_until(Timer& timer, Clock::time_point time) {
  timer.expires_at(time);
  return timer.async_wait(awaited);
}

}  // namespace replay
