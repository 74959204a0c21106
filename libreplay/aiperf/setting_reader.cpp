#include "aiperf/setting_reader.hpp"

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

}  // namespace replay
