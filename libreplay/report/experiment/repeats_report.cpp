#include "report/experiment/repeats_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "record/load_differences.hpp"
#include "report/run_page.hpp"
#include "report/write.hpp"

namespace replay {
namespace {

struct MainFigure {
  std::string key;
  std::string label;
};

std::vector<MainFigure> main_figures() {
  std::vector<MainFigure> figures{{key_of(total::request_rate), "Requests/s"},
                                  {key_of(total::goodput), "Goodput, requests/s"},
                                  {key_of(total::output_rate), "Output tokens/s"},
                                  {key_of(total::output_rate_per_gpu), "Output tokens/s per GPU"},
                                  {key_of(Metric::output_rate, 50), "Output tokens/s per user"}};
  for (const auto& [metric, name] :
       {std::pair(Metric::ttft, "TTFT"), {Metric::itl, "ITL"}, {Metric::latency, "Latency"}}) {
    for (const int rank : {50, 90, 99})
      figures.push_back({key_of(metric, rank), fmt::format("{} p{}, ms", name, rank)});
  }
  figures.push_back({key_of(total::cache_read), "Cache hits, %"});
  return figures;
}

std::vector<const Figures*> sound_runs(const Results& results) {
  std::vector<const Figures*> runs;
  for (const Result& result : results) {
    if (result.summary.verdict.is_sound() &&
        load_differences(results.front().run.info, result.run.info).empty())
      runs.push_back(&result.summary.overall.figures);
  }
  return runs;
}

Banner repeats_banner(const Results& results) {
  const auto valid = std::ranges::count_if(
      results, [](const Result& result) { return result.summary.verdict.is_valid(); });
  const size_t counted = sound_runs(results).size();
  std::string text =
      fmt::format("The means and 95% intervals are over {}.", count_of(counted, "run"));
  if (counted < results.size())
    text += " The others are left out, as they are not sound or had another load.";
  if (std::ranges::any_of(
          results, [](const Result& result) { return result.run.info.source == Source::stub; }))
    text += " A dry run against the stub measures no model.";
  return {valid == std::ssize(results) ? Tone::good : Tone::bad,
          fmt::format("{} OF {} RUNS VALID", valid, results.size()), text};
}

Grid repeats_grid(const Results& results) {
  const RepeatedFigures figures = across_runs(sound_runs(results));
  Grid grid{.heading = {"Across runs", "Mean", "Lowest", "Highest"}};
  for (const auto& [key, label] : main_figures()) {
    const auto found = figures.find(key);
    if (found == figures.end()) continue;
    const Estimate& estimate = found->second.estimate;
    grid.rows.push_back({label, format_repeated(figures, key), format_number(estimate.min),
                         format_number(estimate.max)});
  }
  return grid;
}

}  // namespace

std::string format_repeated(const RepeatedFigures& figures, std::string_view key) {
  const auto found = figures.find(key);
  return found != figures.end() ? format_estimate(found->second.estimate) : "n/a";
}

std::string format_estimate(const Estimate& estimate) {
  std::string mean = format_number(estimate.mean);
  const auto margin = estimate.margin();
  if (!margin) return mean;
  // To the mean's last digit, and rounded up, so that no interval looks like none.
  const size_t point = mean.find('.');
  const int decimals = point == std::string::npos ? 0 : static_cast<int>(mean.size() - point - 1);
  const double scale = std::pow(10, decimals);
  const double shown = std::ceil(*margin * scale) / scale;
  return fmt::format("{} ± {}", mean,
                     decimals == 0 ? format_count(static_cast<uint64_t>(shown))
                                   : fmt::format("{:.{}f}", shown, decimals));
}

void write_across_runs(JsonWriter& json, const RepeatedFigures& figures) {
  json.object([&] {
    for (const MainFigure& main : main_figures()) {
      const auto found = figures.find(main.key);
      if (found == figures.end()) continue;
      const Estimate& estimate = found->second.estimate;
      const auto margin = estimate.margin();
      json.key(main.key).object([&] {
        json.field("runs", estimate.count);
        json.field("mean", estimate.mean);
        json.field("low", margin ? std::optional(estimate.mean - *margin) : std::nullopt);
        json.field("high", margin ? std::optional(estimate.mean + *margin) : std::nullopt);
      });
    }
  });
}

std::string repeats_text(const Results& results, Palette palette) {
  const Banner banner = repeats_banner(results);
  Table runs;
  for (const Result& result : results) {
    runs.push_back({result.label, verdict_word(result.run, result.summary.verdict),
                    describe_rows(result.summary.rows)});
  }
  Grid grid = repeats_grid(results);
  if (!grid.rows.empty())
    grid.rows.emplace(grid.rows.begin(), grid.heading.begin(), grid.heading.end());
  return fmt::format("{}  {}\n\n{}\n{}", painted(Cell(banner.word, banner.tone), palette),
                     banner.text, format_table(runs, 3),
                     format_table(painted(grid.rows, palette), 1));
}

std::string repeats_json(const Results& results) {
  return json_document([&](JsonWriter& json) {
    write_report_data(json, results);
    write_across_runs(json.key("across_runs"), across_runs(sound_runs(results)));
  });
}

Page repeats_page(const Results& results) {
  Page page = run_page(results);
  retitle_opening(page, "The runs");
  Section across{"", {repeats_banner(results)}};
  const RepeatedFigures figures = across_runs(sound_runs(results));
  const bool streamed = figures.contains(key_of(Metric::ttft, 50));
  const Metric wait = streamed ? Metric::ttft : Metric::latency;
  if (figures.contains(key_of(wait, 50))) {
    across.parts.emplace_back(Prose{fmt::format(
        "The server completed {} requests and {} output tokens a second. The median {} was {} ms, "
        "and its p99 was {} ms.",
        format_repeated(figures, key_of(total::request_rate)),
        format_repeated(figures, key_of(total::output_rate)), streamed ? "TTFT" : "latency",
        format_repeated(figures, key_of(wait, 50)), format_repeated(figures, key_of(wait, 99)))});
  }
  across.add(repeats_grid(results));
  page.sections.insert(page.sections.begin(), std::move(across));
  return page;
}

}  // namespace replay
