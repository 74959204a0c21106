#include "http/fetch.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "base/limits.hpp"
#include "http/connection.hpp"

namespace replay {
namespace {

using Kind = TransportError::Kind;

/// An address that drops packets must leave time to try the host's others.
constexpr Nanos connect_timeout = 5s;

std::vector<std::string> addresses_of(asio::io_context& context, const Url& url) {
  using Resolver = asio::ip::tcp::resolver;
  boost::system::error_code error;
  const auto entries = Resolver(context).resolve(url.host, "0", Resolver::numeric_service, error);
  std::vector<std::string> addresses;
  for (const auto& entry : entries) addresses.push_back(entry.endpoint().address().to_string());
  if (addresses.empty()) {
    throw TransportError(Kind::unreachable,
                         fmt::format("cannot find the host {}: {}", url.host, error.message()));
  }
  return addresses;
}

/// Runs a task of `connection` to its end or for `timeout`, after which it throws `overdue`.
void finish(asio::io_context& context, Connection& connection, Task<> task, Nanos timeout,
            std::string_view overdue) {
  std::exception_ptr failure;
  asio::co_spawn(context.get_executor(), std::move(task),
                 [&](const std::exception_ptr& error) { failure = error; });
  context.restart();
  context.run_for(timeout);
  if (!context.stopped()) {
    connection.close();
    context.run();
    throw TransportError(Kind::unreachable,
                         fmt::format("{} within {}", overdue, format_duration(timeout)));
  }
  if (failure) std::rethrow_exception(failure);
}

std::shared_ptr<Connection> connect(asio::io_context& context, Target& target) {
  const auto addresses = target.address.empty() ? addresses_of(context, target.first_hop())
                                                : std::vector{target.address};
  std::exception_ptr failure;
  for (const std::string& address : addresses) {
    Target attempt = target;
    attempt.address = address;
    auto connection = std::make_shared<Connection>(context.get_executor());
    try {
      finish(context, *connection, connection->open(attempt), connect_timeout,
             "cannot connect to " + target.first_hop().authority());
      target.address = address;
      return connection;
    } catch (const TransportError& error) {
      if (error.kind() == Kind::refused_setup) throw;
      // Failing to use IPv6 at all says less than what became of the other addresses.
      if (!failure || error.kind() != Kind::client) failure = std::current_exception();
    }
  }
  std::rethrow_exception(failure);
}

Task<> exchange(Connection& connection, std::string request, BodyTest has_enough,
                Response& response) {
  connection.send(std::make_shared<const Outgoing>(Outgoing{std::move(request)}));
  MessageParser parser(MessageParser::Kind::response);
  while (!parser.is_done() && !(has_enough && has_enough(response.body))) {
    const Received received = co_await connection.receive();
    parser.feed(received.bytes, [&](std::string_view piece) { response.body += piece; });
    if (response.body.size() > limits::reply_bytes) {
      throw TransportError(Kind::not_http, "the reply is over the limit of 64 MiB");
    }
    if (!received.bytes.empty()) continue;
    parser.close();
    if (!parser.is_done()) {
      throw TransportError(Kind::broken, parser.head() != nullptr
                                             ? "the server hung up in the middle of its reply"
                                             : "the server hung up without a reply");
    }
  }
  response.head = *parser.head();
  connection.close();
}

}  // namespace

Response fetch(Target& target, const std::string& request, Nanos timeout,
               const BodyTest& has_enough) {
  asio::io_context context(1);
  const auto connection = connect(context, target);
  Response response;
  finish(context, *connection, exchange(*connection, request, has_enough, response), timeout,
         "the server did not answer");
  return response;
}

void assume_address(Target& target) {
  asio::io_context context(1);
  if (target.address.empty()) target.address = addresses_of(context, target.first_hop()).front();
}

}  // namespace replay
