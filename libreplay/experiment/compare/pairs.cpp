#include "experiment/compare/pairs.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

bool were_to_send_same_rows(const RunData& a, const RunData& b) {
  const auto is_as_planned = [](const RunData& run) {
    return !run.info.load.pacing.is_closed_loop() &&
           run.selected.rows == run.info.plan.selected.rows;
  };
  const auto rows_of = [](const RunData& run) {
    const Load& load = run.info.load;
    return std::tuple(load.trace.sha256, run.selected.rows, run.selected.input_tokens,
                      run.info.plan.shard.index, load.pacing.order, load.pacing.seed);
  };
  return is_as_planned(a) && is_as_planned(b) && rows_of(a) == rows_of(b) &&
         same_shaping(a.info, b.info);
}

/// Its row or, in an agent tree, its stream and turn, and how often the run had sent that before.
using RowKey = std::tuple<uint64_t, std::string_view, uint32_t>;

std::vector<RowKey> keys_of(const RunData& run) {
  std::vector<RowKey> keys;
  keys.reserve(run.records.size());
  std::map<std::pair<std::string_view, uint32_t>, uint64_t> times_sent;
  for (const Record* record : run.records) {
    keys.push_back(record->tree ? RowKey(times_sent[{record->session, record->turn}]++,
                                         record->session, record->turn)
                                : RowKey(record->index, "", 0));
  }
  return keys;
}

}  // namespace

const Record& lost_row() {
  static const Record lost{.failure = Failure()};
  return lost;
}

std::vector<Pair> pair_rows(const RunData& a, const RunData& b) {
  const Record& lost = lost_row();
  const bool same_rows = were_to_send_same_rows(a, b);
  std::map<RowKey, const Record*> unpaired;
  for (size_t place = 0; const RowKey& key : keys_of(b)) unpaired.emplace(key, b.records[place++]);
  std::vector<Pair> pairs;
  for (size_t place = 0; const RowKey& key : keys_of(a)) {
    const Record* record = a.records[place++];
    const auto twin = unpaired.extract(key);
    if (twin || same_rows) pairs.push_back({record, twin ? twin.mapped() : &lost});
  }
  for (const auto& [index, record] : unpaired) {
    if (same_rows) pairs.push_back({&lost, record});
  }
  return pairs;
}

std::vector<std::string> signs_of_unequal_work(const std::vector<Pair>& pairs) {
  std::vector<std::string> signs;
  for (const auto& [metric, name] :
       {std::pair(Metric::input_tokens, "prompt"), {Metric::output_tokens, "output"}}) {
    double in_a = 0;
    double in_b = 0;
    for (const Pair& pair : pairs) {
      const auto first = pair.a->metrics[metric];
      const auto second = pair.b->metrics[metric];
      if (!first || !second || !pair.succeeded()) continue;
      in_a += *first;
      in_b += *second;
    }
    const double change = ratio(in_b - in_a, in_a).value_or(0);
    if (std::abs(change) <= 0.1) continue;
    signs.push_back(fmt::format(
        "the same rows have {} {} {} tokens in B than in A, so the times are for different work",
        format_percent(std::abs(change)), change < 0 ? "fewer" : "more", name));
  }

  const auto unlike = static_cast<uint64_t>(std::ranges::count_if(pairs, [](const Pair& pair) {
    const auto first = pair.a->known_length();
    const auto second = pair.b->known_length();
    return first && second && std::abs(*first - *second) > 64 + (0.05 * *first);
  }));
  if (unlike * 10 > pairs.size()) {
    signs.push_back(fmt::format("the prompts of {} differ in length, so they are not the same rows",
                                count_of(unlike, "pair")));
  }
  return signs;
}

}  // namespace replay
