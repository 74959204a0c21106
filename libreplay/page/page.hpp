#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/terminal.hpp"

namespace replay {

// What a report says, apart from its form. All strings are plain text: the two writers escape them.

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

using Part = std::variant<Banner, Prose, Tiles, Note, Code, Grid, Charts, Timeline>;

struct Section {
  std::string title;
  std::vector<Part> parts;
  bool folded = false;  // Only its title shows, until the reader opens it.

  // These leave out what has nothing to show.
  void add(Grid grid);
  void add(Charts charts);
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

// For a terminal.
std::string painted(const Cell& cell, Palette palette);
Table painted(const std::vector<GridRow>& rows, Palette palette);

std::string escape_html(std::string_view text);
std::string escape_markdown(std::string_view text);

/// Three significant digits, or "n/a".
std::string format_known(std::optional<double> value);
/// A share as a chart takes it.
std::optional<double> in_percent(std::optional<double> share);

}  // namespace replay
