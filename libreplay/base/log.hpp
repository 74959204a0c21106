#pragma once

#include <string_view>

/// Messages to people, on standard error. Results go to standard output, measurements to files.
namespace replay::log {

void info(std::string_view message);
void notice(std::string_view message);
void warning(std::string_view message);
void error(std::string_view message);

}  // namespace replay::log
