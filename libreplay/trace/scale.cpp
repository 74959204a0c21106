#include "trace/scale.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"

namespace replay {
namespace {

constexpr double rounding_slack = 1e-9;

uint32_t whole_size(double tokens) {
  return static_cast<uint32_t>(std::clamp<double>(tokens, 1, limits::tokens));
}

double scale_trees(Trace& trace, double wanted) {
  const uint32_t before = trace.block_size;
  trace.block_size = whole_size(std::round(before * wanted));
  const double factor = static_cast<double>(trace.block_size) / before;
  for (Row& row : trace.rows) {
    const uint32_t blocks = row.input_length / before;
    const double tail = std::ceil(((row.input_length % before) * factor) - rounding_slack);
    row.input_length = scaled_length(row, (static_cast<double>(blocks) * trace.block_size) + tail);
  }
  return factor;
}

}  // namespace

uint32_t scaled_length(const Row& row, double tokens) {
  if (tokens > limits::tokens)
    fail("scaled, the row on line {} is over the limit of 16 M tokens; use a smaller factor",
         row.line);
  return whole_size(std::round(tokens));
}

double scale_prompts(Trace& trace, double factor) {
  if (trace.has_trees()) return scale_trees(trace, factor);
  // A new block takes its id from the old one that holds its middle, and from all before that, so
  // a shared prefix is rounded to the nearest new block.
  const double old_size = trace.block_size * factor;
  trace.block_size = whole_size(std::floor(old_size + rounding_slack));
  const double old_blocks_in_new = trace.block_size / old_size;
  const std::vector<uint64_t> old_ids = std::exchange(trace.ids, {});
  for (Row& row : trace.rows) {
    if (trace.is_literal(row)) continue;
    const auto ids = std::span(old_ids).subspan(row.first_id, row.id_count);
    const bool covers_all = row.id_count * old_size + rounding_slack >= row.input_length * factor;
    row.input_length = scaled_length(row, row.input_length * factor);
    const uint32_t blocks = ((row.input_length - 1) / trace.block_size) + 1;
    const double covered = (row.id_count / old_blocks_in_new) + rounding_slack;
    row.id_count = covers_all ? blocks : static_cast<uint32_t>(std::min<double>(covered, blocks));
    row.first_id = trace.ids.size();
    uint64_t chain = 0;
    size_t chained = 0;
    for (uint32_t block = 0; block < row.id_count; ++block) {
      const double middle = (block + 0.5) * old_blocks_in_new;
      for (; chained < ids.size() && static_cast<double>(chained) < middle; ++chained)
        chain = hash_numbers({chain, ids[chained]});
      trace.ids.push_back(hash_numbers({chain, block}));
    }
  }
  return factor;
}

void multiply_prompts(Trace& trace, const PromptMultipliers& multipliers, uint32_t longest) {
  boost::unordered_flat_map<uint64_t, uint32_t> uses;
  for (const Row& row : trace.rows) {
    for (const uint64_t id : trace.ids_of(row)) ++uses[id];
  }
  const uint32_t size = trace.block_size;
  const std::vector<uint64_t> old_ids = std::exchange(trace.ids, {});
  for (Row& row : trace.rows) {
    const auto ids = std::span(old_ids).subspan(row.first_id, row.id_count);
    if (ids.empty()) continue;
    const auto shared = static_cast<size_t>(
        std::ranges::find_if(ids, [&](uint64_t id) { return uses[id] == 1; }) - ids.begin());
    const double wanted = static_cast<double>(shared) * multipliers.prefix;
    const double prefix =
        multipliers.prefix >= 1 ? std::ceil(wanted) : std::max(std::floor(wanted), 1.0);
    // Negative where a shared block is the row's last, and only part of one.
    const double rest = row.input_length - static_cast<double>(shared * size);
    const double length = (prefix * size) + (rest > 0 ? std::floor(rest * multipliers.rest) : rest);
    row.input_length = std::min(scaled_length(row, length), longest);

    const uint64_t root = Random(hash_numbers({row.index})).below(multipliers.roots);
    const auto stretch = static_cast<size_t>(std::max(multipliers.prefix, 1.0));
    const size_t kept = std::min(shared * stretch, static_cast<size_t>(prefix));
    row.first_id = trace.ids.size();
    row.id_count = ((row.input_length - 1) / size) + 1;
    for (size_t block = 0; block < row.id_count; ++block) {
      trace.ids.push_back(block < kept ? hash_numbers({root, ids[block / stretch], block % stretch})
                                       : hash_numbers({row.index, block}));
    }
  }
}

}  // namespace replay
