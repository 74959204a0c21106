#include "results/verdict/losses.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace replay {
namespace {

std::optional<double> lost_share(uint64_t lost, uint64_t whole) {
  return ratio(static_cast<double>(lost), static_cast<double>(whole));
}

}  // namespace

double Losses::share_of(const Selection& selected) const {
  return std::max({lost_share(rows, selected.rows).value_or(0),
                   lost_share(input_tokens, selected.input_tokens).value_or(0),
                   lost_share(output_tokens, selected.output_tokens.value_or(0)).value_or(0)});
}

std::string Losses::describe(const Selection& selected) const {
  std::string text = format_share(lost_share(rows, selected.rows)) + " of the rows";
  const auto input = lost_share(input_tokens, selected.input_tokens);
  const auto output = lost_share(output_tokens, selected.output_tokens.value_or(0));
  if (input)
    text += fmt::format("{} {} of the prompt tokens", output ? "," : " and", format_share(input));
  if (output) text += fmt::format(" and {} of the output tokens", format_share(output));
  return text;
}

}  // namespace replay
