#include "ingest/block_size.hpp"

#include <algorithm>
#include <array>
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

uint32_t preferred_of(Sizes sizes) {
  for (const uint32_t preferred : {512U, 64U, 16U}) {
    if ((sizes & preferred) != 0) return preferred;
  }
  return std::bit_floor(sizes);
}

/// The size that the most rows fit, if at least half of those with ids do.
std::optional<uint32_t> size_of_most_rows(const Trace& trace) {
  std::array<size_t, std::bit_width(default_block_size)> fitting{};  // By the size's exponent.
  size_t rows = 0;
  for (const Row& row : trace.rows) {
    if (row.id_count == 0) continue;
    ++rows;
    const Sizes sizes = exact_sizes(row);
    for (size_t bit = 0; bit < fitting.size(); ++bit) fitting[bit] += (sizes >> bit) & 1U;
  }
  const size_t most = std::ranges::max(fitting);
  if (2 * most < rows) return std::nullopt;
  Sizes best = 0;
  for (size_t bit = 0; bit < fitting.size(); ++bit) {
    if (fitting[bit] == most) best |= 1U << bit;
  }
  return preferred_of(best);
}

}  // namespace

std::optional<uint32_t> infer_block_size(const Trace& trace) {
  Sizes sizes = every_size;
  for (const Row& row : trace.rows) sizes &= exact_sizes(row);
  if (sizes == 0) return std::nullopt;
  return preferred_of(sizes);
}

void check_blocks(const Trace& trace, Findings& findings, std::string_view why_this_size) {
  for (const Row& row : trace.rows) {
    if (can_hold(row, trace.block_size)) continue;
    findings.add(
        {row.line, "hash_ids",
         fmt::format("{} are too many at block size {}{}; the row fits {}. Correct the row "
                     "or pass --block-size",
                     layout_of(row), trace.block_size, why_this_size, list(exact_sizes(row))),
         "too many ids"});
  }
}

void assume_block_size(Trace& trace, Findings& findings) {
  const auto of_most = size_of_most_rows(trace);
  trace.block_size = of_most.value_or(default_block_size);
  const std::string_view why =
      of_most ? ", which most rows fit" : ", the default where no size fits most rows";
  const size_t faults_before = findings.fault_count;
  check_blocks(trace, findings, why);
  const auto odd = std::ranges::find_if(
      trace.rows, [&](const Row& row) { return (exact_sizes(row) & trace.block_size) == 0; });
  if (findings.fault_count > faults_before || odd == trace.rows.end()) return;
  findings.warnings.push_back(fmt::format(
      "the block size is assumed to be {}{}. Line {} has only {}, and tokens past a row's last id "
      "are shared with no other row; pass --block-size to choose",
      trace.block_size, why, odd->line, layout_of(*odd)));
}

}  // namespace replay
