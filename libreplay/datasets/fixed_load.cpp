#include "datasets/fixed_load.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"

namespace replay {
namespace {

/// A size of which each prefix is a whole number of blocks.
uint32_t block_size_for(uint32_t first_prefix, uint32_t second_prefix) {
  constexpr uint32_t usual_size = 64;
  constexpr uint32_t least_size = 16;
  const uint32_t common = std::gcd(first_prefix, second_prefix);
  for (uint32_t size = usual_size; size >= least_size; --size) {
    if (common % size == 0) return size;
  }
  return common;
}

const FixedLoad::Lengths& choose_lengths(const FixedLoad& load, Random& random) {
  if (load.mix.empty()) return load.lengths;
  double left = 0;
  for (const FixedLoad::Lengths& lengths : load.mix) left += lengths.weight;
  left *= random.uniform();
  for (const FixedLoad::Lengths& lengths : load.mix) {
    left -= lengths.weight;
    if (left <= 0) return lengths;
  }
  return load.mix.back();
}

class RowMaker {
 public:
  explicit RowMaker(const FixedLoad& load)
      : load_(load),
        pooled_(load.pool_size > 0 ? load.pooled_prefix : 0),
        prefixes_(uint64_t{load.shared_prefix} + load.own_context + pooled_),
        // Behind a conversation's own context, a pooled prefix can hit no cache.
        shared_pooled_(load.own_context == 0 ? pooled_ : 0) {}

  Trace make() {
    if (!load_.adds_prefixes && static_cast<double>(prefixes_) >= load_.lengths.input.mean)
      fail("--shared-prefix: it is part of --isl, so it must be shorter; lower it");
    trace_.block_size = block_size_for(load_.shared_prefix, shared_pooled_);
    const uint32_t conversations = load_.conversations.value_or(conversations_a_lap);
    const uint32_t pool = shared_pooled_ > 0 ? load_.pool_size : 1;
    const double bytes =
        (conversations * (load_.turns.mean + load_.turns.deviation) * sizeof(Row)) +
        (8.0 * pool * (load_.shared_prefix + shared_pooled_) / trace_.block_size);
    if (bytes > std::min<double>(static_cast<double>(memory_limit()) / 4, 4e9))
      fail("the synthetic dataset is more than memory holds; ask for fewer entries or prefixes");
    for (uint32_t choice = 0; choice < pool; ++choice) add_ids(choice);
    for (uint32_t number = 0; number < conversations; ++number) add_conversation(number, pool);
    return std::move(trace_);
  }

 private:
  void add_ids(uint32_t choice) {
    for (uint32_t block = 0; block < load_.shared_prefix / trace_.block_size; ++block)
      trace_.ids.push_back(block);
    for (uint32_t block = 0; block < shared_pooled_ / trace_.block_size; ++block)
      trace_.ids.push_back(hash_numbers({choice, block}));
  }

  void add_conversation(uint32_t number, uint32_t pool) {
    Random random(hash_numbers({number}));
    const auto draw = [&](Normal normal) { return random.count(normal, load_.rounding); };
    const uint32_t turns = std::min(draw(load_.turns), limits::synthetic_turns);
    if (turns > 1) trace_.sessions.push_back({fmt::format("session_{:06}", number), true});
    for (uint32_t turn = 0; turn < turns; ++turn) {
      const FixedLoad::Lengths& lengths = choose_lengths(load_, random);
      Row row{.line = static_cast<uint32_t>(trace_.rows.size() + 1),
              .index = static_cast<uint32_t>(trace_.rows.size()),
              .session = turns > 1 ? static_cast<uint32_t>(trace_.sessions.size() - 1) : 0,
              .timed = false};
      const uint64_t prefix = turn == 0 ? prefixes_ : 0;
      Normal own = lengths.input;
      if (!load_.adds_prefixes) own.mean -= static_cast<double>(prefix);
      row.input_length =
          static_cast<uint32_t>(std::min<uint64_t>(prefix + draw(own), limits::tokens));
      if (lengths.output.mean > 0)
        row.output_length = std::min(draw(lengths.output), limits::tokens);
      if (turn == 0) {
        row.id_count = static_cast<uint32_t>(trace_.ids.size() / pool);
        row.first_id = uint64_t{random.below(pool)} * row.id_count;
      } else if (load_.delay_ms.mean > 0) {
        row.delay = from_ms(std::min(draw(load_.delay_ms) * load_.delay_factor, to_ms(24h)));
      }
      trace_.rows.push_back(row);
    }
  }

  const FixedLoad& load_;
  uint32_t pooled_;
  uint64_t prefixes_;
  uint32_t shared_pooled_;
  Trace trace_{.has_timestamps = false};
};

}  // namespace

std::string FixedLoad::name() const {
  if (!mix.empty()) return "synthetic-mix";
  std::string text = fmt::format("synthetic-{:.0f}", lengths.input.mean);
  if (lengths.output.mean > 0) text += fmt::format("-{:.0f}", lengths.output.mean);
  return text;
}

std::string FixedLoad::sha256() const {
  Sha256 digest;
  for (const Lengths& one : mix.empty() ? std::vector{lengths} : mix) {
    digest.update(fmt::format("{} {} {} {} {};", one.input.mean, one.input.deviation,
                              one.output.mean, one.output.deviation, one.weight));
  }
  digest.update(fmt::format("{} {} {} {} {} {} {} {} {} {} {}", shared_prefix, own_context,
                            pooled_prefix, pool_size, adds_prefixes, turns.mean, turns.deviation,
                            delay_ms.mean, delay_ms.deviation, delay_factor,
                            rounding == Rounding::up));
  return digest.finish();
}

Trace make_rows(const FixedLoad& load) { return RowMaker(load).make(); }

}  // namespace replay
