#include "report/mix.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

constexpr double notable_share = 0.1;
constexpr double notable_ms = 10;

/// By Obstacle.
constexpr auto obstacle_words = std::to_array<std::string_view>(
    {"behind the prompts of", "on the replies of", "waiting for room in the batch behind"});

std::string describe_pair(const Interference& pair) {
  std::vector<std::string> parts;
  const auto add = [&](const char* time, double ms, double share, Obstacle obstacle) {
    if (share < notable_share || ms < notable_ms) return;
    parts.push_back(fmt::format("{:.0f}% of its {} {} {}", 100 * share, time,
                                obstacle_words.at(static_cast<size_t>(obstacle)), pair.by));
  };
  add("TTFT", pair.ttft_ms, pair.ttft_share, pair.in_ttft);
  add("decode time", pair.decode_ms.value_or(0), pair.decode_share, pair.in_decode);
  if (parts.size() == 2 && pair.in_ttft == pair.in_decode)
    parts.back() = fmt::format("{:.0f}% of its decode time too", 100 * pair.decode_share);
  return parts.empty() ? "" : fmt::format("{} spends {}.", pair.kind, join(parts, ", and "));
}

Cell loss_cell(std::optional<double> ms, double share) {
  if (!ms) return "n/a";
  Tone tone = share >= notable_share ? Tone::warning : Tone::plain;
  if (share >= 0.5) tone = Tone::bad;
  return {fmt::format("{} ({:.0f}%)", format_number(*ms), 100 * share), tone};
}

}  // namespace

std::string describe_interference(const std::vector<Interference>& pairs) {
  constexpr size_t most_named = 2;
  std::vector<std::string> sentences;
  std::set<std::string> named;
  for (const Interference& pair : pairs) {
    const std::string sentence = describe_pair(pair);
    if (!sentence.empty() && named.size() < most_named && named.insert(pair.kind).second)
      sentences.push_back(sentence);
  }
  return join(sentences, " ");
}

Grid interference_grid(const std::vector<Interference>& pairs, std::string_view how_found) {
  constexpr size_t most_columns = 6;
  Grid grid{
      fmt::format("Who slows whom: the ms that a request loses, and their share ({})", how_found),
      {"Kind", "Of its"},
      {},
      2};
  std::set<std::string> victims;
  std::vector<std::string> culprits;
  for (const Interference& pair : pairs) {
    const bool is_known = std::ranges::count(culprits, pair.by) > 0;
    if (!is_known && culprits.size() == most_columns) continue;
    if (!is_known) culprits.push_back(pair.by);
    victims.insert(pair.kind);
  }
  for (const std::string& by : culprits) grid.heading.push_back("To " + by);
  for (const std::string& kind : victims) {
    GridRow ttft{kind, "TTFT"};
    GridRow decode{"", "decode time"};
    for (const std::string& by : culprits) {
      const auto pair = std::ranges::find_if(
          pairs, [&](const Interference& one) { return one.kind == kind && one.by == by; });
      const Cell none("-", Tone::faint);
      ttft.push_back(pair != pairs.end() ? loss_cell(pair->ttft_ms, pair->ttft_share) : none);
      decode.push_back(pair != pairs.end() ? loss_cell(pair->decode_ms, pair->decode_share) : none);
    }
    grid.rows.insert(grid.rows.end(), {ttft, decode});
  }
  grid.rows = first_rows(std::move(grid.rows));
  return grid;
}

std::string describe_service_order(const Summary& summary) {
  const auto& order = summary.service_order;
  if (!order || order->shows_no_effect()) return "";
  if (!order->is_telling()) {
    return "Priority decides only among queued requests, and too few queued for the run to show "
           "whether the server heeds it.";
  }
  return fmt::format(
      "Priority: of {} that came while a less urgent one was queued, {} went ahead of it.",
      count_of(order->chances, "request"), format_count(order->passed));
}

std::string describe_treatment(const KindTreatment& treatment) {
  std::vector<std::string> parts;
  parts.reserve(treatment.settings.size());
  for (const auto& [name, value] : treatment.settings)
    parts.push_back(fmt::format("{} {}", name, value));
  return join(parts, "; ");
}

}  // namespace replay
