#include "http/poller.hpp"

#include <array>
#include <deque>

#include <sys/socket.h>

#include "base/files.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// A polled socket and its peer. Its reader notes its name for each read of up to four bytes.
struct Link {
  explicit Link(asio::io_context& context) : socket(context.get_executor()) {
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    REQUIRE(socket.adopt(ends[0]) == 0);
    peer.emplace(ends[1], "peer");
  }

  /// Returns whether the stream goes on.
  bool read(char name, std::string& reads) {
    std::array<char, 4> bytes{};
    const ssize_t count = recv(socket.descriptor(), bytes.data(), bytes.size(), 0);
    if (count < std::ssize(bytes)) socket.note_drained();
    if (count < 0 && errno == EAGAIN) return true;
    reads += count > 0 ? name : '.';
    return count > 0;
  }

  PolledSocket socket;
  std::optional<File> peer;
};

struct Loop {
  Link& add(char name, bool is_urgent = false, const std::function<void()>& after_read = [] {}) {
    Link& link = links.emplace_back(context);
    link.socket.set_urgent(is_urgent);
    spawn(context.get_executor(), link.socket.read_while([&, name, after_read] {
      const bool goes_on = link.read(name, reads);
      after_read();
      return goes_on;
    }));
    return link;
  }

  /// Ends every stream, and returns the reads once the event loop has run out of work.
  std::string finish() {
    for (Link& link : links) link.peer.reset();
    context.run_for(60s);
    CHECK(context.stopped());
    return reads;
  }

  asio::io_context context{1};
  std::deque<Link> links;
  std::string reads;
};

}  // namespace

TEST_CASE("data and a close that come together are both read, and then the loop ends") {
  Loop loop;
  Link& link = loop.add('a');
  loop.context.poll();
  link.peer->write("123456");
  CHECK(loop.finish() == "aa.");
}

TEST_CASE("an urgent socket overtakes a backlog of others") {
  Loop loop;
  Link& urgent = loop.add('!', true);
  loop.add('a', false, [&] {
    if (loop.reads == "a") urgent.peer->write("1");
  });
  for (int i = 0; i < 200; ++i) loop.add('b');
  loop.context.poll();
  for (size_t i = 1; i < loop.links.size(); ++i) loop.links[i].peer->write("1");
  loop.context.poll();
  CHECK(loop.reads.size() == 202);
  CHECK(loop.reads.find('!') < 50);
  loop.finish();
}

TEST_CASE("an urgent socket with much to read does not starve the others") {
  Loop loop;
  Link& flood = loop.add('!', true);
  Link& other = loop.add('a');
  loop.context.poll();
  flood.peer->write(std::string(400, 'x'));
  other.peer->write("1");
  CHECK(loop.finish().starts_with("!a"));
}

TEST_CASE("closing a socket wakes its reader and its writer") {
  Loop loop;
  Link& link = loop.add('a');
  loop.context.poll();
  bool writer_woke = false;
  asio::co_spawn(loop.context.get_executor(), link.socket.until_writable(),
                 [&](const std::exception_ptr& /*error*/) { writer_woke = true; });
  loop.context.poll();
  CHECK_FALSE(writer_woke);
  link.socket.close();
  loop.context.run_for(60s);
  CHECK(loop.context.stopped());
  CHECK(writer_woke);
  CHECK(loop.reads == ".");
}

}  // namespace replay::test
