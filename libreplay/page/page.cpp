#include "page/page.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include "base/text.hpp"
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

void Section::add(PartContent content, std::optional<Shown> where) {
  if (auto* charts = std::get_if<Charts>(&content))
    std::erase_if(*charts, [](const Chart& chart) { return chart.lines.empty(); });
  const auto is_empty = [](const auto& part) {
    if constexpr (requires { part.rows; }) {
      return part.rows.empty();
    } else if constexpr (requires { part.items; }) {
      return part.items.empty();
    } else if constexpr (requires { part.word; }) {
      return part.word.empty();
    } else if constexpr (requires { part.text; }) {
      return part.text.empty();
    } else {
      return part.empty();
    }
  };
  if (!std::visit(is_empty, content)) parts.emplace_back(std::move(content), where);
}

std::vector<const PartContent*> Section::contents(Shown medium) const {
  std::vector<const PartContent*> found;
  for (const Part& part : parts) {
    const Shown where = part.shown.value_or(shown);
    if (where == medium || where == Shown::everywhere) found.push_back(&part.content);
  }
  return found;
}

std::vector<GridRow> first_rows(std::vector<GridRow> rows, size_t most) {
  if (rows.size() <= most) return rows;
  GridRow rest(rows.front().size(), "");
  rest.front() = {fmt::format("and {} more", format_count(rows.size() - most)), Tone::faint};
  rows.resize(most);
  rows.push_back(rest);
  return rows;
}

std::vector<size_t> columns_with(const Grid& grid, const std::function<bool(const Cell&)>& holds) {
  std::set<size_t> columns;
  for (const GridRow& row : grid.rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (holds(row[i])) columns.insert(i);
    }
  }
  return {columns.begin(), columns.end()};
}

std::vector<std::string_view> split_at_code(std::string_view text) {
  // Foreign text may have backticks too, so code has no character that any renderer must escape.
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains(" ,-./:=_", {&c, 1});
  };
  std::vector<std::string_view> pieces;
  for (size_t open = text.find('`'); open != std::string_view::npos;) {
    const size_t close = text.find('`', open + 1);
    if (close == std::string_view::npos) break;
    const std::string_view code = text.substr(open + 1, close - open - 1);
    if (code.empty() || trim(code) != code || !std::ranges::all_of(code, is_plain)) {
      open = close;
      continue;
    }
    pieces.insert(pieces.end(), {text.substr(0, open), code});
    text.remove_prefix(close + 1);
    open = text.find('`');
  }
  pieces.push_back(text);
  return pieces;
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

}  // namespace replay
