#include "datasets/synth.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "datasets/sessions.hpp"

namespace replay {
namespace {

/// Sessions may begin this long before the trace does, so that it starts in full swing.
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

void write_mooncake(const Trace& trace, const std::function<void(std::string_view)>& write) {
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
    if (text.size() > limits::mebibyte) write(std::exchange(text, {}));
  }
  write(text);
}

}  // namespace replay
