#include "page/svg.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/units.hpp"

namespace replay {
namespace {

// The plot's edges in a drawing of 480 by 220.
constexpr double plot_left = 46;
constexpr double plot_right = 462;
constexpr double plot_top = 18;
constexpr double plot_bottom = 178;
constexpr size_t colour_count = 8;

/// 1, 2 or 5 times a power of ten.
double round_step(double at_least) {
  const double decade = std::pow(10, std::floor(std::log10(at_least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * decade >= at_least) return factor * decade;
  }
  return 10 * decade;
}

std::string short_number(double value) {
  if (value >= 1e9) return format_plain(value / 1e9) + 'G';
  if (value >= 1e6) return format_plain(value / 1e6) + 'M';
  return value >= 1e3 ? format_plain(value / 1e3) + 'k' : format_plain(value);
}

/// Roughly, at the larger type that a phone gets.
double width_of_label(std::string_view text) { return 7.5 * static_cast<double>(text.size()); }

struct Extent {
  double from = std::numeric_limits<double>::infinity();
  double to = 0;

  void include(const Chart& chart) {
    for (const Line& line : chart.lines) {
      from = std::min(from, line.points.front().x);
      to = std::max(to, line.points.back().x);
    }
    for (const Mark& mark : chart.x_marks) {
      if (mark.at <= 0) continue;
      from = std::min(from, mark.at);
      to = std::max(to, mark.at);
    }
  }
};

class Drawing {
 public:
  Drawing(const Chart& chart, Extent extent) : chart_(chart), x_(extent) {
    if (!is_logarithmic()) x_.from = 0;
    if (x_.to <= x_.from) x_ = is_logarithmic() ? Extent{x_.from / 2, x_.from * 2} : Extent{0, 1};
    const double highest = std::min(chart.highest(), chart.ceiling.value_or(HUGE_VAL));
    double top = highest;
    for (const Mark& mark : chart.y_marks) {
      if (mark.at < (mark.is_limit ? 20 : 4) * highest) top = std::max(top, mark.at);
    }
    if (top < 1e-9) top = 1;
    y_step_ = round_step(top / 5);
    y_steps_ = static_cast<int>(std::ceil((top / y_step_) - 1e-9));
  }

  [[nodiscard]] std::string figure() const {
    std::string legend;
    std::string lines;
    for (const Line& line : chart_.lines) {
      if (!line.name.empty())
        legend += fmt::format(R"(<span class="{}"><i></i>{}</span>)", style_of(line),
                              escape_html(line.name));
      lines.insert(line.dashed ? 0 : lines.size(), draw(line));
    }
    return fmt::format(
        R"(<figure data-axis="{}" data-lines="{}"><figcaption><b>{}</b> <span class="faint">{}</span></figcaption>)"
        R"(<div class="legend">{}</div><svg viewBox="0 0 480 220" role="img" aria-label="{}">{}{}{})"
        R"(<line class="cursor" y1="{}" y2="{}"/></svg></figure>)"
        "\n",
        chart_.axis == Axis::clock ? "time" : "own", escape_html(hover_values()),
        escape_html(chart_.title), escape_html(chart_.unit), legend + legend_of_signs(),
        escape_html(chart_.title), shades() + axes(), lines, x_marks() + y_marks(), plot_top,
        plot_bottom);
  }

 private:
  [[nodiscard]] bool is_logarithmic() const { return chart_.axis == Axis::tokens; }

  [[nodiscard]] double x_of(double x) const {
    const double share =
        is_logarithmic() ? std::log(x / x_.from) / std::log(x_.to / x_.from) : x / x_.to;
    return std::lerp(plot_left, plot_right, share);
  }
  [[nodiscard]] double y_of(double y) const {
    return std::lerp(plot_bottom, plot_top, std::clamp(y / top(), 0.0, 1.0));
  }
  [[nodiscard]] double top() const { return y_step_ * y_steps_; }

  static std::string style_of(const Line& line) {
    return fmt::format("c{}{}", line.colour % colour_count, line.dashed ? " dashed" : "");
  }

  [[nodiscard]] std::vector<double> x_ticks() const {
    std::vector<double> ticks;
    if (!is_logarithmic()) {
      const double step =
          chart_.axis == Axis::clock ? clock_step(x_.to / 6) : round_step(x_.to / 6);
      for (int i = 0; i * step <= x_.to * 1.001; ++i) ticks.push_back(i * step);
      return ticks;
    }
    const std::vector<double> factors =
        x_.to < 300 * x_.from ? std::vector<double>{1, 2, 5} : std::vector<double>{1};
    for (int power = 0; power < 19; ++power) {
      for (const double factor : factors) {
        const double tick = factor * std::pow(10, power);
        if (tick >= x_.from && tick <= x_.to) ticks.push_back(tick);
      }
    }
    return ticks;
  }

  [[nodiscard]] std::string axes() const {
    std::string text;
    for (int i = 0; i <= y_steps_; ++i) {
      const double y = y_of(i * y_step_);
      text += fmt::format(
          R"(<path class="{}" d="M{} {:.1f}H{}"/><text class="y" x="{}" y="{:.1f}">{}</text>)",
          i == 0 ? "axis" : "rule", plot_left, y, plot_right, plot_left - 7, y + 4,
          short_number(i * y_step_));
    }
    for (const double tick : x_ticks()) {
      text += fmt::format(
          R"(<path class="axis" d="M{0:.1f} {1}v4"/><text x="{0:.1f}" y="{2}">{3}</text>)",
          x_of(tick), plot_bottom, plot_bottom + 18, chart_.format_x(tick));
    }
    return text + fmt::format(R"(<text x="{}" y="215">{}</text>)", (plot_left + plot_right) / 2,
                              escape_html(chart_.x_label));
  }

  /// A label is left out where it would run into the one before, or repeat it.
  [[nodiscard]] std::string shades() const {
    std::string text;
    double labelled_to = 0;
    std::string_view last_label;
    for (const auto& [from, to, label] : chart_.shades) {
      const double left = x_of(std::clamp(from, x_.from, x_.to));
      text += fmt::format(
          R"(<rect class="episode" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}</title></rect>)",
          left, plot_top, std::max(x_of(std::clamp(to, x_.from, x_.to)) - left, 2.0),
          plot_bottom - plot_top, escape_html(label));
      const double x = std::min(left, plot_right - width_of_label(label));
      if (x < labelled_to || label == last_label) continue;
      text += fmt::format(R"(<text class="start cause" x="{:.1f}" y="{}">{}</text>)", x,
                          plot_top - 4, escape_html(label));
      labelled_to = x + width_of_label(label) + 6;
      last_label = label;
    }
    return text;
  }

  /// Each label has a line of its own, since marks may stand close together.
  [[nodiscard]] std::string x_marks() const {
    std::string rules;
    std::string labels;
    double y = plot_bottom - 7;
    for (const Mark& mark : chart_.x_marks) {
      if (mark.at < x_.from) continue;
      const double x = x_of(mark.at);
      const bool to_left = x + width_of_label(mark.label) > plot_right;
      rules += fmt::format(R"(<path class="mark" d="M{:.1f} {}V{}"/>)", x, plot_top, plot_bottom);
      labels +=
          fmt::format(R"(<text class="{} over" x="{:.1f}" y="{}">{}</text>)",
                      to_left ? "y" : "start", x + (to_left ? -5 : 5), y, escape_html(mark.label));
      y = std::max(y - 17, plot_top);
    }
    return rules + labels;
  }

  [[nodiscard]] std::string y_marks() const {
    std::string text;
    double x = plot_left + 5;
    for (const Mark& mark : chart_.y_marks) {
      const bool is_above = mark.at > top();
      if (is_above && !mark.is_limit) continue;
      const double y = y_of(mark.at);
      const char* style = mark.is_limit ? " limit" : "";
      if (!is_above)
        text += fmt::format(R"(<path class="mark{}" d="M{} {:.1f}H{}"/>)", style, plot_left, y,
                            plot_right);
      if (x > plot_left + 5 && x + width_of_label(mark.label) > plot_right) continue;
      text += fmt::format(R"(<text class="start over{}" x="{:.1f}" y="{:.1f}">{}{}</text>)", style,
                          x, y < plot_top + 14 ? y + 14 : y - 5, is_above ? "↑ " : "",
                          escape_html(mark.label));
      x += width_of_label(mark.label) + 12;
    }
    return text;
  }

  [[nodiscard]] std::string sign_of(const Point& point) const {
    const double x = x_of(point.x);
    const double y = y_of(point.y.value_or(0));
    std::string text =
        point.sign == Point::Sign::failed
            ? fmt::format(R"(<path class="failed" d="M{:.1f} {:.1f}l8 8m0-8l-8 8"/>)", x - 4, y - 4)
            : fmt::format(R"(<circle class="stopped" cx="{:.1f}" cy="{:.1f}" r="4"/>)", x, y);
    if (point.y > top())
      text += fmt::format(R"(<text x="{:.1f}" y="{}">↑</text>)", x, plot_top - 6);
    return text;
  }

  [[nodiscard]] std::string legend_of_signs() const {
    const auto has = [&](Point::Sign sign) {
      return std::ranges::any_of(chart_.lines, [&](const Line& line) {
        return std::ranges::count(line.points, sign, &Point::sign) > 0;
      });
    };
    return fmt::format("{}{}", has(Point::Sign::failed) ? "<em>✕ failed</em>" : "",
                       has(Point::Sign::stopped) ? "<em>○ stopped early</em>" : "");
  }

  /// A point with no neighbour gets a dot, and so does each of a few.
  [[nodiscard]] std::string draw(const Line& line) const {
    const std::vector<Point>& points = line.points;
    std::string path;
    std::string dots;
    std::string labels;
    for (size_t i = 0; i < points.size(); ++i) {
      if (!points[i].y) continue;
      const bool joins = i > 0 && points[i - 1].y;
      const std::string place =
          fmt::format("{:.1f} {:.1f}", x_of(points[i].x), y_of(points[i].y.value_or(0)));
      path += (joins ? "L" : "M") + place;
      const bool is_alone = !joins && (i + 1 == points.size() || !points[i + 1].y);
      if (points[i].sign != Point::Sign::none) {
        labels += sign_of(points[i]);
      } else if (is_alone || (points.size() <= 14 && !line.dashed)) {
        dots += "M" + place + "h0";
      }
      if (i < line.labels.size())
        labels += fmt::format(
            R"(<text class="start" x="{:.1f}" y="{:.1f}">{}</text>)", x_of(points[i].x) + 5,
            std::max(y_of(points[i].y.value_or(0)) - 5, plot_top), escape_html(line.labels[i]));
    }
    return fmt::format(R"(<g class="{}"><path class="line" d="{}"/>{}</g>{})", style_of(line), path,
                       dots.empty() ? "" : fmt::format(R"(<path class="dots" d="{}"/>)", dots),
                       labels);
  }

  /// Lines apart by ";", their points by " ", and a point as "place in the drawing|x|y".
  [[nodiscard]] std::string hover_values() const {
    std::vector<std::string> lines;
    for (const Line& line : chart_.lines) {
      if (line.name.empty()) continue;  // The script finds a line by its place in the legend.
      std::vector<std::string> points;
      points.reserve(line.points.size());
      for (const Point& point : line.points) {
        points.push_back(fmt::format("{:.1f}|{}|{}", x_of(point.x), chart_.format_x(point.x),
                                     format_known(point.y)));
      }
      lines.push_back(join(points, " "));
    }
    return join(lines, ";");
  }

  const Chart& chart_;
  Extent x_;
  double y_step_ = 1;
  int y_steps_ = 1;
};

}  // namespace

double clock_step(double at_least) {
  for (const double step : {1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800}) {
    if (step >= at_least) return step;
  }
  return 3600 * std::ceil(round_step(at_least / 3600));
}

std::string draw_charts(const Charts& charts) {
  Extent time;
  for (const Chart& chart : charts) {
    if (chart.axis == Axis::clock) time.include(chart);
  }
  std::string text;
  for (const Chart& chart : charts) {
    Extent own;
    own.include(chart);
    text += Drawing(chart, chart.axis == Axis::clock ? time : own).figure();
  }
  return text;
}

std::string draw_whisker(const Whisker& whisker) {
  const auto x_of = [](double value) { return 80 + (76 * std::clamp(value, -1.0, 1.0)); };
  return fmt::format(
      R"(<svg class="whisker" viewBox="0 0 160 18" aria-hidden="true"><path class="band" d="M{:.1f} 0H{:.1f}V18H{:.1f}z"/>)"
      R"(<path class="axis" d="M80 0V18"/><path class="line" d="M{:.1f} 9H{:.1f}"/><path class="dots" d="M{:.1f} 9h0"/></svg>)",
      x_of(-whisker.band), x_of(whisker.band), x_of(-whisker.band), x_of(whisker.low),
      x_of(whisker.high), x_of(whisker.value));
}

}  // namespace replay
