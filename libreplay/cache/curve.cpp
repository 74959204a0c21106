#include "cache/curve.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace replay {
namespace {

/// The moments at which some block was used for the last time so far, as a Fenwick tree.
class LastUses {
 public:
  explicit LastUses(size_t moments) : sums_(moments + 1) {}

  void add(size_t moment, int32_t change) {
    for (size_t i = moment; i < sums_.size(); i += i & -i) sums_[i] += change;
  }
  [[nodiscard]] size_t count_up_to(size_t moment) const {
    int64_t count = 0;
    for (size_t i = moment; i > 0; i -= i & -i) count += sums_[i];
    return static_cast<size_t>(count);
  }

 private:
  std::vector<int32_t> sums_;
};

}  // namespace

LruCurve::LruCurve(const BlockTrace& trace)
    : block_size_(trace.block_size), hits_(trace.block_count + size_t{1}) {
  LastUses last_uses(trace.uses.size());
  std::vector<size_t> moment_of(trace.block_count);  // From 1; 0 for a block not yet used.
  size_t now = 0;
  for (const BlockTrace::Prompt& row : trace.rows) {
    const auto blocks = trace.blocks_of(row);
    const size_t known = last_uses.count_up_to(now);
    for (uint32_t i = 0, left = row.ideal; left > 0; ++i) {
      const uint32_t tokens = std::min(left, block_size_);
      hits_[known - last_uses.count_up_to(moment_of[blocks[i]]) + 1] += tokens;
      left -= tokens;
    }
    for (size_t i = blocks.size(); i-- > 0;) {
      size_t& moment = moment_of[blocks[i]];
      if (moment > 0) last_uses.add(moment, -1);
      last_uses.add(moment = ++now, 1);
    }
  }
  std::partial_sum(hits_.begin(), hits_.end(), hits_.begin());
}

uint64_t LruCurve::hit_tokens(uint64_t capacity_tokens) const {
  return hits_[std::min<uint64_t>(capacity_tokens / block_size_, hits_.size() - 1)];
}

uint64_t LruCurve::capacity_for(double share_of_ideal) const {
  const auto wanted =
      static_cast<uint64_t>(std::ceil(share_of_ideal * static_cast<double>(hits_.back())));
  return static_cast<uint64_t>(std::ranges::lower_bound(hits_, wanted) - hits_.begin()) *
         block_size_;
}

std::vector<CurvePoint> LruCurve::at(const std::vector<uint64_t>& capacities) const {
  std::vector<CurvePoint> points;
  points.reserve(capacities.size());
  for (const uint64_t capacity : capacities) points.push_back({capacity, hit_tokens(capacity)});
  return points;
}

std::vector<uint64_t> round_capacities(const BlockTrace& blocks) {
  const uint64_t all = uint64_t{blocks.block_count} * blocks.block_size;
  std::vector<uint64_t> capacities;
  for (uint64_t decade = 1;; decade *= 10) {
    for (const uint64_t step : {10U, 15U, 20U, 30U, 50U, 70U}) {
      if (step * decade < blocks.block_size) continue;
      if (capacities.emplace_back(step * decade) >= all) return capacities;
    }
  }
}

}  // namespace replay
