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
constexpr double plot_top = 10;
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
  if (value >= 1e9) return fmt::format("{:g}G", value / 1e9);
  if (value >= 1e6) return fmt::format("{:g}M", value / 1e6);
  return value >= 1e3 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}", value);
}

struct Extent {
  double from = std::numeric_limits<double>::infinity();
  double to = 0;

  void include(const Chart& chart) {
    for (const Line& line : chart.lines) {
      from = std::min(from, line.points.front().x);
      to = std::max(to, line.points.back().x);
    }
  }
};

class Drawing {
 public:
  Drawing(const Chart& chart, Extent extent) : chart_(chart), x_(extent) {
    if (!is_logarithmic()) x_.from = 0;
    if (x_.to <= x_.from) x_ = is_logarithmic() ? Extent{x_.from / 2, x_.from * 2} : Extent{0, 1};
    double top = chart.highest();
    if (chart.y_mark && chart.y_mark->at < 4 * top) top = std::max(top, chart.y_mark->at);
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
        escape_html(chart_.title), escape_html(chart_.unit), legend, escape_html(chart_.title),
        axes(), marks(), lines, plot_top, plot_bottom);
  }

 private:
  [[nodiscard]] bool is_logarithmic() const { return chart_.axis == Axis::tokens; }

  [[nodiscard]] double x_of(double x) const {
    const double share =
        is_logarithmic() ? std::log(x / x_.from) / std::log(x_.to / x_.from) : x / x_.to;
    return std::lerp(plot_left, plot_right, share);
  }
  [[nodiscard]] double y_of(double y) const {
    return std::lerp(plot_bottom, plot_top, std::max(y, 0.0) / (y_step_ * y_steps_));
  }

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

  [[nodiscard]] std::string marks() const {
    std::string text;
    if (const auto& mark = chart_.x_mark; mark && mark->at >= x_.from && mark->at <= x_.to) {
      const double x = x_of(mark->at);
      const bool to_left = x > (plot_left + plot_right) / 2;
      text += fmt::format(
          R"(<path class="mark" d="M{:.1f} {}V{}"/><text class="{}" x="{:.1f}" y="{}">{}</text>)",
          x, plot_top, plot_bottom, to_left ? "y" : "start", x + (to_left ? -5 : 5), plot_top + 13,
          escape_html(mark->label));
    }
    if (const auto& mark = chart_.y_mark; mark && mark->at <= y_step_ * y_steps_) {
      const double y = y_of(mark->at);
      text += fmt::format(
          R"(<path class="mark" d="M{} {:.1f}H{}"/><text class="start" x="{}" y="{:.1f}">{}</text>)",
          plot_left, y, plot_right, plot_left + 5, y < plot_top + 14 ? y + 14 : y - 5,
          escape_html(mark->label));
    }
    return text;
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
      if (is_alone || (points.size() <= 14 && !line.dashed)) dots += "M" + place + "h0";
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
