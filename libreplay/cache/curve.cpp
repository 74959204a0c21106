#include "cache/curve.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace replay {
namespace {

/// For each prompt, the blocks that no later one has used, as a Fenwick tree.
class LastUses {
 public:
  explicit LastUses(size_t prompts) : sums_(prompts + 1) {}

  void add(size_t prompt, int64_t blocks) {
    total_ += blocks;
    for (size_t i = prompt + 1; i < sums_.size(); i += i & -i) sums_[i] += blocks;
  }

  [[nodiscard]] size_t blocks_after(size_t prompt) const {
    int64_t count = total_;
    for (size_t i = prompt + 1; i > 0; i -= i & -i) count -= sums_[i];
    return static_cast<size_t>(count);
  }

 private:
  std::vector<int64_t> sums_;
  int64_t total_ = 0;
};

}  // namespace

// A prompt's blocks are used last to first. So a stretch of them that one earlier prompt used last
// has consecutive stack distances, and costs one step however long it is.
LruCurve::LruCurve(const BlockTrace& trace, size_t first_counted)
    : block_size_(trace.block_size), hits_(trace.block_count() + size_t{2}) {
  const auto add_hits = [&](size_t distance, size_t count, uint64_t tokens_each) {
    hits_[distance] += tokens_each;
    hits_[distance + count] -= tokens_each;
  };
  LastUses last_uses(trace.rows.size());
  std::vector<uint32_t> last_user;  // By block, for those that have been used.
  last_user.reserve(trace.block_count());
  for (uint32_t number = 0; number < trace.rows.size(); ++number) {
    const std::vector<Block> blocks = trace.blocks_of(trace.rows[number]);
    uint32_t left = number < first_counted ? 0 : trace.rows[number].ideal;
    size_t from = 0;
    while (from < blocks.size() && blocks[from] < last_user.size()) {
      const uint32_t user = last_user[blocks[from]];
      size_t to = from;
      for (; to < blocks.size() && blocks[to] < last_user.size() && last_user[blocks[to]] == user;
           ++to)
        last_user[blocks[to]] = number;
      // The stretches before this one were used later, and have been taken out of the count.
      const size_t distance = last_uses.blocks_after(user) + from + 1;
      const auto whole = static_cast<uint32_t>(std::min<size_t>(to - from, left / block_size_));
      add_hits(distance, whole, block_size_);
      left -= whole * block_size_;
      if (whole < to - from) add_hits(distance + whole, 1, std::exchange(left, 0));
      last_uses.add(user, -static_cast<int64_t>(to - from));
      from = to;
    }
    last_user.resize(last_user.size() + blocks.size() - from, number);
    last_uses.add(number, std::ssize(blocks));
  }
  std::partial_sum(hits_.begin(), hits_.end(), hits_.begin());  // Now by distance.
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
  const uint64_t all = uint64_t{blocks.block_count()} * blocks.block_size;
  std::vector<uint64_t> capacities;
  for (uint64_t decade = 1;; decade *= 10) {
    for (const uint64_t step : {10U, 15U, 20U, 30U, 50U, 70U}) {
      if (step * decade < blocks.block_size) continue;
      if (capacities.emplace_back(step * decade) >= all) return capacities;
    }
  }
}

}  // namespace replay
