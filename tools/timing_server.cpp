// The benchmark's server: streamed chat completions at a fixed pace, and a log of their times. It
// has none of replay's code, so that a fault there cannot cancel itself out, and it does as little
// as it can, so that its own delay stays out of the figures.
//
// Usage: timing_server TTFT_MS ITL_MS LOG. It prints its URL, and writes the log on SIGTERM.

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <optional>
#include <queue>
#include <span>
#include <string>
#include <system_error>
#include <unordered_map>
#include <vector>

#include <arpa/inet.h>
#include <fmt/compile.h>
#include <fmt/os.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

namespace {

volatile std::sig_atomic_t is_stopping = 0;

int64_t now_ns() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

void turn_on(int socket, int level, int option) {
  const int on = 1;
  checked(setsockopt(socket, level, option, &on, sizeof on), "setsockopt");
}

/// One line of the log. Times are Unix times in nanoseconds.
struct Request {
  std::string id;
  std::string conversation;
  int64_t arrived = 0;  // Its first bytes reached the kernel.
  int64_t read = 0;     // We read them.
  int64_t first_token = 0;
  int64_t last_token = 0;
  int64_t prompt_tokens = 1;
  int64_t tokens = 0;
  int64_t tokens_sent = 0;
};

struct Client {
  Request* request = nullptr;
  std::string head;
  std::optional<size_t> body_left;  // Known once the head is complete.
  std::string body_end;             // Where the clients put the limit on tokens.
};

struct DueToken {
  int64_t time;
  int socket;
  Request* request;

  bool operator<(const DueToken& other) const { return time > other.time; }
};

std::string header(const std::string& head, const char* name) {
  const char* line = strcasestr(head.c_str(), name);
  if (line == nullptr) return "";
  const char* value = line + std::strlen(name);
  return {value, std::strchr(value, '\r')};
}

/// The value of max_tokens or max_completion_tokens.
int64_t token_limit(const std::string& body) {
  const size_t key = body.rfind(R"(_tokens":)");
  return key == std::string::npos ? 1 : std::stoll(body.substr(body.find(':', key) + 1));
}

/// Appends an event, as one HTTP chunk, with as many fields as vLLM's have.
void append_event(std::string& out, const Request& request, std::string_view choices) {
  constexpr std::string_view before_id = R"(data: {"id":"chatcmpl-)";
  constexpr std::string_view after_id =
      R"(","object":"chat.completion.chunk","created":1700000000,"model":"timed","choices":)";
  const size_t size = before_id.size() + request.id.size() + after_id.size() + choices.size() + 3;
  out += fmt::format(FMT_COMPILE("{:x}\r\n"), size);
  out.append(before_id).append(request.id).append(after_id).append(choices).append("}\n\n\r\n");
}

void append_token(std::string& out, Request& request) {
  constexpr std::array words{" the", " quick", " brown", " fox", " is", " over", " there"};
  const bool is_last = ++request.tokens_sent == request.tokens;
  thread_local std::string choices;
  choices.assign(R"([{"index":0,"delta":{"content":")")
      .append(words.at(static_cast<size_t>(request.tokens_sent) % words.size()))
      .append(R"("},"logprobs":null,"finish_reason":)")
      .append(is_last ? R"("length"}])" : "null}]");
  append_event(out, request, choices);
  if (!is_last) return;
  append_event(
      out, request,
      fmt::format(R"([],"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{}}})",
                  request.prompt_tokens, request.tokens, request.prompt_tokens + request.tokens));
  out += "e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n";
}

