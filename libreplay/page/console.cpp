// A page as text for a terminal. Every string passes through `printable`, so none can send it
// codes.

#include <algorithm>

#include <fmt/format.h>

#include "base/text.hpp"
#include "page/page.hpp"

namespace replay {
namespace {

std::string in_tone(std::string_view text, Tone tone, Palette palette) {
  switch (tone) {
    case Tone::good: return palette.paint(text, Colour::green);
    case Tone::bad: return palette.paint(text, Colour::red);
    case Tone::warning: return palette.paint(text, Colour::yellow);
    default: return std::string(text);
  }
}

/// Keeps the lines of `text` and their indents.
std::string printable_lines(std::string_view text) {
  std::string lines;
  for (const std::string_view line : split(text, '\n')) {
    lines += fmt::format("{}{}\n", line.substr(0, line.find_first_not_of(' ')), printable(line));
  }
  return lines;
}

/// The text of each kind of part.
struct ConsoleText {
  Palette palette;

  [[nodiscard]] std::string title(std::string_view text) const {
    return text.empty() ? "" : palette.paint(printable(text), Colour::bold) + '\n';
  }

  std::string operator()(const Banner& banner) const {
    return in_tone(printable(banner.word), banner.tone, palette) + "  " +
           printable_lines(banner.text);
  }

  std::string operator()(const Prose& prose) const { return wrapped(printable(prose.text)); }

  std::string operator()(const Note& note) const {
    return in_tone(printable(note.text), note.tone, palette) + '\n';
  }

  std::string operator()(const Warning& warning) const {
    return fmt::format("  {} {}\n", palette.paint("warning:", Colour::yellow),
                       printable(warning.text));
  }

  std::string operator()(const Bullets& bullets) const {
    std::string text = printable(bullets.caption) + ":\n";
    for (const std::string& item : bullets.items) text += "  - " + printable(item) + '\n';
    return text;
  }

  std::string operator()(const Code& code) const { return printable_lines(code.text); }

  std::string operator()(const Grid& grid) const {
    const std::vector<size_t> columns =
        columns_with(grid, [](const Cell& cell) { return !cell.text.empty() || cell.bar; });
    // One long name must not push the columns after it off the screen.
    const auto fitted = [&](std::string_view text, size_t column) {
      return column == columns.back() ? printable(text) : printable(text, 60);
    };
    Table table;
    if (!grid.heading.empty()) {
      auto& line = table.emplace_back();
      for (const size_t i : columns) {
        const bool has_heading = i < grid.heading.size() && !grid.heading[i].empty();
        line.push_back(has_heading ? palette.paint(fitted(grid.heading[i], i), Colour::bold) : "");
      }
    }
    for (const GridRow& row : grid.rows) {
      auto& line = table.emplace_back();
      for (const size_t i : columns) {
        if (i >= row.size()) break;
        const Cell& cell = row[i];
        line.push_back(cell.bar ? bar(*cell.bar, 30)
                                : in_tone(fitted(cell.text, i), cell.tone, palette));
      }
    }
    const auto text_columns =
        std::ranges::lower_bound(columns, grid.text_columns) - columns.begin();
    return title(grid.caption) + format_table(table, static_cast<size_t>(text_columns));
  }

  std::string operator()(const Tiles& /*tiles*/) const { return ""; }
  std::string operator()(const Charts& /*charts*/) const { return ""; }
  std::string operator()(const Timeline& /*timeline*/) const { return ""; }
};

template <typename... Kinds>
bool is_part_of_kind(const PartContent& part) {
  return (std::holds_alternative<Kinds>(part) || ...);
}

/// Whether two parts stand together, with no empty line between them.
bool stand_together(const PartContent& first, const PartContent& second) {
  if (is_part_of_kind<Prose, Warning>(first)) return first.index() == second.index();
  if (is_part_of_kind<Note>(first)) return is_part_of_kind<Note, Bullets, Code>(second);
  return is_part_of_kind<Banner>(first) && is_part_of_kind<Note>(second);
}

}  // namespace

std::string to_text(const Page& page, Palette palette) {
  const ConsoleText text_of{palette};
  std::string text;
  for (const Section& section : page.sections) {
    const PartContent* previous = nullptr;
    for (const PartContent* part : section.contents(Shown::in_terminal)) {
      const std::string block = std::visit(text_of, *part);
      if (block.empty()) continue;
      if (!text.empty() && (previous == nullptr || !stand_together(*previous, *part))) text += '\n';
      const Grid* grid = std::get_if<Grid>(part);
      if (previous == nullptr && (grid == nullptr || grid->caption.empty()))
        text += text_of.title(section.title);
      text += block;
      previous = part;
    }
  }
  return text;
}

}  // namespace replay
