#include "datasets/synth.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

constexpr uint32_t synth_block_size = 64;

/// One request of a generated session.
struct SessionTurn {
  double seconds = 0;  // Since the session began.
  uint32_t input_length = 0;
  uint32_t output_length = 0;
  std::vector<uint64_t> ids;  // A hash for each whole block, covering all the text up to its end.
};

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

/// Builds one session. Each kind of traffic is a function that calls these steps.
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

/// Draws what one user or program does in one sitting. `kind` indexes `enterprise_kinds`. Sessions
/// with the same `seed` have system prompts, documents and templates in common.
std::vector<SessionTurn> draw_session(uint32_t kind, Random& random, uint64_t seed,
                                      uint32_t max_context) {
  constexpr std::array scripts{chat, rag, coding, agent, api};
  SessionMaker session(random, seed, max_context);
  scripts.at(kind)(session);
  return std::move(session.turns);
}

/// Sessions may begin this long before the trace does, so that the load is steady from its start.
constexpr double run_up_seconds = 900;

/// Adds whole sessions, at uniformly random starts, until the kind has its tokens. Filling a budget
/// rather than drawing a count keeps the shares and the rate exact for every seed.
void add_kind(Trace& trace, uint32_t kind, double budget, const SynthOptions& options) {
  const double duration = to_seconds(options.duration);
  Random random(hash_numbers({options.seed, kind}));
  while (budget > 0) {
    const double start = (random.uniform() * (duration + run_up_seconds)) - run_up_seconds;
    for (const SessionTurn& turn : draw_session(kind, random, options.seed, options.max_context)) {
      const double time = start + turn.seconds;
      if (time < 0 || time >= duration || budget <= 0) continue;
      budget -= turn.input_length;
      trace.rows.push_back({.time = std::chrono::milliseconds(static_cast<int64_t>(time * 1000)),
                            .first_id = trace.ids.size(),
                            .id_count = static_cast<uint32_t>(turn.ids.size()),
                            .input_length = turn.input_length,
                            .output_length = turn.output_length,
                            .kind = kind});
      trace.ids.insert(trace.ids.end(), turn.ids.begin(), turn.ids.end());
    }
  }
}

/// Puts the rows in time order from 0, and replaces hashes by small ids in order of first use.
void put_in_order(Trace& trace) {
  std::ranges::stable_sort(trace.rows, {}, &Row::time);
  const Nanos first = trace.rows.front().time;
  boost::unordered_flat_map<uint64_t, uint64_t> numbers;
  uint32_t index = 0;
  for (Row& row : trace.rows) {
    row.time -= first;
    row.index = index++;
    row.line = index;
    for (uint64_t& id : std::span(trace.ids).subspan(row.first_id, row.id_count)) {
      id = numbers.try_emplace(id, numbers.size()).first->second;
    }
  }
}

}  // namespace

Mix parse_mix(std::string_view text) {
  Mix mix{};
  for (const std::string_view part : split(text, ',')) {
    const auto pair = split(part, '=');
    const auto* kind = std::ranges::find(enterprise_kinds, trim(pair.front()));
    const auto weight = pair.size() == 2 ? to_number(trim(pair.back())) : std::nullopt;
    if (kind == enterprise_kinds.end() || !weight || *weight < 0 || *weight > 1e12) {
      fail("{} is not KIND=WEIGHT; write it as chat=9,rag=18,coding=30,agent=30,api=13",
           in_quotes(part));
    }
    mix.at(static_cast<size_t>(kind - enterprise_kinds.begin())) += *weight;
  }
  if (mix == Mix{}) fail("every weight is 0; give at least one kind a share");
  return mix;
}

Trace synthesize_enterprise(const SynthOptions& options) {
  if (options.duration < 1s) fail("--duration: a generated trace lasts 1 s or more");
  const double tokens = static_cast<double>(options.rate) * to_seconds(options.duration);
  constexpr double bytes_per_token = 1;  // Rows, ids and their numbering, with room to grow.
  const double most = std::min(static_cast<double>(memory_limit()) / bytes_per_token, 2e10);
  if (tokens > most) {
    fail("{} prompt tokens are more than the {} that memory holds here; lower --rate or --duration",
         format_number(tokens), format_number(most));
  }
  Trace trace{.kinds = {enterprise_kinds.begin(), enterprise_kinds.end()},
              .block_size = synth_block_size};
  const double total = std::accumulate(options.mix.begin(), options.mix.end(), 0.0);
  for (uint32_t kind = 0; kind < enterprise_kinds.size(); ++kind) {
    add_kind(trace, kind, tokens * options.mix.at(kind) / total, options);
  }
  put_in_order(trace);
  return trace;
}

void write_mooncake(const Trace& trace, const WriteText& write) {
  std::string text;
  for (const Row& row : trace.rows) {
    JsonWriter json(text);
    json.object([&] {
      json.field("timestamp", row.time / 1ms);
      json.field("input_length", row.input_length);
      json.field("output_length", row.output_length);
      json.key("hash_ids").array([&] {
        for (const uint64_t id : trace.ids_of(row)) json.value(id);
      });
      json.field("kind", trace.kinds[row.kind]);
    });
    text += '\n';
    if (text.size() <= limits::mebibyte) continue;
    write(text);
    text.clear();
  }
  write(text);
}

}  // namespace replay
