#include <algorithm>
#include <map>
#include <numeric>

#include "base/random.hpp"
#include "cache/curve.hpp"
#include "results/analysis.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

using Ids = std::vector<uint64_t>;
using Hits = std::vector<uint32_t>;
constexpr uint32_t block = 4;

void add_row(Trace& trace, const Ids& ids, uint32_t length) {
  trace.rows.push_back({.time = std::ssize(trace.rows) * 1s,
                        .first_id = trace.ids.size(),
                        .id_count = static_cast<uint32_t>(ids.size()),
                        .input_length = length});
  trace.ids.insert(trace.ids.end(), ids.begin(), ids.end());
}

Trace whole_blocks(const std::vector<Ids>& rows) {
  Trace trace{.kinds = {""}, .block_size = block};
  for (const Ids& ids : rows) add_row(trace, ids, static_cast<uint32_t>(ids.size()) * block);
  return trace;
}

/// With so few ids, each stands under many parents. Rows end in partial blocks and in tails.
Trace random_trace(Random& random) {
  Trace trace = whole_blocks({});
  const uint32_t alphabet = 2 + random.below(4);
  for (uint32_t rows = 1 + random.below(60); rows > 0; --rows) {
    Ids ids(random.below(6));
    for (uint64_t& id : ids) id = random.popular(alphabet);
    const auto before_last = static_cast<uint32_t>(std::max<size_t>(ids.size(), 1) - 1) * block;
    add_row(trace, ids, before_last + 1 + random.below(2 * block));
  }
  return trace;
}

Simulation run(const Trace& trace, const CacheOptions& options) {
  return simulate(chain_blocks(trace, trace.rows.size()), options);
}

/// The model's definition, word for word, with no thought for speed. `by_count` is LFU.
Hits plain_simulation(const Trace& trace, size_t capacity_blocks, bool by_count = false) {
  struct Resident {
    Ids chain;
    int uses = 0;
  };
  std::vector<Resident> cache;  // The least recently used first.
  std::map<Ids, uint32_t> sent;
  Hits hits;
  for (const Row& row : trace.rows) {
    const auto ids = trace.ids_of(row);
    const auto chain = [&](uint32_t i) { return Ids(ids.begin(), ids.begin() + i + 1); };
    const auto size = [&](uint32_t i) { return std::min(block, row.input_length - (i * block)); };
    const auto find = [&](uint32_t i) {
      return std::ranges::find(cache, chain(i), &Resident::chain);
    };
    uint32_t& hit = hits.emplace_back();
    for (uint32_t i = 0; i < ids.size() && find(i) != cache.end() && hit == i * block; ++i) {
      hit += std::min(size(i), sent[chain(i)]);
    }
    for (uint32_t i = row.id_count; i-- > 0;) {
      sent[chain(i)] = std::max(sent[chain(i)], size(i));
      const int uses = find(i) == cache.end() ? 0 : find(i)->uses;
      if (uses > 0) cache.erase(find(i));
      cache.push_back({chain(i), uses + 1});
    }
    while (cache.size() > capacity_blocks) {
      cache.erase(by_count ? std::ranges::min_element(cache, {}, &Resident::uses) : cache.begin());
    }
  }
  return hits;
}

uint64_t sum(const Hits& hits) { return std::accumulate(hits.begin(), hits.end(), uint64_t{0}); }

}  // namespace

TEST_CASE("a block is known by its whole chain, and a partial one gives only its part") {
  Trace trace = whole_blocks({{1, 2}, {3, 2}, {1, 2, 4}});
  add_row(trace, {1, 5}, 6);
  add_row(trace, {1, 5, 6}, 12);
  add_row(trace, {1, 5}, 5);
  const BlockTrace blocks = chain_blocks(trace, trace.rows.size());
  Hits ideal;
  for (const auto& row : blocks.rows) ideal.push_back(row.ideal);
  CHECK(ideal == Hits{0, 0, 8, 4, 6, 5});
  CHECK(blocks.rows[5].source == 4U);
  CHECK_FALSE(blocks.rows[1].source.has_value());
}

