#include "page/page.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "base/units.hpp"

namespace replay {

void Chart::add(Line line) {
  for (Point& point : line.points) {
    if (point.y && !std::isfinite(*point.y)) point.y.reset();
  }
  if (std::ranges::any_of(line.points, [](const Point& point) { return point.y.has_value(); })) {
    lines.push_back(std::move(line));
  }
}

std::string Chart::format_x(double x) const {
  if (axis == Axis::clock) return format_clock(from_ms(x * 1000));
  return axis == Axis::tokens ? format_tokens(static_cast<uint64_t>(std::llround(x)))
                              : format_plain(x);
}

double Chart::highest() const {
  double top = 0;
  for (const Line& line : lines) {
    for (const Point& point : line.points) top = std::max(top, point.y.value_or(0));
  }
  return top;
}

void Section::add(Grid grid) {
  if (!grid.rows.empty()) parts.emplace_back(std::move(grid));
}

void Section::add(Charts charts) {
  std::erase_if(charts, [](const Chart& chart) { return chart.lines.empty(); });
  if (!charts.empty()) parts.emplace_back(std::move(charts));
}

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

std::string format_known(std::optional<double> value) {
  return value ? format_number(*value) : "n/a";
}

std::optional<double> in_percent(std::optional<double> share) {
  return share ? std::optional(*share * 100) : std::nullopt;
}

std::string painted(const Cell& cell, Palette palette) {
  switch (cell.tone) {
    case Tone::good: return palette.paint(cell.text, Colour::green);
    case Tone::bad: return palette.paint(cell.text, Colour::red);
    case Tone::warning: return palette.paint(cell.text, Colour::yellow);
    default: return cell.text;
  }
}

Table painted(const std::vector<GridRow>& rows, Palette palette) {
  Table table;
  for (const GridRow& row : rows) {
    auto& cells = table.emplace_back();
    for (const Cell& cell : row) cells.push_back(painted(cell, palette));
  }
  return table;
}

}  // namespace replay
