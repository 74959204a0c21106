#include "report/experiment/repeats_report.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "report/experiment/sweep_report.hpp"
#include "report/run_page.hpp"
#include "report/setup.hpp"
#include "report/write.hpp"
#include "spec/settings.hpp"

namespace replay {
namespace {

struct MainFigure {
  std::string key;
  std::string label;
};

/// The metric that `shown_time` would take, for figures across runs.
Metric as_shown(Metric metric, const RepeatedFigures& figures) {
  return figures.contains(key_of(from_ready(metric), 50)) ? from_ready(metric) : metric;
}

/// With no `shown` figures, the keys are AIPerf's, as the JSON has them.
std::vector<MainFigure> main_figures(const RepeatedFigures& shown = {}) {
  std::vector<MainFigure> figures{{key_of(total::request_rate), "Requests/s"},
                                  {key_of(total::goodput), "Goodput, requests/s"},
                                  {key_of(total::output_rate), "Output tokens/s"},
                                  {key_of(total::output_rate_per_gpu), "Output tokens/s per GPU"},
                                  {key_of(Metric::output_rate, 50), "Output tokens/s per user"}};
  for (const auto& [metric, name] :
       {std::pair(Metric::ttft, "TTFT"), {Metric::itl, "ITL"}, {Metric::latency, "Latency"}}) {
    for (const int rank : {50, 90, 99})
      figures.push_back(
          {key_of(as_shown(metric, shown), rank), fmt::format("{} p{}, ms", name, rank)});
  }
  figures.push_back({key_of(total::cache_read), "Cache hits, %"});
  return figures;
}

std::vector<const Summary*> sound_runs(const Results& results) {
  std::vector<const Summary*> runs;
  for (const Result& result : results) {
    if (result.summary.verdict.is_sound() &&
        load_differences(results.front().run.info, result.run.info).empty())
      runs.push_back(&result.summary);
  }
  return runs;
}

RepeatedFigures leading_figures(const Results& results) {
  std::vector<const Figures*> figures;
  for (const Summary* run : sound_runs(results)) figures.push_back(&run->leading().overall.figures);
  return across_runs(figures);
}

Banner repeats_banner(const Results& results) {
  const auto count = [&](bool (Verdict::*holds)() const) {
    return std::ranges::count_if(
        results, [&](const Result& result) { return (result.summary.verdict.*holds)(); });
  };
  const auto valid = count(&Verdict::is_valid);
  const auto sound = count(&Verdict::is_sound);
  const size_t counted = sound_runs(results).size();
  std::string text =
      fmt::format("The means and 95% intervals are over {}.", count_of(counted, "run"));
  if (counted < results.size())
    text += " The others are left out, as they are not sound or had another load.";
  if (valid < sound) {
    return {sound == std::ssize(results) ? Tone::warning : Tone::bad,
            fmt::format("OBJECTIVE MISSED IN {} OF {} RUNS", sound - valid, results.size()),
            describe_verdicts(results) + ' ' + text};
  }
  return {valid == std::ssize(results) ? Tone::good : Tone::bad,
          fmt::format("{} OF {} RUNS VALID", valid, results.size()), text};
}

void write_estimates(JsonWriter& json, const std::vector<const Figures*>& runs) {
  const RepeatedFigures figures = across_runs(runs);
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

void write_means(JsonWriter& json, const std::vector<const Summary*>& runs) {
  std::vector<const Figures*> whole;
  std::vector<const Figures*> steady;
  for (const Summary* run : runs) {
    whole.push_back(&run->overall.figures);
    steady.push_back(&run->steady.overall.figures);
  }
  write_estimates(json.key("across_runs"), whole);
  write_estimates(json.key("steady_across_runs"), steady);
}

Grid repeats_grid(const Results& results) {
  const RepeatedFigures figures = leading_figures(results);
  Grid grid{.heading = {"Across runs", "Mean", "Lowest", "Highest"}};
  for (const auto& [key, label] : main_figures(figures)) {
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

void write_across_runs(JsonWriter& json, std::span<const Summary> runs) {
  std::vector<const Summary*> all;
  for (const Summary& run : runs) all.push_back(&run);
  write_means(json, all);
}

std::string repeats_json(const Results& results) {
  return json_document([&](JsonWriter& json) {
    write_report_data(json, results);
    write_means(json, sound_runs(results));
  });
}

Page repeats_page(const Results& results, bool interrupted) {
  Page page = run_page(results);
  retitle_opening(page, "The runs");
  // A terminal gets a line for each run, and then the figures across them.
  Grid runs{.text_columns = 3};
  for (const Result& result : results)
    runs.rows.push_back({result.label, verdict_word(result.run, result.summary.verdict),
                         describe_rows(result.summary.rows)});
  for (Section& section : page.sections) {
    std::erase_if(section.parts, [&](const Part& part) {
      return part.shown.value_or(section.shown) == Shown::in_terminal;
    });
    for (Part& part : section.parts) part.shown.reset();
    section.shown = Shown::in_files;
  }
  Section across{.shown = Shown::everywhere};
  across.add(repeats_banner(results));
  if (results.front().run.info.source == Source::stub)
    across.add(dry_run_note(), Shown::in_terminal);
  across.add(std::move(runs), Shown::in_terminal);
  const RepeatedFigures figures = leading_figures(results);
  const bool streamed = figures.contains(key_of(Metric::ttft, 50));
  const Metric wait = as_shown(streamed ? Metric::ttft : Metric::latency, figures);
  if (figures.contains(key_of(wait, 50))) {
    across.add(
        Prose{fmt::format("The server completed {} requests and {} output tokens a second. The "
                          "median {} was {} ms, "
                          "and its p99 was {} ms.",
                          format_repeated(figures, key_of(total::request_rate)),
                          format_repeated(figures, key_of(total::output_rate)),
                          streamed ? "TTFT" : "latency", format_repeated(figures, key_of(wait, 50)),
                          format_repeated(figures, key_of(wait, 99)))},
        Shown::in_files);
  }
  across.add(repeats_grid(results));
  if (interrupted) across.add(Warning{std::string(unfinished_warning)});
  page.sections.insert(page.sections.begin(), std::move(across));
  return page;
}

}  // namespace replay
