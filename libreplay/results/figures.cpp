#include "results/figures.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "results/goodput.hpp"

namespace replay {
namespace {

template <typename T>
std::optional<T> find(const Figures& figures, const Naming& name) {
  const auto tag_of = [](const Figure& figure) { return figure.name.tag; };
  const auto figure = std::ranges::find(figures.all, name.tag, tag_of);
  if (figure == figures.all.end()) return std::nullopt;
  return std::get<T>(figure->value);
}

double count_good(const RunData& run, Records records) {
  return static_cast<double>(std::ranges::count_if(
      records, [&](const Record* record) { return meets_objectives(run, *record); }));
}

}  // namespace

void Figures::add(const Naming& name, const std::optional<double>& value) {
  if (value) all.push_back({name, *value});
}

void Figures::add(const Naming& name, const std::optional<Distribution>& value) {
  if (value) all.push_back({name, *value});
}

void Figures::set(const Naming& name, const std::optional<double>& value) {
  std::erase_if(all, [&](const Figure& figure) { return figure.name.tag == name.tag; });
  add(name, value);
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
  values.reserve(records.size());
  for (const Record* record : records) {
    if (const auto value = record->metrics[metric]) values.push_back(*value);
  }
  return values;
}

std::optional<double> sum_of(Records records, Metric metric) {
  std::optional<double> sum;
  for (const Record* record : records) {
    if (const auto value = record->metrics[metric]) sum = sum.value_or(0) + *value;
  }
  return sum;
}

Figures figures_of(const RunData& run, Records records, Nanos window,
                   std::span<const Metric> metrics) {
  const Work work{
      static_cast<double>(std::ranges::count(records, Outcome::succeeded, &Record::outcome)),
      count_good(run, records), sum_of(records, Metric::input_tokens),
      sum_of(records, Metric::output_tokens)};
  return figures_of(run, records, work, window, metrics);
}

Figures figures_of(const RunData& run, Records records, const Work& work, Nanos window,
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
    if (amount || work.requests == 0)
      figures.add(name, ratio(amount.value_or(0), to_seconds(window)));
  };
  const auto& [requests, good, input, output] = work;
  add_rate(total::request_rate, requests);
  add_rate(total::input_rate, input);
  add_rate(total::output_rate, output);
  // One shard has only a part of the GPUs' work.
  const auto rate = figures.scalar(total::output_rate);
  if (rate && run.info.gpus && run.info.plan.shard.count == 1)
    figures.add(total::output_rate_per_gpu, *rate / *run.info.gpus);
  add_rate(total::token_rate, input && output ? std::optional(*input + *output) : std::nullopt);
  if (!run.info.rules.slos.empty()) {
    figures.add(total::good_requests, count_good(run, records));
    figures.add(total::goodput, ratio(good, to_seconds(window)));
  }
  if (const auto hits = reported_hit_rate(run, records))
    figures.add(total::cache_read, 100 * *hits);

  for (const Metric metric : metrics) {
    figures.add(naming(metric), distribution_of(values_of(records, metric)));
  }
  return figures;
}

Figures figures_of(const RunData& run) {
  const Span window = run.measured_window();
  Figures figures = figures_of(run, run.measured_records(), window.length(), all_metrics);
  figures.add(chunk_gaps, run.chunk_gaps.distribution());
  figures.add(total::concurrency, Concurrency(run).over(window));
  add_totals(run, run.measured_records(), figures);
  return figures;
}

void add_totals(const RunData& run, Records records, Figures& figures) {
  for (const auto& [metric, name] : token_totals) figures.add(name, sum_of(records, metric));
  if (!records.empty() && run.timed_window()) {
    // As in AIPerf, a successful request ends here at its last token.
    Nanos last{};
    for (const Record* record : records) {
      const auto latency = record->metrics[Metric::latency];
      last = std::max(last, latency ? record->start + from_ms(*latency) : record->end);
    }
    figures.add(total::duration, to_seconds(last - records.front()->start));
  }
}

HitRates hit_rates(const RunData& run, Records records) {
  double sent = 0;
  for (const Record* record : records) {
    // What a recording left out of its trace has no ideal hit to count.
    if (!run.is_recording() || record->trace_line > 0) sent += record->input_length;
  }
  const auto share = [&](Metric metric) {
    const auto hits = sum_of(records, metric);
    const auto is_known = [&](const Record* record) { return record->metrics[metric].has_value(); };
    return hits && std::ranges::all_of(records, is_known) ? ratio(*hits, sent) : std::nullopt;
  };
  return {share(Metric::ideal_cached), share(Metric::predicted_cached),
          reported_hit_rate(run, records)};
}

std::optional<double> reported_hit_rate(const RunData& run, Records records) {
  if (!run.cache_reported) return std::nullopt;
  const auto rate = ratio(sum_of(records, Metric::usage_cached).value_or(0),
                          sum_of(records, Metric::usage_prompt).value_or(0));
  return rate <= 1.0 ? rate : std::nullopt;
}

