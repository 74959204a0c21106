#include "stub/server.hpp"

#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/signals.hpp"
#include "base/system.hpp"
#include "http/connection.hpp"
#include "http/listener.hpp"
#include "stub/handler.hpp"

namespace replay {
namespace {

/// Room for a prompt of the most tokens that a trace may have.
constexpr size_t longest_body = 256 * limits::mebibyte;

/// A client's connection, and what lasts from one of its requests to the next.
struct Client : std::enable_shared_from_this<Client> {
  Client(Socket socket, const Executor& executor)
      : connection(std::make_shared<Connection>(std::move(socket))), timer(executor) {}

  /// Ends a wait for the next token when the client closes, since no write would tell of that.
  void watch_for_leaving() {
    connection->watch_end([this] {
      has_left = true;
      timer.cancel();
    });
  }

  std::shared_ptr<Connection> connection;
  Timer timer;
  std::string unread;  // The start of a request that came behind the last one.
  bool idle = false;   // A timer that has just expired can no longer be cancelled.
  bool has_left = false;
};

struct Incoming {
  MessageParser parser{MessageParser::Kind::request};
  std::string body;
  std::optional<Clock::time_point> first_byte;
  Clock::time_point last_byte;
};

class Server {
 public:
  explicit Server(const StubOptions& options) : options_(options), handler_(options) {
    if (options.log) log_.emplace(File::truncate(*options.log));
  }

  [[nodiscard]] std::string url() const { return listener_.url(); }

  void run() {
    sharpen_timers();
    listener_.start([this](Socket socket) { return talk(std::move(socket)); });
    while (!deferred_signal()) {
      context_.run_for(100ms);
      if (log_) log_->write(std::exchange(log_lines_, {}));
    }
  }

 private:
  Task<> talk(Socket socket) {
    try {
      const auto client = std::make_shared<Client>(std::move(socket), context_.get_executor());
      // With fixed times a request keeps its place in any case, so it is served to its end.
      if (options_.like) client->watch_for_leaving();
      for (bool open = true; open;) {
        Incoming request;
        open = co_await read(*client, request);
        if (open) open = co_await reply(*client, request);
      }
    } catch (const TransportError&) {
      co_return;  // The client left, or spoke no HTTP.
    }
  }

  /// Returns whether a whole request came.
  Task<bool> read(Client& client, Incoming& request) {
    close_when_idle(client);
    const std::string unread = std::exchange(client.unread, {});
    for (Received received{unread, Clock::now()}; true;) {
      const bool had_head = request.parser.head() != nullptr;
      if (!received.bytes.empty() && !request.first_byte) {
        request.first_byte = received.arrived;
        client.idle = false;
      }
      request.last_byte = received.arrived;
      request.parser.feed(received.bytes, [&](std::string_view piece) { request.body += piece; });
      if (request.parser.is_done()) break;
      if (request.body.size() > longest_body) {
        const std::string refusal = error_response(413, "the body is over 256 MiB");
        co_await client.connection->write(refusal);
        co_return false;
      }
      const MessageHead* head = request.parser.head();
      if (!had_head && head != nullptr && !(*head)["expect"].empty()) {
        co_await client.connection->write(continue_response);
      }
      received = co_await client.connection->receive();
      if (received.bytes.empty()) co_return false;
    }
    client.unread = request.parser.rest();
    co_return true;
  }

  void close_when_idle(Client& client) const {
    if (!options_.faults.idle_timeout) return;
    client.timer.expires_after(*options_.faults.idle_timeout);
    client.idle = true;
    client.timer.async_wait([weak = client.weak_from_this()](boost::system::error_code cancelled) {
      const auto waiting = weak.lock();
      if (!cancelled && waiting && waiting->idle) waiting->connection->close();
    });
  }

  /// Returns whether the connection stays open.
  Task<bool> reply(Client& client, Incoming& request) {
    const MessageHead& head = *request.parser.head();
    Answer answer = handler_.answer(head, std::exchange(request.body, {}), request.last_byte);
    std::optional<uint64_t> unlogged_prompt;
    if (log_ && !handler_.last_prompt().empty())
      unlogged_prompt = hash_text(handler_.last_prompt());
    for (std::string bytes; true; bytes.clear()) {
      answer.append_due(bytes, Clock::now());
      const Clock::time_point leaves = Clock::now();
      co_await client.connection->write(bytes);
      const bool is_over = answer.is_done() || client.has_left;
      if (unlogged_prompt && (answer.has_sent_a_token() || is_over)) {
        log(request, *unlogged_prompt,
            answer.has_sent_a_token() ? std::optional(leaves) : std::nullopt);
        unlogged_prompt.reset();
      }
      if (is_over) break;
      co_await sleep_until(client.timer, answer.next_due());
    }
    co_return answer.is_done() && request.parser.keeps_alive() && !answer.hangs_up();
  }

  void log(const Incoming& request, uint64_t prompt, std::optional<Clock::time_point> first_token) {
    const auto unix_time = [&](Clock::time_point time) {
      return time.time_since_epoch() + clock_offset_;
    };
    JsonWriter json(log_lines_);
    json.object([&] {
      json.field("request_id", (*request.parser.head())["x-request-id"]);
      json.field("prompt_hash", fmt::format("{:016x}", prompt));
      json.field("arrived_ns", unix_time(request.first_byte.value_or(request.last_byte)));
      if (first_token) json.field("first_token_ns", unix_time(*first_token));
    });
    log_lines_ += '\n';
  }

  const StubOptions& options_;
  StubHandler handler_;
  std::optional<File> log_;
  std::string log_lines_;
  Nanos clock_offset_ = unix_now() - Clock::now().time_since_epoch();
  asio::io_context context_{1};
  Listener listener_{context_.get_executor(), options_.host, options_.port};
};

}  // namespace

void serve_stub(const StubOptions& options,
                const std::function<void(const std::string&)>& announce) {
  raise_descriptor_limit();
  Server server(options);
  announce(server.url());
  server.run();
}

}  // namespace replay
