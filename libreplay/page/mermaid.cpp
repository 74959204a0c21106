#include "page/mermaid.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "base/text.hpp"

namespace replay {
namespace {

/// Mermaid has no escapes in a quoted label, and a label may hold the name of a kind.
std::string plain_label(std::string text) {
  std::ranges::replace_if(text, [](char c) { return contains("\"`<>&;#{}[]\\", {&c, 1}); }, ' ');
  return text;
}

/// Mermaid draws no legend, so the colours are those that an emoji can stand for.
constexpr auto mermaid_colours =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"#3b82f6", "🟦"},
                                                                  {"#f59e0b", "🟧"},
                                                                  {"#22a55e", "🟩"},
                                                                  {"#a855f7", "🟪"},
                                                                  {"#ef4444", "🟥"},
                                                                  {"#a0694b", "🟫"},
                                                                  {"#eacd2b", "🟨"}});

/// Mermaid cannot break a line. So unknown ends are cut off, and a gap is bridged straight.
Line without_gaps(Line line) {
  std::vector<Point>& points = line.points;
  const auto is_known = [](const Point& point) { return point.y.has_value(); };
  points.erase(points.begin(), std::ranges::find_if(points, is_known));
  while (!points.back().y) points.pop_back();
  for (auto point = points.begin(); point != points.end(); ++point) {
    if (point->y) continue;
    const auto next = std::find_if(point, points.end(), is_known);
    point->y = std::lerp(std::prev(point)->y.value_or(0), next->y.value_or(0),
                         1 / static_cast<double>(next - point + 1));
  }
  return line;
}

/// Mermaid's numbers have no exponent.
std::string plain_number(double value) {
  std::string text = fmt::format("{:.{}f}", value, std::abs(value) >= 1000 ? 0 : 3);
  while (contains(text, ".") && (text.back() == '0' || text.back() == '.')) text.pop_back();
  return text;
}

std::string x_axis(const Chart& chart, const std::vector<Point>& points, size_t stride) {
  if (chart.axis == Axis::clock) {
    const bool in_minutes = points.back().x > 300;
    const double unit = in_minutes ? 60 : 1;
    return fmt::format(R"("{}" {} --> {})", in_minutes ? "minutes" : "seconds",
                       plain_number(points.front().x / unit), plain_number(points.back().x / unit));
  }
  std::vector<std::string> labels;
  for (size_t i = 0; i < points.size(); i += stride)
    labels.push_back('"' + chart.format_x(points[i].x) + '"');
  return fmt::format(R"("{}" [{}])", plain_label(chart.x_label), join(labels, ", "));
}

std::string block_of(const Chart& chart, const std::vector<Line>& lines) {
  constexpr size_t most_labels = 14;
  const std::vector<Point>& points = lines.front().points;
  const size_t stride =
      chart.axis == Axis::clock ? 1 : (points.size() + most_labels - 1) / most_labels;
  std::vector<std::string> legend;
  std::vector<std::string> palette;
  std::string plots;
  for (const Line& line : lines) {
    const auto& [colour, square] = mermaid_colours.at(line.colour % mermaid_colours.size());
    legend.push_back(fmt::format("{} {}", square, escape_markdown(line.name)));
    palette.emplace_back(colour);
    std::vector<std::string> values;
    for (size_t i = 0; i < points.size(); i += stride)
      values.push_back(plain_number(line.points[i].y.value_or(0)));
    plots += fmt::format("  line [{}]\n", join(values, ", "));
  }
  double top = chart.highest();
  for (const Mark& mark : chart.y_marks) {
    if (!mark.is_limit || mark.at > 20 * chart.highest()) continue;
    top = std::max(top, mark.at);
    legend.push_back("⬜ " + escape_markdown(mark.label));
    palette.emplace_back("#9ca3af");
    const std::vector level((points.size() + stride - 1) / stride, plain_number(mark.at));
    plots += fmt::format("  line [{}]\n", join(level, ", "));
  }
  return fmt::format(R"({}

```mermaid
%%{{init: {{"xyChart": {{"width": 900, "height": 360}}, "themeVariables": {{"xyChart": {{"plotColorPalette": "{}"}}}}}}}}%%
xychart-beta
  title "{}"
  x-axis {}
  y-axis "{}" 0 --> {}
{}```

)",
                     join(legend, " "), join(palette, ", "), plain_label(chart.title),
                     x_axis(chart, points, stride), chart.unit,
                     plain_number(top >= 0.01 ? 1.1 * top : 1), plots);
}

}  // namespace

std::string to_mermaid(const Chart& chart) {
  // Mermaid spreads a line's values over the whole axis, so only lines with the same xs can share
  // it.
  std::vector<std::vector<Line>> groups;
  for (const Line& whole : chart.lines) {
    Line line = without_gaps(whole);
    if (line.points.size() < 2 || line.dashed) continue;
    auto group = std::ranges::find_if(groups, [&](const std::vector<Line>& lines) {
      return std::ranges::equal(lines.front().points, line.points, {}, &Point::x, &Point::x);
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(std::move(line));
  }
  std::string text;
  for (const std::vector<Line>& lines : groups) text += block_of(chart, lines);
  return text;
}

}  // namespace replay
