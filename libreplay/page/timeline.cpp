#include <algorithm>

#include <fmt/format.h>

#include "base/units.hpp"
#include "page/svg.hpp"

namespace replay {
namespace {

// The rows' edges in a drawing that is 1000 wide.
constexpr double rows_left = 100;
constexpr double rows_right = 980;

struct TimelineScale {
  double length;
  double row_height;

  [[nodiscard]] double x_of(double time) const {
    return rows_left + ((rows_right - rows_left) * std::clamp(time / length, 0.0, 1.0));
  }
};

/// Stretches that touch in the drawing are joined, so its size does not grow with the requests.
std::string track_path(const std::vector<Timeline::Stretch>& track, TimelineScale scale, double y) {
  constexpr double thinnest = 0.8;
  std::vector<Timeline::Stretch> drawn;
  for (const auto& [from, to] : track) {
    const double left = scale.x_of(from);
    if (drawn.empty() || left > drawn.back().to) drawn.push_back({left, left + thinnest});
    drawn.back().to = std::max(drawn.back().to, scale.x_of(to));
  }
  std::string path;
  for (const auto& [left, right] : drawn)
    path += fmt::format("M{:.1f} {:g}H{:.1f}", left, y, right);
  return path;
}

std::string band_rectangles(const Timeline::Row& row, TimelineScale scale, double top) {
  std::string text;
  double drawn_to = 0;
  for (const auto& [time, label] : row.bands) {
    const double left = scale.x_of(time.from);
    if (left < drawn_to) continue;
    const double width = std::max(scale.x_of(time.to) - left - 1.5, 1.0);  // A gap shows each end.
    text += fmt::format(
        R"(<rect class="band" x="{:.1f}" y="{:g}" width="{:.1f}" height="{:g}"><title>{}: {}</title></rect>)",
        left, top + (0.05 * scale.row_height), width, 0.9 * scale.row_height,
        escape_html(row.label), escape_html(label));
    drawn_to = left + width;
  }
  return text;
}

}  // namespace

std::string draw_timeline(const Timeline& timeline) {
  const size_t count = timeline.rows.size();
  const TimelineScale scale{std::max(timeline.length, 1e-3),
                            count <= 32 ? 20.0 : (count <= 96 ? 10.0 : 5.0)};
  const size_t label_every = count <= 32 ? 1 : 8;
  std::string body;
  std::array<std::string, 2> tracks;
  for (size_t i = 0; i < count; ++i) {
    const Timeline::Row& row = timeline.rows[i];
    const double top = static_cast<double>(i) * scale.row_height;
    body += band_rectangles(row, scale, top);
    tracks[0] += track_path(row.tracks[0], scale, top + (0.3 * scale.row_height));
    tracks[1] += track_path(row.tracks[1], scale, top + (0.7 * scale.row_height));
    if (i % label_every != 0) continue;
    body += fmt::format(R"(<text class="y" x="{}" y="{:g}">{}</text>)", rows_left - 7,
                        top + (scale.row_height / 2) + 4, escape_html(row.label));
  }
  std::string legend =
      fmt::format(R"(<span><i class="shade"></i>{}</span>)", escape_html(timeline.band_name));
  for (size_t i = 0; i < tracks.size(); ++i) {
    body += fmt::format(R"(<path class="track c{}" stroke-width="{:g}" d="{}"/>)", i,
                        0.36 * scale.row_height, tracks.at(i));
    legend += fmt::format(R"(<span class="c{}"><i></i>{}</span>)", i,
                          escape_html(timeline.track_names.at(i)));
  }
  const double bottom = (static_cast<double>(count) * scale.row_height) + 3;
  const double step = clock_step(scale.length / 10);
  body += fmt::format(R"(<path class="axis" d="M{} {:g}H{}"/>)", rows_left, bottom, rows_right);
  for (int tick = 0; tick * step <= scale.length; ++tick) {
    body += fmt::format(
        R"(<path class="axis" d="M{0:.1f} {1:g}v4"/><text x="{0:.1f}" y="{2:g}">{3}</text>)",
        scale.x_of(tick * step), bottom, bottom + 18, format_clock(from_ms(tick * step * 1000)));
  }
  return fmt::format(
      R"(<div class="timeline"><b>{0}</b><div class="legend">{1}</div><svg viewBox="0 0 1000 {2:g}" role="img" aria-label="{0}">{3}</svg></div>)",
      escape_html(timeline.title), legend, bottom + 24, body);
}

}  // namespace replay