TEST_CASE("the one-pass curve and the tiers equal a plain simulation") {
  Random random(1);
  uint64_t compared = 0;
  for (int round = 0; round < 100; ++round) {
    const Trace trace = random_trace(random);
    const LruCurve curve(chain_blocks(trace, trace.rows.size()));
    for (const uint64_t capacity : {0U, 1U, 2U, 3U, 5U, 9U, 20U, 1000U}) {
      const Hits expected = plain_simulation(trace, capacity);
      const uint64_t tokens = (capacity * block) + random.below(block);
      const uint64_t first = capacity / 3 * block;
      REQUIRE(curve.hit_tokens(tokens) == sum(expected));
      REQUIRE(run(trace, {.tiers = {{"a", tokens}}}).hits == expected);
      // Under LRU, exclusive tiers act as one of their total size, and inclusive as the largest.
      const Simulation split = run(trace, {.tiers = {{"a", first}, {"b", tokens - first}}});
      REQUIRE(split.hits == expected);
      REQUIRE(split.tiers[0].hit_tokens == curve.hit_tokens(first));
      REQUIRE(run(trace, {.tiers = {{"a", first}, {"b", tokens}}, .inclusive = true}).hits ==
              expected);
      REQUIRE(run(trace, {.tiers = {{"a", tokens}}, .policy = Policy::lfu}).hits ==
              plain_simulation(trace, capacity, true));
      compared += sum(expected);
    }
    const uint64_t enough = curve.capacity_for(0.9);
    const auto reaches = [&](uint64_t tokens) {
      return curve.hit_tokens(tokens) * 10 >= curve.hit_tokens(4000) * 9;
    };
    REQUIRE(reaches(enough));
    REQUIRE((enough == 0 || !reaches(enough - 1)));
  }
  CHECK(compared > 10'000);
}

TEST_CASE("the tiers' hits add up to the total, in every window and under every option") {
  Random random(2);
  for (int round = 0; round < 300; ++round) {
    CacheOptions cache{.inclusive = random.chance(0.5),
                       .policy = static_cast<Policy>(random.below(3))};
    cache.pin_tokens = random.chance(0.5) ? random.below(20) : 0;
    for (uint32_t i = random.below(3); i < 3; ++i)
      cache.tiers.push_back({"tier", random.below(40)});
    const Analysis analysis = analyze(random_trace(random), {.cache = cache});
    const auto hits_of = [](const std::vector<TierCounts>& tiers) {
      uint64_t hits = 0;
      for (const TierCounts& tier : tiers) hits += tier.hit_tokens;
      return hits;
    };
    REQUIRE(hits_of(analysis.tiers) == analysis.total.hits);
    REQUIRE(analysis.total.hits <= analysis.total.ideal);
    uint64_t evicted = 0;
    for (const TrafficWindow& window : analysis.windows) {
      REQUIRE(hits_of(window.tiers) == window.traffic.hits);
      evicted += window.tiers.back().evicted_tokens;
    }
    REQUIRE(evicted == analysis.tiers.back().evicted_tokens);
  }
}

TEST_CASE("an evicted block falls into the next tier, and a hit moves it back") {
  const Trace trace = whole_blocks({{1}, {2}, {1}, {1}, {3}, {2}});
  const auto [hits, tiers] = run(trace, {.tiers = {{"gpu", block}, {"cpu", block}}});
  CHECK(hits == Hits{0, 0, 4, 4, 0, 0});
  CHECK(tiers[0].hit_tokens == 4);
  CHECK(tiers[1].hit_tokens == 4);
  CHECK(tiers[0].evicted_tokens == 16);
  CHECK(tiers[1].evicted_tokens == 8);
  CHECK(run(trace, {.tiers = {{"gpu", block}, {"cpu", block}}, .inclusive = true}).hits ==
        Hits{0, 0, 0, 4, 0, 0});
}

TEST_CASE("the pinned tier takes the most used blocks, parents first, and a first use misses") {
  const Trace trace = whole_blocks({{9}, {1, 2}, {9}, {1, 2}, {1, 2}});
  const auto [hits, tiers] = run(trace, {.tiers = {{"gpu", block}}, .pin_tokens = block});
  CHECK(hits == Hits{0, 0, 0, 4, 8});
  CHECK(tiers[0].name == "pin");
  CHECK(tiers[0].hit_tokens == 8);
  CHECK(tiers[0].evicted_tokens == 0);
  CHECK(tiers[1].hit_tokens == 4);
}

TEST_CASE("SLRU keeps reused blocks through a scan, but only in 80% of its room") {
  std::vector<Ids> rows;
  for (const uint64_t id :
       {1U, 2U, 3U, 4U, 5U, 1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U, 9U, 10U, 5U, 4U, 3U, 2U, 1U}) {
    rows.push_back({id});
  }
  const Trace trace = whole_blocks(rows);
  const Hits hits =
      run(trace, {.tiers = {{"gpu", uint64_t{5} * block}}, .policy = Policy::slru}).hits;
  CHECK(Hits(hits.end() - 5, hits.end()) == Hits{4, 4, 4, 4, 0});

  const Analysis analysis = analyze(trace, {.policies = {Policy::slru}});
  REQUIRE(analysis.policies.size() == 2);
  CHECK(analysis.policies[1].beats_lru == 20U);
  CHECK_FALSE(analyze(whole_blocks({{1}, {1}}), {.policies = {Policy::lfu}})
                  .policies.at(1)
                  .beats_lru.has_value());
}

TEST_CASE("the working set, the waits for reuse and the prefill rounds") {
  const Analysis analysis =
      analyze(whole_blocks({{1, 2}, {1, 2}, {3}, {4, 5, 6}, {3}}), {.chunk_size = 5});
  CHECK(analysis.working_set.distinct == 24);
  CHECK(analysis.working_set.reused == 12);
  CHECK(analysis.working_set.peak_live == 8);
  CHECK(analysis.reuse_wait_ms.value_or(Distribution()).sum == 4000);
  CHECK(analysis.prefill.value_or(PrefillRounds()).requests ==
        std::map<uint64_t, uint64_t>{{0, 2}, {1, 1}, {2, 1}, {4, 1}});
}

TEST_CASE("the public traces give their known hits" * slow() * needs_data()) {
  const Trace kimi = load_trace({.trace = data_file("mooncake/conversation_trace.jsonl")}).trace;
  const BlockTrace blocks = chain_blocks(kimi, kimi.rows.size());
  CHECK(blocks.block_count() == 182'790);
  const LruCurve curve(blocks);
  const std::map<uint64_t, double> known{{1000, 0.045413},    {10'000, 0.215748},
                                         {30'000, 0.332153},  {50'000, 0.361530},
                                         {100'000, 0.370844}, {1'000'000, 0.373624}};
  for (const auto& [capacity, rate] : known) {
    const uint64_t hits = curve.hit_tokens(capacity * 512);
    CHECK(std::abs((static_cast<double>(hits) / 144'793'823) - rate) <= 1e-6);
    CHECK(sum(simulate(blocks, {.tiers = {{"gpu", capacity * 512}}}).hits) == hits);
  }
  CHECK(analyze(load_trace({.trace = data_file("mix/head.jsonl")}).trace, {}).total.ideal == 6144);
}

}  // namespace replay::test
