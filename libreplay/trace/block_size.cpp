#include "trace/block_size.hpp"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

/// A set of powers of two: the sum of its members.
using Sizes = uint32_t;
constexpr Sizes every_size = (2 * default_block_size) - 1;

bool can_hold(const Row& row, uint64_t size) {
  return row.id_count == 0 || (row.id_count - 1) * size < row.input_length;
}

Sizes exact_sizes(const Row& row) {
  if (row.id_count == 0) return every_size;
  Sizes sizes = 0;
  for (uint32_t size = 1; size <= default_block_size; size *= 2) {
    if (can_hold(row, size) && row.id_count >= row.input_length / size) sizes |= size;
  }
  return sizes;
}

std::string list(Sizes sizes) {
  std::vector<std::string> names;
  for (uint32_t size = 1; size <= default_block_size; size *= 2) {
    if ((sizes & size) != 0) names.push_back(std::to_string(size));
  }
  return names.empty() ? "no block size from 1 to 512" : "block size " + join(names, " or ");
}

std::string layout_of(const Row& row) {
  return fmt::format("{} for an input_length of {}", count_of(row.id_count, "id"),
                     row.input_length);
}

}  // namespace

std::optional<uint32_t> infer_block_size(const Trace& trace) {
  Sizes sizes = every_size;
  for (const Row& row : trace.rows) sizes &= exact_sizes(row);
  if (sizes == 0) return std::nullopt;
  for (const uint32_t preferred : {512U, 64U, 16U}) {
    if ((sizes & preferred) != 0) return preferred;
  }
  return std::bit_floor(sizes);
}

void check_blocks(const Trace& trace, Findings& findings) {
  for (const Row& row : trace.rows) {
    if (can_hold(row, trace.block_size)) continue;
    findings.add({row.line, "hash_ids",
                  fmt::format("{} are too many at block size {}; the row fits {}. Correct the row "
                              "or pass --block-size",
                              layout_of(row), trace.block_size, list(exact_sizes(row))),
                  "too many ids"});
  }
}

void explain_no_block_size(const Trace& trace, Findings& findings) {
  Sizes before = every_size;
  const auto odd = std::ranges::find_if(trace.rows, [&](const Row& row) {
    const Sizes shared = before & exact_sizes(row);
    if (shared != 0) before = shared;
    return shared == 0;
  });
  if (odd == trace.rows.end()) return;
  const std::string cause =
      fmt::format("{} fit {}{}", layout_of(*odd), list(exact_sizes(*odd)),
                  before == every_size ? "" : ", but the rows before fit " + list(before));
  const auto holds = [](const Row& row) { return can_hold(row, default_block_size); };
  if (std::ranges::all_of(trace.rows, holds)) {
    findings.warnings.push_back(fmt::format(
        "the block size cannot be inferred (line {}: {}), so 512 is assumed and tokens past a "
        "row's last id are shared with no other row; pass --block-size to choose",
        odd->line, cause));
  } else {
    findings.add({odd->line, "hash_ids", cause + ". Correct the row or pass --block-size"});
  }
}

}  // namespace replay
