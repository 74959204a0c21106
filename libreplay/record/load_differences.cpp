#include "record/load_differences.hpp"

#include <map>
#include <span>
#include <tuple>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

/// Takes the list of options, and writes each value as text.
struct OptionTexts {
  std::vector<std::pair<std::string_view, std::string>> all;  // Labels and values.

  void operator()(Option option, const auto& value) {
    all.emplace_back(option.label, text_of(value));
  }
  void or_default(Option option, const auto& value) { (*this)(option, value); }
  void choice(Option option, auto value, std::span<const std::string_view> names) {
    (*this)(option, names[static_cast<size_t>(value)]);
  }
  void choice_or_default(Option option, auto value, std::span<const std::string_view> names) {
    choice(option, value, names);
  }
  void flag(std::string_view /*name*/, auto /*value*/, auto /*when_true*/) {}
  void optional_group(std::string_view /*name*/, const auto& value, const auto& list_fields) {
    if (value) list_fields(*this, *value);
  }
  void list(Option option, const auto& items, const auto& /*list_fields*/) {
    (*this)(option, items);
  }

 private:
  static std::string text_of(const auto& value) { return fmt::format("{}", value); }
  static std::string text_of(bool on) { return on ? "on" : "off"; }
  static std::string text_of(double value) { return format_plain(value, 12); }
  static std::string text_of(Nanos time) { return text_of(to_seconds(time)) + " s"; }
  static std::string text_of(const ExtraField& field) { return field.name + '=' + field.json; }
  template <typename T>
  static std::string text_of(const std::optional<T>& value) {
    return value ? text_of(*value) : "none";
  }
  template <typename T>
  static std::string text_of(const std::vector<T>& items) {
    std::vector<std::string> texts;
    texts.reserve(items.size());
    for (const T& item : items) texts.push_back(text_of(item));
    return texts.empty() ? "none" : join(texts, ", ");
  }
};

/// Options that had no effect on the run are given their defaults.
OptionTexts texts_of(Load load) {
  Pacing& pacing = load.pacing;
  if (pacing.is_closed_loop() || !pacing.concurrency || !load.appends_history)
    pacing.cap_unit = CapUnit::requests;
  if (pacing.prefixes != Prefixes::per_conversation) load.body.shares_system_prompt = false;
  if (!load.warmup.is_wanted()) load.warmup = {};
  load.appends_history = load.appends_history == true;
  OptionTexts texts;
  texts({"", "the trace"}, fmt::format("sha256 {:.12}", load.trace.sha256));
  texts({"", "the block size"}, load.block_size);
  list_load_options(texts, load);
  return texts;
}

std::string describe_shaping(const Shaped& shaped) {
  return shaped.changes.empty() ? "none" : join(shaped.changes, ", ");
}

}  // namespace

std::vector<Difference> load_differences(const RunInfo& first, const RunInfo& second) {
  std::vector<Difference> differences;
  const OptionTexts ours = texts_of(first.load);
  const OptionTexts theirs = texts_of(second.load);
  const std::map<std::string_view, std::string> by_label(theirs.all.begin(), theirs.all.end());
  for (const auto& [label, value] : ours.all) {
    const auto other = by_label.find(label);
    if (other != by_label.end() && value != other->second)
      differences.push_back({label, printable(value, 200), printable(other->second, 200)});
  }
  if (!same_shaping(first, second)) {
    differences.push_back(
        {"the shaping", describe_shaping(first.load.shaped), describe_shaping(second.load.shaped)});
  }
  return differences;
}

bool same_shaping(const RunInfo& first, const RunInfo& second) {
  const Shaped& ours = first.load.shaped;
  const Shaped& theirs = second.load.shaped;
  if (ours.changes.empty() || theirs.changes.empty())
    return ours.changes.size() == theirs.changes.size();
  if (ours.digest && theirs.digest) return ours.digest == theirs.digest;
  // Format 1 has no digest, so the totals must do.
  const auto totals = [](const RunInfo& info) {
    const Selection& whole = info.plan.whole;
    return std::tuple(info.load.shaped.dropped_rows, whole.rows, whole.input_tokens,
                      whole.output_tokens, whole.last_due);
  };
  return totals(first) == totals(second);
}

}  // namespace replay
