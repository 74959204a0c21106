#include "base/terminal.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/system.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Characters, leaving out colour codes.
size_t visible_width(std::string_view text) {
  size_t width = 0;
  bool in_code = false;
  for (const char c : text) {
    if (c == '\x1B') in_code = true;
    if (!in_code && (static_cast<unsigned char>(c) & 0xC0U) != 0x80) ++width;
    if (c == 'm') in_code = false;
  }
  return width;
}

}  // namespace

bool is_terminal(int descriptor) {
  return isatty(descriptor) == 1 && environment("TERM") != "dumb";
}

size_t terminal_width(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

Palette Palette::of(int descriptor) {
  return {is_terminal(descriptor) && !environment("NO_COLOR")};
}

std::string Palette::paint(std::string_view text, Colour colour) const {
  constexpr std::array codes{"1", "2", "1;31", "1;32", "1;33"};
  if (!enabled) return std::string(text);
  return fmt::format("\x1B[{}m{}\x1B[0m", codes.at(static_cast<size_t>(colour)), text);
}

std::string format_table(const Table& rows, size_t text_columns) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], visible_width(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - visible_width(row[i]), ' ');
      line += "  ";
      line += i < text_columns ? row[i] + padding : padding + row[i];
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string wrapped(std::string_view text) {
  std::string lines;
  std::string line = " ";
  for (const std::string_view word : split(text, ' ')) {
    if (line.size() > 1 && line.size() + word.size() >= 100)
      lines += std::exchange(line, " ") + '\n';
    line.append(" ").append(word);
  }
  return lines + line + '\n';
}

std::string bar(double share, size_t width) {
  std::string text(static_cast<size_t>(std::lround(share * static_cast<double>(width))), '#');
  text.resize(width, ' ');
  return text;
}

}  // namespace replay
