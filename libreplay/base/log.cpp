#include "base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include "base/terminal.hpp"

namespace replay::log {
namespace {

spdlog::logger& logger() {
  static spdlog::logger instance = [] {
    spdlog::logger plain("replay", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    plain.set_pattern("%v");
    return plain;
  }();
  return instance;
}

std::string label(std::string_view text, Colour colour) {
  return Palette::of(STDERR_FILENO).paint(text, colour);
}

}  // namespace

void info(std::string_view message) { logger().info("{}", message); }

void notice(std::string_view message) {
  logger().info("{} {}", label("notice:", Colour::bold), message);
}

void warning(std::string_view message) {
  logger().warn("{} {}", label("warning:", Colour::yellow), message);
}

void error(std::string_view message) {
  logger().error("{} {}", label("error:", Colour::red), message);
}

}  // namespace replay::log
