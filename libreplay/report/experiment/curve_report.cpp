#include "report/experiment/curve_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "results/repeats.hpp"

namespace replay {
namespace {

struct OnCurve {
  const SweepPoint* point = nullptr;
  std::optional<double> per_user, per_gpu;
  double output = 0;

  [[nodiscard]] double throughput() const { return per_gpu.value_or(output); }
};

/// A run with many errors, or one that never was steady at its concurrency, has no place on the
/// curve.
std::vector<OnCurve> curve_of(const Sweep& sweep) {
  std::vector<OnCurve> curve;
  for (const SweepPoint& point : sweep.points) {
    if (!point.measures_load() || !point.summary.verdict.is_sound() ||
        point.finding == PointFinding::too_short)
      continue;
    const RepeatedFigures figures = point.figures();
    const auto mean = [&](const std::string& key) {
      const auto found = figures.find(key);
      return found != figures.end() ? std::optional(found->second.estimate.mean) : std::nullopt;
    };
    if (const auto output = mean(key_of(total::output_rate))) {
      curve.push_back({&point, mean(key_of(Metric::output_rate, 50)),
                       mean(key_of(total::output_rate_per_gpu)), *output});
    }
  }
  return curve;
}

}  // namespace

std::string load_label(const Sweep& sweep, const SweepPoint& point) {
  const double load = point.place.load;
  switch (sweep.axis) {
    case LoadAxis::rate: return "rate " + format_plain(load);
    case LoadAxis::traces: return format_number(load) + " req/s";
    case LoadAxis::concurrency: return fmt::format("concurrency {:.0f}", load);
    case LoadAxis::lanes: return count_of(static_cast<uint64_t>(load), "lane");
    case LoadAxis::speed:
    case LoadAxis::copies: break;
  }
  return format_factor(load);
}

std::string describe_errors(const SweepPoint& point) {
  const double share = point.error_share().value_or(0);
  return share > 0 ? fmt::format(", while {} of the requests fail", format_percent(share)) : "";
}

std::optional<Banner> curve_banner(const Sweep& sweep) {
  const std::vector<OnCurve> curve = curve_of(sweep);
  if (curve.empty()) return std::nullopt;
  const auto peak = std::ranges::max_element(curve, {}, &OnCurve::output);
  std::string text = fmt::format("At {}", load_label(sweep, *peak->point));
  if (peak->per_user)
    text += fmt::format(", where a user gets {} tokens/s", format_number(*peak->per_user));
  text += describe_errors(*peak->point) + '.';
  if (peak != curve.begin() && curve.front().per_user)
    text += fmt::format(" At {} a user gets {}.", load_label(sweep, *curve.front().point),
                        format_known(curve.front().per_user));
  if (!peak->per_gpu) text += " --gpus N gives the figures per GPU.";
  const size_t left_out = sweep.points.size() - curve.size();
  if (left_out > 0) text += fmt::format(" The curve leaves out {}.", count_of(left_out, "point"));

  return Banner{left_out > 0 ? Tone::warning : Tone::good,
                fmt::format("PEAK {} output tokens/s{}", format_number(peak->throughput()),
                            peak->per_gpu ? " per GPU" : ""),
                text};
}

Chart curve_chart(const Sweep& sweep) {
  std::vector<OnCurve> curve = curve_of(sweep);
  std::erase_if(curve, [](const OnCurve& one) { return !one.per_user; });
  std::ranges::sort(curve, {}, &OnCurve::per_user);
  const bool has_gpus = !curve.empty() && curve.front().per_gpu;
  Chart chart{.title = has_gpus ? "Output per GPU" : "Output",
              .unit = "tok/s",
              .axis = Axis::number,
              .x_label = "output tokens/s per user",
              .in_markdown = true};
  Line line{sweep.axis == LoadAxis::lanes ? "lanes" : "concurrency"};
  for (const OnCurve& one : curve) {
    line.points.push_back({one.per_user.value_or(0), one.throughput()});
    line.labels.push_back(fmt::format("{:.0f}", one.point->place.load));
  }
  chart.add(std::move(line));
  return chart;
}

void write_curve(JsonWriter& json, const Sweep& sweep) {
  json.objects(curve_of(sweep), [&](const OnCurve& one) {
    json.field("concurrency", std::llround(one.point->place.load));
    json.field("output_tokens_per_s", one.output);
    json.field("output_tokens_per_s_per_gpu", one.per_gpu);
    json.field("output_tokens_per_s_per_user", one.per_user);
    json.field("error_rate", one.point->error_share());
  });
}

}  // namespace replay
