#pragma once

#include <string>

#include "base/json_writer.hpp"
#include "base/terminal.hpp"
#include "experiment/compare/comparison.hpp"
#include "page/page.hpp"

namespace replay {

/// A setting as each run shows it, if it does.
struct SettingPair {
  std::string key;
  std::string label;
  std::optional<std::string> a, b;
  bool is_main = false;

  /// For `a` or `b`.
  [[nodiscard]] std::string in_words(const std::optional<std::string>& value) const;
  [[nodiscard]] bool differs() const { return a && b && a != b; }
};

/// The engine, the model and the GPUs, and then the engine's settings with the main ones first.
std::vector<SettingPair> pair_settings(const Result& a, const Result& b);

// `results` are the two runs, A and B.

/// Writes fields into an open object.
void write_comparison(JsonWriter& json, const Results& results, const Comparison& comparison);
/// The changes, and then the two runs' report.
Page comparison_page(const Results& results, const Comparison& comparison);

}  // namespace replay
