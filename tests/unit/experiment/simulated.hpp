#pragma once

#include <string>
#include <string_view>

#include "experiment/compare/comparison.hpp"
#include "results/result.hpp"
#include "spec/run_spec.hpp"

namespace replay::test {

/// A model whose every step takes `floor_ms`, plus `token_us` for each token that it computes.
struct FlatModel {
  double floor_ms = 10;
  double token_us = 0.001;
};

/// What `replay simulate` makes of these flags, which are split at their spaces, with that model.
RunSpec simulation_of(std::string_view flags, FlatModel model = {});

Result simulated(std::string_view flags, FlatModel model = {});

struct MeasuredRow {
  std::string kind;
  double ttft = 0;
};

/// A sound run that sent one of these rows each second.
RunData run_of_rows(const std::vector<MeasuredRow>& rows);

/// With the gates of `--fail-on`.
inline Comparison compared(const Result& a, const Result& b,
                           const std::vector<std::string>& fail_on = {}) {
  std::vector<Gate> gates;
  gates.reserve(fail_on.size());
  for (const std::string& text : fail_on) gates.push_back(parse_gate(text));
  return compare_sides({{&a}, {&b}}, gates);
}

}  // namespace replay::test