double unexplained_hits(const RunData& run) {
  // Summed with their signs: requests that overtake each other swap their hits.
  double excess = 0;
  double prompts = 0;
  for (const Record* record : run.records) {
    const auto prompt = record->metrics[Metric::usage_prompt];
    const auto ideal = record->metrics[Metric::ideal_cached];
    if (!prompt || !ideal || record->length_guessed) continue;
    const double added = std::max(*prompt - record->input_length, 0.0);
    const double beyond = record->metrics[Metric::usage_cached].value_or(0) - *ideal;
    excess += beyond > 0 ? std::max(beyond - added, 0.0) : beyond;
    prompts += *prompt;
  }
  return std::max(ratio(excess, prompts).value_or(0), 0.0);
}

bool no_prompt_was_new(const RunData& run) {
  const auto added = static_cast<double>(run.info.server.template_tokens.value_or(64));
  bool any = false;
  for (const Record* record : run.records) {
    const auto prompt = record->metrics[Metric::usage_prompt];
    if (!prompt) continue;
    const double beyond_template = record->metrics[Metric::usage_cached].value_or(0) - added;
    if (beyond_template <= std::max((*prompt - added) / 2, 0.0)) return false;
    any = true;
  }
  return any;
}

Concurrency::Concurrency(const RunData& run) : is_timed_(run.timed_window().has_value()) {
  steps_.reserve(2 * run.records.size());
  for (const Record* record : run.records) {
    steps_.push_back({record->start, 1});
    steps_.push_back({record->end, -1});
  }
  std::ranges::sort(steps_, {}, &Step::time);
  int64_t level = 0;
  for (Step& step : steps_) step.level = level += step.level;
}

std::optional<Distribution> Concurrency::over(Span window) const {
  if (!is_timed_ || window.length() <= 0ns) return std::nullopt;
  std::map<int64_t, Nanos> time_at;
  auto step = std::ranges::upper_bound(steps_, window.from, {}, &Step::time);
  Step current{window.from, step == steps_.begin() ? 0 : std::prev(step)->level};
  for (; step != steps_.end() && step->time < window.to; current = *step++) {
    if (step->time > current.time) time_at[current.level] += step->time - current.time;
  }
  time_at[current.level] += window.to - current.time;

  const auto whole = static_cast<double>(window.length().count());
  Distribution result{.min = static_cast<double>(time_at.begin()->first),
                      .max = static_cast<double>(time_at.rbegin()->first)};
  double mean_square = 0;
  double passed = 0;
  size_t next_rank = 0;
  for (const auto& [count, time] : time_at) {
    const auto level = static_cast<double>(count);
    const double share = static_cast<double>(time.count()) / whole;
    result.mean += level * share;
    mean_square += level * level * share;
    passed += static_cast<double>(time.count());
    while (next_rank < percentile_ranks.size() &&
           passed * 100 >= percentile_ranks.at(next_rank) * whole) {
      result.percentiles.at(next_rank++) = level;
    }
  }
  result.deviation = std::sqrt(std::max(mean_square - (result.mean * result.mean), 0.0));
  return result;
}

Nanos window_width(Nanos span) {
  for (const Nanos width : {1s, 2s, 5s, 10s, 30s, 60s, 120s, 300s, 600s}) {
    if (span <= 75 * width) return width;
  }
  return std::chrono::ceil<std::chrono::hours>(span / 75);
}

Nanos window_width(const RunData& run) {
  if (run.records.empty()) return window_width(run.window().length());
  return window_width(std::ranges::max(run.records, {}, &Record::end)->end -
                      run.records.front()->start);
}

std::vector<Slice> slices_of(const RunData& run, Nanos width) {
  if (run.records.empty()) return {};
  const Nanos origin = run.records.front()->start;
  const Nanos last = std::ranges::max(run.records, {}, &Record::end)->end;
  std::vector<Slice> slices;
  for (Records left = run.records; !left.empty();) {
    const Nanos from = origin + (left.front()->start - origin) / width * width;
    const Records inside(left.begin(),
                         std::ranges::lower_bound(left, from + width, {}, &Record::start));
    left = left.subspan(inside.size());
    slices.push_back({{from, std::min(from + width, last)}, from + width <= last, inside});
  }
  return slices;
}

Figures figures_of(const RunData& run, const Slice& slice, const Concurrency& concurrency) {
  constexpr std::array metrics{Metric::ttft, Metric::itl, Metric::latency};  // As in AIPerf's.
  Figures figures = figures_of(run, slice.records, slice.time.length(), metrics);
  figures.add(total::concurrency, concurrency.over(slice.time));
  return figures;
}

}  // namespace replay
