#include "compat/setting_reader.hpp"

#include "base/limits.hpp"

namespace replay {

std::string as_choice(std::string_view text) {
  std::string choice = lower_case(text);
  std::ranges::replace(choice, '-', '_');
  return choice;
}

bool as_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  fail("{} is neither true nor false", in_quotes(text));
}

Nanos as_seconds(std::string_view text) {
  return lower_case(text) == "inf" ? longest_time : parse_duration(text);
}

uint32_t as_tokens(std::string_view text) {
  return static_cast<uint32_t>(parse_count(text, 1, limits::tokens));
}
double as_amount(std::string_view text) {
  const auto number = to_number(text);
  if (!number || *number < 0 || *number > limits::tokens)
    fail("{} is not a number from 0 to {}", in_quotes(text), format_count(limits::tokens));
  return *number;
}

bool is_list_of_numbers(std::string_view text) {
  return contains(text, ",") && text.find_first_not_of("0123456789., ") == std::string_view::npos;
}

uint32_t as_number_of(std::string_view text) {
  return static_cast<uint32_t>(parse_count(text, 1, limits::rows));
}

}  // namespace replay
