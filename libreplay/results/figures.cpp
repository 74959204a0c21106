#include "results/figures.hpp"

#include <algorithm>
#include <numeric>

#include "results/concurrency.hpp"
#include "results/goodput.hpp"
#include "results/hit_rates.hpp"

namespace replay {
namespace {

constexpr auto token_totals = std::to_array<std::pair<Metric, Naming>>({
    {Metric::input_tokens, {"total_isl", "Total Input Sequence Length", "tokens"}},
    {Metric::output_tokens, {"total_osl", "Total Output Sequence Length", "tokens"}},
    {Metric::answer_tokens, {"total_output_tokens", "Total Output Tokens", "tokens"}},
    {Metric::reasoning_tokens, {"total_reasoning_tokens", "Total Reasoning Tokens", "tokens"}},
    {Metric::usage_prompt, {"total_usage_prompt_tokens", "Total Usage Prompt Tokens", "tokens"}},
    {Metric::usage_completion,
     {"total_usage_completion_tokens", "Total Usage Completion Tokens", "tokens"}},
    {Metric::usage_total, {"total_usage_total_tokens", "Total Usage Total Tokens", "tokens"}},
    {Metric::usage_reasoning,
     {"total_usage_reasoning_tokens", "Total Usage Reasoning Tokens", "tokens"}},
    {Metric::usage_cached,
     {"total_usage_prompt_cache_read_tokens", "Total Usage Prompt Cache Read Tokens", "tokens"}},
});

template <typename T>
std::optional<T> find(const Figures& figures, const Naming& name) {
  const auto tag_of = [](const Figure& figure) { return figure.name.tag; };
  const auto figure = std::ranges::find(figures.all, name.tag, tag_of);
  if (figure == figures.all.end()) return std::nullopt;
  return std::get<T>(figure->value);
}

}  // namespace

void Figures::add(const Naming& name, const std::optional<double>& value) {
  if (value) all.push_back({name, *value});
}

void Figures::add(const Naming& name, const std::optional<Distribution>& value) {
  if (value) all.push_back({name, *value});
}

std::optional<double> Figures::scalar(const Naming& name) const {
  return find<double>(*this, name);
}

std::optional<Distribution> Figures::distribution(const Naming& name) const {
  return find<Distribution>(*this, name);
}

std::optional<double> Figures::percentile(Metric metric, int rank) const {
  const auto values = distribution(naming(metric));
  return values ? std::optional(values->percentile(rank)) : std::nullopt;
}

double Figures::longest(Metric wait) const {
  return distribution(naming(wait)).value_or(Distribution()).max;
}

bool Figures::has(const Naming& name) const {
  return std::ranges::any_of(all,
                             [&](const Figure& figure) { return figure.name.tag == name.tag; });
}

std::vector<double> values_of(Records records, Metric metric) {
  std::vector<double> values;
  for (const Record* record : records) {
    if (const auto value = record->metrics[metric]) values.push_back(*value);
  }
  return values;
}

std::optional<double> sum_of(Records records, Metric metric) {
  const std::vector<double> values = values_of(records, metric);
  if (values.empty()) return std::nullopt;
  return std::accumulate(values.begin(), values.end(), 0.0);
}

Figures figures_of(const RunData& run, Records records, Nanos window,
                   std::span<const Metric> metrics) {
  const auto count = [&](Outcome outcome) {
    return static_cast<double>(std::ranges::count(records, outcome, &Record::outcome));
  };
  const double succeeded = count(Outcome::succeeded);
  const auto overflows = static_cast<double>(std::ranges::count_if(records, &Record::overflowed));
  const double failed = count(Outcome::failed) - (run.info.sets_overflows_apart() ? overflows : 0);
  Figures figures;
  figures.add(total::requests, succeeded);
  figures.add(total::completed, succeeded + failed);
  if (failed > 0) {
    figures.add(total::errors, failed);
    figures.add(total::error_rate, 100 * failed / (succeeded + failed));
  }

  if (overflows > 0 && run.info.load.trees) figures.add(total::overflows, overflows);
  if (overflows > 0 && run.info.sets_overflows_apart())
    figures.add(total::skipped_overflows, overflows);
  const auto add_rate = [&](const Naming& name, std::optional<double> amount) {
    if (!run.info.has_times()) return;
    // With no success there were no tokens. With successes and no counts, we do not know.
    if (amount || succeeded == 0) figures.add(name, ratio(amount.value_or(0), to_seconds(window)));
  };
  const auto input = sum_of(records, Metric::input_tokens);
  const auto output = sum_of(records, Metric::output_tokens);
  add_rate(total::request_rate, succeeded);
  add_rate(total::input_rate, input);
  add_rate(total::output_rate, output);
  // One shard has only a part of the GPUs' work.
  const auto rate = figures.scalar(total::output_rate);
  if (rate && run.info.gpus && run.info.plan.shard.count == 1)
    figures.add(total::output_rate_per_gpu, *rate / *run.info.gpus);
  add_rate(total::token_rate, input && output ? std::optional(*input + *output) : std::nullopt);
  add_goodput(figures, run, records, window);
  if (const auto hits = reported_hit_rate(run, records))
    figures.add(total::cache_read, 100 * *hits);

  for (const Metric metric : metrics) {
    figures.add(naming(metric), distribution_of(values_of(records, metric)));
  }
  return figures;
}

Figures figures_of(const RunData& run) {
  const Span window = run.window();
  Figures figures = figures_of(run, run.records, window.length(), all_metrics);
  figures.add(chunk_gaps, run.chunk_gaps.distribution());
  if (run.info.has_times()) figures.add(total::concurrency, Concurrency(run.records).over(window));
  for (const auto& [metric, name] : token_totals) figures.add(name, sum_of(run.records, metric));
  if (!run.records.empty() && run.info.has_times()) {
    // As in AIPerf, a successful request ends here at its last token.
    Nanos last{};
    for (const Record* record : run.records) {
      const auto latency = record->metrics[Metric::latency];
      last = std::max(last, latency ? record->start + from_ms(*latency) : record->end);
    }
    figures.add(total::duration, to_seconds(last - run.records.front()->start));
  }
  return figures;
}

}  // namespace replay