/// It blocks if the client has left a whole socket buffer unread. A failure shows on reading.
void write_all(int socket, std::string_view bytes) {
  send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

class Server {
 public:
  Server(int64_t ttft, int64_t itl) : ttft_(ttft), itl_(itl) {}

  /// Returns the port.
  uint16_t listen_on_loopback() {
    turn_on(listener_, IPPROTO_TCP, TCP_NODELAY);  // Accepted sockets inherit both.
    turn_on(listener_, SOL_SOCKET, SO_TIMESTAMPNS);
    sockaddr_in address{.sin_family = AF_INET, .sin_addr{htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);  // NOLINT(*-reinterpret-cast)
    socklen_t size = sizeof address;
    checked(bind(listener_, generic, size), "bind");
    checked(listen(listener_, 65'535), "listen");
    checked(getsockname(listener_, generic, &size), "getsockname");
    watch(listener_);
    return ntohs(address.sin_port);
  }

  void run() {
    std::array<epoll_event, 64> events{};
    while (is_stopping == 0) {
      const int64_t wait = due_.empty() ? 100'000'000 : due_.top().time - now_ns();
      const timespec timeout{.tv_nsec = std::clamp<int64_t>(wait, 0, 100'000'000)};
      const int count = epoll_pwait2(epoll_, events.data(), events.size(), &timeout, nullptr);
      for (const epoll_event& event :
           std::span(events).first(static_cast<size_t>(std::max(count, 0)))) {
        if (event.data.fd == listener_) {
          watch(checked(accept(listener_, nullptr, nullptr), "accept"));
        } else {
          read_from(event.data.fd);
        }
      }
      for (size_t i = 0; i < events.size() && !due_.empty() && due_.top().time <= now_ns(); ++i)
        send_next_tokens();
    }
  }

  void write_log(const char* path) const {
    auto log = fmt::output_file(path);
    for (const Request& r : requests_) {
      if (r.tokens_sent == 0) continue;
      log.print(R"({{"request_id":"{}","conversation":"{}","arrived_ns":{},"read_ns":{},)"
                R"("first_token_ns":{},"last_token_ns":{},"tokens":{}}})"
                "\n",
                r.id, r.conversation, r.arrived, r.read, r.first_token, r.last_token,
                r.tokens_sent);
    }
  }

 private:
  void watch(int socket) const {
    epoll_event event{.events = EPOLLIN, .data{.fd = socket}};
    checked(epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &event), "epoll_ctl");
  }

  void read_from(int socket) {
    Client& client = clients_[socket];
    // A read has the timestamp of its last packet, so that of a request's start takes little.
    iovec space{buffer_.data(), client.head.empty() ? 16'384 : buffer_.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(timespec))> control{};
    msghdr message{.msg_iov = &space,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    const ssize_t count = recvmsg(socket, &message, 0);
    if (count <= 0) {
      clients_.erase(socket);
      close(socket);
      return;
    }
    if (client.head.empty()) {
      client.request = &requests_.emplace_back();
      client.request->arrived = client.request->read = now_ns();
      if (const cmsghdr* stamp = CMSG_FIRSTHDR(&message)) {
        timespec time{};
        std::memcpy(&time, CMSG_DATA(stamp), sizeof time);
        client.request->arrived = (time.tv_sec * 1'000'000'000) + time.tv_nsec;
      }
    }
    take(client, {buffer_.data(), static_cast<size_t>(count)});
    if (client.body_left == 0) answer(socket, client);
  }

  static void take(Client& client, std::string_view bytes) {
    if (!client.body_left) {
      const size_t end = client.head.append(bytes).find("\r\n\r\n");
      if (end == std::string::npos) return;
      bytes.remove_prefix(bytes.size() - (client.head.size() - end - 4));
      client.head.resize(end + 2);
      client.body_left = std::stoull('0' + header(client.head, "\ncontent-length: "));
    }
    *client.body_left -= bytes.size();
    client.request->prompt_tokens += std::ranges::count(bytes, ' ');
    constexpr size_t end_bytes = 1024;
    if (*client.body_left < end_bytes)
      client.body_end += bytes.substr(bytes.size() - std::min(bytes.size(), end_bytes));
  }

  void answer(int socket, Client& client) {
    Request& request = *client.request;
    if (client.head.starts_with("POST ")) {
      request.id = header(client.head, "\nx-request-id: ");
      request.conversation = header(client.head, "\nx-correlation-id: ");
      request.tokens = token_limit(client.body_end);
      out_ =
          "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
          "Transfer-Encoding: chunked\r\n\r\n";
      append_event(
          out_, request,
          R"([{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}])");
      write_all(socket, out_);
      due_.push({std::max(request.arrived + ttft_, now_ns()), socket, &request});
    } else {
      write_all(socket, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    }
    client = {.request = &request};
  }

  void send_next_tokens() {
    const auto [time, socket, request] = due_.top();
    due_.pop();
    const auto client = clients_.find(socket);
    if (client == clients_.end() || client->second.request != request) return;  // It has left.
    out_.clear();
    do {
      append_token(out_, *request);
    } while (itl_ == 0 && request->tokens_sent < request->tokens);
    request->last_token = now_ns();
    if (request->first_token == 0) request->first_token = request->last_token;
    write_all(socket, out_);
    if (request->tokens_sent < request->tokens) due_.push({time + itl_, socket, request});
  }

  int64_t ttft_;
  int64_t itl_;
  int epoll_ = checked(epoll_create1(0), "epoll_create1");
  int listener_ = checked(socket(AF_INET, SOCK_STREAM, 0), "socket");
  std::unordered_map<int, Client> clients_;
  std::deque<Request> requests_;
  std::priority_queue<DueToken> due_;
  std::vector<char> buffer_ = std::vector<char>(size_t{256} * 1024);
  std::string out_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::span arguments(argv, static_cast<size_t>(argc));
  if (argc != 4) throw std::invalid_argument("usage: timing_server TTFT_MS ITL_MS LOG");
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  prctl(PR_SET_TIMERSLACK, 1UL);
  std::ignore = std::signal(SIGTERM, [](int /*signal*/) { is_stopping = 1; });

  const auto nanoseconds = [](const char* ms) { return static_cast<int64_t>(std::stod(ms) * 1e6); };
  Server server(nanoseconds(arguments[1]), nanoseconds(arguments[2]));
  fmt::print("http://127.0.0.1:{}\n", server.listen_on_loopback());
  std::ignore = std::fflush(stdout);
  server.run();
  server.write_log(arguments[3]);
} catch (const std::exception& error) {
  std::ignore = std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
