#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/terminal.hpp"

namespace replay {

// What a report says, apart from its form. All strings are plain text: each renderer escapes them.
// In sentences and cells, a command or name between backticks is shown as code.

enum class Tone : uint8_t { plain, good, bad, warning, faint };

/// A value and its interval on a scale from -1 to 1, on which ±`band` is shaded.
struct Whisker {
  double low = 0;
  double value = 0;
  double high = 0;
  double band = 0;
};

struct Cell {
  Cell(std::string content, Tone shade = Tone::plain) : text(std::move(content)), tone(shade) {}
  Cell(const char* content) : text(content) {}

  std::string text;
  Tone tone = Tone::plain;
  std::optional<Whisker> whisker;  // Drawn in HTML only.
  std::optional<double> bar;       // A share from 0 to 1. Drawn in a terminal only.
};

using GridRow = std::vector<Cell>;

struct Grid {
  std::string caption;
  std::vector<std::string> heading;  // None for a list of facts.
  std::vector<GridRow> rows;
  size_t text_columns = 1;  // The columns after these hold numbers.
  bool collapsed = false;
  bool stacks = false;  // On a phone its rows become blocks, since its last column is long text.
};

/// The verdict with which a page opens. A terminal keeps the line breaks of its text.
struct Banner {
  Tone tone = Tone::plain;
  std::string word;
  std::string text;
};

/// The sentences that answer the reader's question.
struct Prose {
  std::string text;
};

struct Tile {
  std::string label;
  std::string value;
  std::string unit;
};
using Tiles = std::vector<Tile>;

struct Note {
  std::string text;
  Tone tone = Tone::faint;
};

/// Shown after the word "warning", so its text begins in lower case.
struct Warning {
  std::string text;
};

struct Bullets {
  std::string caption;
  std::vector<std::string> items;
};

/// Lines that are shown as they are, such as a command.
struct Code {
  std::string text;
};

struct Point {
  enum class Sign : uint8_t { none, failed, stopped };

  double x = 0;
  std::optional<double> y;  // A line breaks where it is unknown.
  Sign sign = Sign::none;
};

struct Line {
  std::string name;
  std::vector<Point> points;  // By x.
  size_t colour = 0;
  bool dashed = false;
  std::vector<std::string> labels;  // Of its points, if they have any.
};

/// Only `clock`, in seconds, and `number` are linear.
enum class Axis : uint8_t { clock, number, tokens };

struct Mark {
  double at = 0;
  std::string label;
  bool is_limit = false;
};

/// A stretch of the x axis that is shaded.
struct Shade {
  double from = 0;
  double to = 0;
  std::string label;
};

struct Chart {
  std::string title;
  std::string unit;  // Of y. Under "%", values run from 0 to 100.
  Axis axis = Axis::clock;
  std::string x_label;
  std::vector<Line> lines;
  std::vector<Mark> x_marks, y_marks;
  std::vector<Shade> shades;
  std::optional<double> ceiling;  // Higher points are drawn at the top.
  bool in_markdown = false;

  /// Leaves out a line that has no known point.
  void add(Line line);
  [[nodiscard]] std::string format_x(double x) const;
  [[nodiscard]] double highest() const;
};

/// Side by side. Those over time share one axis.
using Charts = std::vector<Chart>;

/// What went on when, in many rows. Times are in seconds. Drawn in HTML only.
struct Timeline {
  struct Stretch {
    double from = 0;
    double to = 0;
  };
  struct Band {
    Stretch time;
    std::string label;
  };
  struct Row {
    std::string label;
    std::vector<Band> bands;                     // The background.
    std::array<std::vector<Stretch>, 2> tracks;  // An upper and a lower one, each by start.
  };

  std::string title;
  std::string band_name;
  std::array<std::string, 2> track_names;
  double length = 0;
  std::vector<Row> rows;
};

using PartContent =
    std::variant<Banner, Prose, Tiles, Note, Warning, Bullets, Code, Grid, Charts, Timeline>;

/// Where a section or a part appears. The files are the HTML and the Markdown.
enum class Shown : uint8_t { in_files, in_terminal, everywhere };

struct Part {
  template <std::convertible_to<PartContent> T>
  Part(T value, std::optional<Shown> where = std::nullopt)
      : content(std::move(value)), shown(where) {}

  PartContent content;
  std::optional<Shown> shown;  // By default, wherever its section is.
};

struct Section {
  std::string title;
  std::vector<Part> parts;
  bool folded = false;  // In the files only its title shows, until the reader opens it.
  Shown shown = Shown::in_files;

  /// Leaves out content that has nothing to show, such as a grid with no rows.
  void add(PartContent content, std::optional<Shown> where = std::nullopt);
  /// The parts for `medium`, which is the files or the terminal.
  [[nodiscard]] std::vector<const PartContent*> contents(Shown medium) const;
};

struct Page {
  std::string title;
  std::string subtitle;
  std::vector<Section> sections;  // One with no parts is left out.
};

/// One file that needs no network.
std::string to_html(const Page& page);
/// GitHub's dialect, with Mermaid charts.
std::string to_markdown(const Page& page);

/// The parts that are marked for a terminal, without the page's title, tiles or drawings. A grid's
/// caption stands in for the title of a section that opens with it.
std::string to_text(const Page& page, Palette palette);

/// The first rows, and one that counts the rest.
std::vector<GridRow> first_rows(std::vector<GridRow> rows, size_t most = 50);

/// The columns for which `holds(cell)` in some row.
std::vector<size_t> columns_with(const Grid& grid, const std::function<bool(const Cell&)>& holds);

/// `text` in pieces that are plain and code by turns, beginning with a plain one.
std::vector<std::string_view> split_at_code(std::string_view text);

std::string escape_html(std::string_view text);
std::string escape_markdown(std::string_view text);

/// Three significant digits, or "n/a".
std::string format_known(std::optional<double> value);
/// A share as a chart takes it.
std::optional<double> in_percent(std::optional<double> share);

}  // namespace replay
