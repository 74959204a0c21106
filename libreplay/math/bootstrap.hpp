#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/random.hpp"

namespace replay {

/// How many times each row counts in one resample.
using Weights = std::span<const int32_t>;

/// The circular block bootstrap. Requests that are close in time share a queue and a batch, so
/// they are drawn in runs, each a twentieth of the rows; drawn singly, they would make intervals
/// far too narrow.
class BlockBootstrap {
 public:
  explicit BlockBootstrap(size_t rows);

  /// Valid until the next call.
  Weights resample();
  /// How much wider an interval must be, since it rests on so few blocks.
  [[nodiscard]] double widening() const;

 private:
  size_t rows_;
  size_t block_;
  Random random_{0};
  std::vector<int32_t> weights_;
};

/// Values of some rows, sorted once, whose statistics under any weights then take one pass.
class WeightedValues {
 public:
  void add(size_t row, double value) { values_.emplace_back(value, row); }
  void sort();

  [[nodiscard]] size_t size() const { return values_.size(); }
  [[nodiscard]] double sum(Weights weights) const;
  [[nodiscard]] double count(Weights weights) const;
  /// As `percentile_of` for the values repeated by their weights. Next to an infinite value, the
  /// nearest rank decides.
  [[nodiscard]] std::optional<double> percentile(Weights weights, double rank) const;

 private:
  std::vector<std::pair<double, size_t>> values_;
};

}  // namespace replay
