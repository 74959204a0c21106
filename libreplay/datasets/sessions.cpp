#include "datasets/sessions.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "base/hash.hpp"

namespace replay {
namespace {

/// A log-normal number of tokens.
struct Length {
  double median;
  double sigma;

  uint32_t draw(Random& random) const {
    return static_cast<uint32_t>(std::clamp(random.log_normal(median, sigma), 1.0, 1e6));
  }
};

/// Texts that many sessions use, a few of them far more often than the rest.
struct Library {
  std::string_view name;
  uint32_t size;
  Length length;
};

/// A prompt as it grows.
struct Context {
  uint64_t content = 0;  // A hash of all its text.
  uint32_t length = 0;
  std::vector<uint64_t> ids;
};

/// The moves from which each kind's script is written.
class SessionMaker {
 public:
  SessionMaker(Random& random, uint64_t seed, uint32_t max_context)
      : random_(random), seed_(seed), room_(max_context - template_tokens) {}

  bool chance(double probability) { return random_.chance(probability); }

  void add_shared(const Library& library) {
    const uint64_t text =
        hash_numbers({seed_, hash_text(library.name), random_.popular(library.size)});
    Random of_text(text);
    add(text, library.length.draw(of_text));
  }

  void add_new(Length length) {
    const uint64_t text = random_.next();
    add(text, length.draw(random_));
  }

  /// Sends the context, waits for the reply and keeps it. Returns whether another turn has room.
  bool send(Length reply) {
    const uint32_t output = std::min(reply.draw(random_), room_ - context.length);
    turns.push_back({seconds_, context.length, output, context.ids});
    seconds_ += streams_ ? 0.3 + (output / 80.0) : 0;
    add(random_.next(), output);
    return context.length < longest_prompt();
  }

  void think(double median_seconds) { seconds_ += random_.log_normal(median_seconds, 0.8); }

  /// For a program that fires calls without waiting for their replies.
  void fire_after(double mean_seconds) {
    streams_ = false;
    seconds_ += random_.exponential(mean_seconds);
  }

  Context context;
  std::vector<SessionTurn> turns;

 private:
  /// Left free, so that a server whose limit is `max_context` accepts every row.
  static constexpr uint32_t template_tokens = 64;

  [[nodiscard]] uint32_t longest_prompt() const { return room_ - (room_ / 16); }

  void add(uint64_t text, uint32_t tokens) {
    context.content = hash_numbers({context.content, text});
    context.length = std::min(context.length + tokens, longest_prompt());
    while (context.ids.size() < context.length / synth_block_size) {
      context.ids.push_back(hash_numbers({context.content, context.ids.size()}));
    }
  }

  Random& random_;
  uint64_t seed_;
  uint32_t room_;
  double seconds_ = 0;
  bool streams_ = true;
};

/// A person talks to one of a few assistants, and now and then pastes a long text.
void chat(SessionMaker& session) {
  session.add_shared({"assistant", 12, {220, 0.7}});
  do {
    session.add_new(session.chance(0.25) ? Length{1800, 0.8} : Length{70, 0.9});
    if (!session.send({430, 0.8})) return;
    session.think(25);
  } while (session.chance(0.55));
}

/// Each question comes after the documents retrieved for it.
void rag(SessionMaker& session) {
  constexpr Library documents{"document", 3000, {1150, 0.5}};
  session.add_shared({"search", 4, {420, 0.4}});
  const Context instructions = session.context;
  do {
    session.context = instructions;
    session.add_shared(documents);
    do session.add_shared(documents);
    while (session.chance(0.55));
    session.add_new({60, 0.6});
    session.send({350, 0.6});
    session.think(30);
  } while (session.chance(0.2));
}

/// An assistant reads a developer's files and edits them, with more files on each turn.
void coding(SessionMaker& session) {
  session.add_shared({"editor", 3, {700, 0.4}});
  session.add_shared({"repository", 200, {600, 0.6}});
  session.add_new({3800, 0.8});
  while (session.send({580, 1.0}) && session.chance(0.42)) {
    session.think(15);
    session.add_new({2600, 0.9});
  }
}

/// A program calls tools in a loop, and each result joins its context.
void agent(SessionMaker& session) {
  session.add_shared({"toolset", 20, {900, 0.5}});
  session.add_new({1500, 0.9});
  while (session.send({210, 1.1}) && session.chance(0.52)) {
    session.think(2);
    session.add_new({2300, 0.9});
  }
}

/// A batch job sends a burst of short inputs through one template.
void api(SessionMaker& session) {
  session.add_shared({"template", 60, {200, 0.5}});
  const Context shared = session.context;
  const Length reply = session.chance(0.3) ? Length{8, 0.8} : Length{52, 0.8};
  do {
    session.fire_after(0.4);
    session.context = shared;
    session.add_new({360, 0.95});
    session.send(reply);
  } while (session.chance(0.8));
}

}  // namespace

std::vector<SessionTurn> draw_session(uint32_t kind, Random& random, uint64_t seed,
                                      uint32_t max_context) {
  constexpr std::array scripts{chat, rag, coding, agent, api};
  SessionMaker session(random, seed, max_context);
  scripts.at(kind)(session);
  return std::move(session.turns);
}

}  // namespace replay
