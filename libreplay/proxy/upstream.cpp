#include "proxy/upstream.hpp"

#include "base/log.hpp"

namespace replay {

Task<std::string> Upstream::open(std::shared_ptr<Connection>& connection,
                                 const Target& target) const {
  constexpr Nanos patience = 10s;
  connection = std::make_shared<Connection>(executor());
  Timer timer(executor(), patience);
  timer.async_wait([opening = std::weak_ptr(connection)](boost::system::error_code cancelled) {
    if (const auto late = opening.lock(); late && !cancelled) late->close();
  });
  try {
    co_await connection->open(target);
  } catch (const TransportError& error) {
    connection->close();
    co_return Clock::now() < timer.expiry()
        ? error.what()
        : "the upstream took no connection within " + format_duration(patience);
  }
  co_return "";
}

Task<std::string> Upstream::connect(std::shared_ptr<Connection>& connection,
                                    const bool& is_given_up) {
  if (const auto idle = pool_.take()) {
    connection = idle->connection;
    co_return "";
  }
  Target target = target_;
  const std::string problem = co_await open(connection, target);
  if (problem.empty() || is_given_up) co_return problem;

  // The host may have several addresses, and other ones after some days.
  asio::ip::basic_resolver<asio::ip::tcp, Executor> resolver(executor());
  const auto [error, entries] = co_await resolver.async_resolve(target.url.host, "0", awaited);
  const std::string tried = target.address;
  for (const auto& entry : entries) {
    target.address = entry.endpoint().address().to_string();
    if (target.address == tried || is_given_up) continue;
    const std::string further_problem = co_await open(connection, target);
    if (!further_problem.empty()) continue;
    target_.address = target.address;
    co_return "";
  }
  if (Clock::now() > quiet_until_) {
    quiet_until_ = Clock::now() + 1min;
    log::warning(problem + "; requests get a 502 until that changes");
  }
  co_return problem;
}

void Upstream::give_back(std::shared_ptr<Connection> connection, bool carried_stream) {
  if (carried_stream && !keeps_open_after_streams_) {
    on_trial_.push_back({std::move(connection), Clock::now()});
  } else {
    pool_.give_back(std::move(connection));
  }
}

void Upstream::check_time(Clock::time_point now) {
  constexpr Nanos trial = 200ms;
  pool_.drop_stale(now);
  for (; !on_trial_.empty() && now - on_trial_.front().since > trial; on_trial_.pop_front()) {
    if (!on_trial_.front().connection->is_quiet()) continue;
    keeps_open_after_streams_ = true;
    pool_.give_back(on_trial_.front().connection);
  }
}

}  // namespace replay
