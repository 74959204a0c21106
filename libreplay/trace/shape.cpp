#include "trace/shape.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include <boost/unordered/unordered_flat_map.hpp>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "trace/conversations.hpp"
#include "trace/copies.hpp"

namespace replay {
namespace {

constexpr double rounding_slack = 1e-9;

uint32_t whole_size(double tokens) {
  return static_cast<uint32_t>(std::clamp<double>(tokens, 1, limits::tokens));
}

/// At least 1. Throws an Error past the limit on tokens.
uint32_t scaled_length(const Row& row, double tokens) {
  if (tokens > limits::tokens)
    fail("scaled, the row on line {} is over the limit of 16 M tokens; use a smaller factor",
         row.line);
  return whole_size(std::round(tokens));
}

/// Messages begin at blocks, so each block stays one block and only the block size changes. Returns
/// the factor that gives it a whole size.
double scale_block_size(Trace& trace, double wanted) {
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

/// Keeps what the prompts share, and leaves rows with text of their own alone. Returns the factor
/// that it used.
double scale_prompts(Trace& trace, double factor) {
  if (!trace.messages.empty()) return scale_block_size(trace, factor);
  // A new block takes its id from the old one that holds its middle, and from all before that, so
  // a shared prefix is rounded to the nearest new block.
  const double old_size = trace.block_size * factor;
  trace.block_size = whole_size(std::floor(old_size + rounding_slack));
  const double old_blocks_in_new = trace.block_size / old_size;
  const std::vector<uint64_t> old_ids = std::exchange(trace.ids, {});
  for (Row& row : trace.rows) {
    const auto ids = trace.take_ids(row, old_ids);
    if (trace.is_literal(row)) continue;
    const bool covers_all = row.id_count * old_size + rounding_slack >= row.input_length * factor;
    row.input_length = scaled_length(row, row.input_length * factor);
    const uint32_t blocks = ((row.input_length - 1) / trace.block_size) + 1;
    const double covered = (row.id_count / old_blocks_in_new) + rounding_slack;
    row.id_count = covers_all ? blocks : static_cast<uint32_t>(std::min<double>(covered, blocks));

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
    const auto ids = trace.take_ids(row, old_ids);
    if (ids.empty()) continue;
    const auto shared = static_cast<size_t>(
        std::ranges::find_if(ids, [&](uint64_t id) { return uses[id] == 1; }) - ids.begin());
    const double wanted = static_cast<double>(shared) * multipliers.prefix;
    // AIPerf keeps a block at least, even for a row that shares none, and so lengthens that row.
    const double least = shared > 0 ? 1 : 0;
    const double prefix =
        multipliers.prefix >= 1 ? std::ceil(wanted) : std::max(std::floor(wanted), least);
    // Negative where a shared block is the row's last, and only part of one.
    const double rest = row.input_length - static_cast<double>(shared * size);
    const double length = (prefix * size) + (rest > 0 ? std::floor(rest * multipliers.rest) : rest);
    row.input_length = std::min(scaled_length(row, length), longest);

    const uint64_t root = Random(hash_numbers({row.index})).below(multipliers.roots);
    const auto stretch = static_cast<size_t>(std::max(multipliers.prefix, 1.0));
    const size_t kept = std::min(shared * stretch, static_cast<size_t>(prefix));

    row.id_count = ((row.input_length - 1) / size) + 1;
    for (size_t block = 0; block < row.id_count; ++block) {
      trace.ids.push_back(block < kept ? hash_numbers({root, ids[block / stretch], block % stretch})
                                       : hash_numbers({row.index, block}));
    }
  }
}

class Shaper {
 public:
  Shaper(Trace& trace, const Shaping& shaping, Shaped so_far)
      : trace_(trace), shaping_(shaping), shaped_(std::move(so_far)) {}

  Shaped run() {
    trace_.marks_own_text = shaping_.marks_own_text;
    for (const std::string& kind : shaping_.kinds)
      kept_kinds_.insert(trace_.kind_named(kind, "--kind"));
    scale_lengths();
    if (shaping_.max_tree_context || shaping_.max_trees) drop_trees();
    drop_rows();
    if (shaping_.multipliers != PromptMultipliers()) multiply();
    limit_outputs();
    if (trace_.has_trees() && shaping_.max_delay) close_gaps_in_trees(*shaping_.max_delay);
    limit_delays();
    move_times();
    overlay_copies(trace_, shaping_, shaped_.changes);
    leave_out_kinds();
    if (shaping_.aligns_trees) align_trees();
    if (!shaped_.changes.empty()) shaped_.digest = digest();
    return shaped_;
  }

 private:
  [[nodiscard]] uint64_t digest() const {
    uint64_t hash = shaped_.digest.value_or(0);
    for (const Row& row : trace_.rows) {
      hash = hash_numbers({hash, row.index, static_cast<uint64_t>(row.time.count()),
                           static_cast<uint64_t>(row.delay.count()), row.output_length});
      if (has_new_prompts_)
        hash = hash_numbers({hash, row.input_length, shaping_.multipliers.roots});
    }
    return json_safe(hash);
  }

  void scale_lengths() {
    if (shaping_.input_scale != 1) {
      const auto literal = static_cast<size_t>(std::ranges::count_if(
          trace_.rows, [&](const Row& row) { return trace_.is_literal(row); }));
      if (literal == trace_.rows.size())
        fail(
            "--scale-isl: the rows bring their own text; turn it into lengths with `replay "
            "convert`");
      has_new_prompts_ = true;
      shaped_.input_scale = scale_prompts(trace_, shaping_.input_scale);
      shaped_.changes.push_back(fmt::format(
          "scaled the prompts by {}{}{}", format_plain(shaped_.input_scale),
          shaped_.input_scale != shaping_.input_scale ? ", the nearest that keeps whole blocks"
                                                      : "",
          literal > 0 ? ", but for " + count_of(literal, "row") + " with text of their own" : ""));
    }
    if (shaping_.output_scale == 1) return;
    shaped_.output_scale = shaping_.output_scale;
    for (Row& row : trace_.rows) {
      if (row.output_length > 0)
        row.output_length = scaled_length(row, row.output_length * shaping_.output_scale);
    }
    shaped_.changes.push_back("scaled the outputs by " + format_plain(shaping_.output_scale));
  }

  void multiply() {
    if (trace_.has_trees())
      fail("the multipliers of prefixes and prompts are not for a Weka trace; use --scale-isl");
    const auto& [prefix, rest, roots] = shaping_.multipliers;
    has_new_prompts_ = true;
    multiply_prompts(trace_, shaping_.multipliers, shaping_.max_input.value_or(limits::tokens));
    shaped_.changes.push_back(
        fmt::format("multiplied shared prefixes by {} and the rest by {}, under {}",
                    format_plain(prefix), format_plain(rest), count_of(roots, "root")));
  }

  void drop(const std::string& why, const auto& is_dropped) {
    const size_t count = std::erase_if(trace_.rows, is_dropped);
    if (trace_.rows.empty())
      fail("no row is left: all {} are {}; widen that", format_count(count), why);
    if (count == 0) return;
    shaped_.dropped_rows += count;
    shaped_.changes.push_back(fmt::format("dropped {} {}", count_of(count, "row"), why));
    link_turns(trace_);
  }

  [[nodiscard]] uint32_t longest_output(const Row& row) const {
    const bool is_spared =
        shaping_.spares_subagents && trace_.stream_of(row).kind == StreamKind::subagent;
    return is_spared ? limits::tokens : shaping_.max_output.value_or(limits::tokens);
  }

  void drop_trees() {
    std::set<uint32_t> kept;
    for (const Row& row : trace_.rows) kept.insert(row.session);
    const auto drop_others = [&](size_t before, const std::string& which) {
      drop(fmt::format("of the {} {}", count_of(before - kept.size(), "trace"), which),
           [&](const Row& row) { return !kept.contains(row.session); });
    };
    if (const auto most = shaping_.max_tree_context) {
      const size_t before = kept.size();
      for (const Row& row : trace_.rows) {
        if (row.input_length + std::min(row.output_length, longest_output(row)) > *most)
          kept.erase(row.session);
      }
      drop_others(before, fmt::format("whose context exceeds {} tokens", format_count(*most)));
    }
    if (const size_t before = kept.size(); before > shaping_.max_trees.value_or(before)) {
      while (kept.size() > shaping_.max_trees) kept.erase(std::prev(kept.end()));
      drop_others(before, "after the first " + format_count(kept.size()));
    }
  }

  void align_trees() {
    std::map<uint32_t, Nanos> begins;
    for (Row& row : trace_.rows)
      row.time -= begins.try_emplace(row.session, row.time).first->second;
    reorder_and_link(trace_);
  }

  void drop_outside_offsets() {
    // A turn with no timestamp goes with the one before it.
    std::vector<bool> is_outside(trace_.sessions.size());
    drop("outside the start and end offsets", [&](const Row& row) {
      const double time = to_ms(row.time) + (shaping_.raw_offsets ? trace_.origin_ms : 0);
      if (row.timed || row.turn == 0) {
        is_outside[row.session] =
            time < shaping_.from_ms.value_or(time) || time > shaping_.to_ms.value_or(time);
      }
      return static_cast<bool>(is_outside[row.session]);
    });
  }

  void drop_rows() {
    if (shaping_.from_ms || shaping_.to_ms) drop_outside_offsets();
    if (!kept_kinds_.empty()) {
      drop("of kinds other than " + join(shaping_.kinds, ", "),
           [&](const Row& row) { return !kept_kinds_.contains(row.kind); });
    }
    if (const auto most = shaping_.max_input) {
      drop(fmt::format("with over {} input tokens", format_count(*most)),
           [&](const Row& row) { return !trace_.is_literal(row) && row.input_length > *most; });
    }
    if (const auto most = shaping_.max_rows) {
      uint64_t seen = 0;
      if (shaping_.by_conversation) std::ranges::stable_sort(trace_.rows, {}, &Row::conversation);
      drop("after the first " + format_count(*most),
           [&](const Row& /*row*/) { return ++seen > *most; });
      reorder_and_link(trace_);
    }
  }

  void limit_outputs() {
    uint64_t given = 0;
    uint64_t cut = 0;
    uint64_t exempt = 0;
    for (Row& row : trace_.rows) {
      if (row.output_length == 0 && shaping_.default_output &&
          trace_.contents[row.content].mode != Content::Mode::payload) {
        const Normal output{static_cast<double>(*shaping_.default_output),
                            shaping_.output_deviation};
        row.output_length = Random(hash_numbers({row.index})).count(output, shaping_.rounding);
        ++given;
      }
      if ((shaping_.max_output && row.output_length == 0) ||
          (shaping_.max_input && trace_.is_literal(row)))
        ++exempt;
      if (row.output_length <= longest_output(row)) continue;
      row.output_length = longest_output(row);
      ++cut;
    }
    if (exempt > 0)
      shaped_.changes.push_back(fmt::format(
          "left {} beyond the length limits' reach, with text of their own or no output_length",
          count_of(exempt, "row")));
    if (given > 0)
      shaped_.changes.push_back(
          fmt::format("gave {} an output of {}{}", count_of(given, "row"),
                      shaping_.output_deviation > 0 ? "about " : "",
                      count_of(shaping_.default_output.value_or(0), "token")));
    if (cut > 0)
      shaped_.changes.push_back(fmt::format("cut the output of {} to {}", count_of(cut, "row"),
                                            count_of(shaping_.max_output.value_or(0), "token")));
  }

  void close_gaps_in_trees(Nanos longest) {
    std::map<uint32_t, std::pair<Nanos, Nanos>> trees;  // The last time, and what was taken out.
    uint64_t gaps = 0;
    for (Row& row : trace_.rows) {
      auto& [last, removed] = trees.try_emplace(row.session, row.time, 0ns).first->second;
      const Nanos excess = row.time - std::exchange(last, row.time) - longest;
      if (excess > 0ns) ++gaps;
      removed += std::max(excess, 0ns);
      row.time -= removed;
    }
    if (gaps == 0) return;
    reorder_and_link(trace_);
    shaped_.changes.push_back(fmt::format("cut {} within a trace to {}", count_of(gaps, "idle gap"),
                                          format_duration(longest)));
  }

  void limit_delays() {
    uint64_t cut = 0;
    const Nanos longest = shaping_.ignores_tree_delays && trace_.has_trees()
                              ? 0ns
                              : std::min(shaping_.max_delay.value_or(longest_time),
                                         shaping_.max_turn_delay.value_or(longest_time));
    for (Row& row : trace_.rows) {
      if (row.delay <= longest) continue;
      row.delay = longest;
      ++cut;
    }
    if (cut > 0)
      shaped_.changes.push_back(
          fmt::format("cut {} to {}", count_of(cut, "delay"), format_duration(longest)));
  }

  void move_times() {
    const Nanos longest_gap = shaping_.max_gap.value_or(longest_time);
    Nanos before = trace_.rows.front().time;
    Nanos removed = before;
    if (shaping_.keep_lead) {
      const double lead = to_ms(before) + trace_.origin_ms - shaping_.from_ms.value_or(0);
      if (lead > to_ms(24h))
        fail("the first row is due in {} hours; let the offset be automatic",
             format_number(lead / to_ms(1h)));
      removed -= from_ms(std::max(lead, 0.0));
    }
    uint64_t gaps = 0;
    for (Row& row : trace_.rows) {
      const Nanos excess = row.time - std::exchange(before, row.time) - longest_gap;
      if (excess > 0ns || row.delay > longest_gap) ++gaps;
      removed += std::max(excess, 0ns);
      row.time -= removed;
      row.delay = scaled(std::min(row.delay, longest_gap), shaping_.delay_factor);
    }
    if (gaps > 0)
      shaped_.changes.push_back(
          fmt::format("cut {} to {}", count_of(gaps, "idle gap"), format_duration(longest_gap)));
    if (trace_.sessions.size() > 1) reorder_and_link(trace_);
  }

  /// Last of all, so that the other kinds are sent just as they would be beside these.
  void leave_out_kinds() {
    for (const auto& [kind, copies] : shaping_.kind_copies) {
      if (copies > 0) continue;
      drop("of the kind " + kind,
           [number = trace_.find_kind(kind)](const Row& row) { return row.kind == number; });
    }
  }

  Trace& trace_;
  const Shaping& shaping_;

  Shaped shaped_;
  std::set<uint32_t> kept_kinds_;
  bool has_new_prompts_ = false;
};

}  // namespace

Shaped shape(Trace& trace, const Shaping& shaping, Shaped so_far) {
  return Shaper(trace, shaping, std::move(so_far)).run();
}

}  // namespace replay
