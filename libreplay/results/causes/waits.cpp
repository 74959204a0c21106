#include "results/causes/waits.hpp"

#include <algorithm>
#include <cmath>

#include "results/figures.hpp"
#include "results/steady.hpp"

namespace replay {
namespace {

/// A record may hold any number. Times in ms and counts of tokens are cut to this, so that the sums
/// of them stay in range.
constexpr double max_figure = 1e9;

std::optional<Wait> wait_of(const RunData& run, const Record& record) {
  const auto& failure = record.failure;
  if (failure && failure->cause != Cause::timeout && failure->cause != Cause::cancelled)
    return std::nullopt;
  const Metrics& metrics = record.metrics;
  const auto ttft = metrics[Metric::ttft];
  Wait wait{.record = &record,
            .is_answered = !failure || record.first_chunk,
            .at_cap = std::clamp(metrics[Metric::concurrency_wait].value_or(0), 0.0, max_figure),
            .at_server = to_ms(record.first_chunk.value_or(record.end - record.start)),
            .prompt = std::clamp(metrics[Metric::input_tokens].value_or(record.input_length), 1.0,
                                 max_figure)};
  wait.at_server = std::clamp(ttft.value_or(wait.at_server), 0.0, max_figure);
  wait.first = record.start + from_ms(wait.at_server);
  // If the replies do not tell, the hits are taken to be what the trace allows.
  const double ideal = metrics[Metric::ideal_cached].value_or(0);
  const double cached =
      run.cache_reported && !failure ? metrics[Metric::usage_cached].value_or(0) : ideal;
  wait.uncached = std::clamp(wait.prompt - cached, 1.0, wait.prompt);
  wait.missed = std::clamp(ideal - cached, 0.0, wait.uncached - 1);
  return wait;
}

/// What an idle server takes for a request of some size. No run shows that directly, so it is the
/// fastest that any request of that size or more was answered, or a smaller one's time scaled up.
class BestTimes {
 public:
  /// Sizes and times. There is at least one.
  explicit BestTimes(std::vector<std::pair<double, double>> seen) {
    std::ranges::sort(seen);
    double best = HUGE_VAL;
    for (const auto& [size, time] : seen) {
      best = std::min(best, time / std::pow(size, growth));
      points_.push_back({size, time, best});
    }
    for (size_t place = points_.size() - 1; place-- > 0;)
      points_[place].from_here = std::min(points_[place].from_here, points_[place + 1].from_here);
  }

  [[nodiscard]] double of(double size) const {
    const auto larger = std::ranges::lower_bound(points_, size, {}, &Seen::size);
    const double scaled_up = larger == points_.begin()
                                 ? HUGE_VAL
                                 : std::prev(larger)->scale_so_far * std::pow(size, growth);
    return larger == points_.end() ? scaled_up : std::min(larger->from_here, scaled_up);
  }

 private:
  /// It leaves room for a model whose attention costs more than `prefill_work` assumes.
  static constexpr double growth = 1.25;

  struct Seen {
    double size;
    double from_here;
    double scale_so_far;
  };
  std::vector<Seen> points_;
};

/// In prompt tokens. A reply that is not streamed also waits for each output token, which takes
/// about as long as a hundred of the prompt's.
double size_of(const RunData& run, const Wait& wait) {
  if (run.info.load.body.stream) return wait.prefill_work();
  const Record& record = *wait.record;
  const double output = record.metrics[Metric::output_tokens].value_or(record.output_length);
  return wait.prefill_work() + (100 * std::clamp(output, 0.0, max_figure));
}

void estimate_own_times(const RunData& run, std::vector<Wait>& waits) {
  std::vector<std::pair<double, double>> seen;
  for (const Wait& wait : waits) {
    if (wait.is_answered) seen.emplace_back(size_of(run, wait), wait.at_server);
  }
  if (seen.empty()) return;
  const BestTimes best(std::move(seen));
  for (Wait& wait : waits) {
    wait.own = std::min(best.of(size_of(run, wait)), wait.at_server);
    Wait ideal = wait;
    ideal.uncached -= wait.missed;
    wait.own_if_ideal =
        wait.missed > 0 ? std::min(best.of(size_of(run, ideal)), wait.own) : wait.own;
  }
}

/// The least time a token that a server showed, over one request or over several in a row.
double best_time_per_token(std::span<const Wait* const> waits) {
  double best = HUGE_VAL;
  for (const size_t group : {1U, 4U, 16U, 64U}) {
    for (size_t from = 0; from + group <= waits.size(); from += std::max<size_t>(group / 4, 1)) {
      double tokens = 0;
      Nanos last = waits[from]->record->start;
      for (const Wait* wait : waits.subspan(from, group)) {
        if (!wait->is_answered) continue;
        tokens += wait->prefill_work();
        last = std::max(last, wait->first);
      }
      if (tokens > 0) best = std::min(best, to_ms(last - waits[from]->record->start) / tokens);
    }
  }
  return best;
}

}  // namespace

Waits::Waits(const RunData& run) {
  if (!run.timed_window()) return;
  all_.reserve(run.records.size());
  for (const Record* record : run.records) {
    if (const auto wait = wait_of(run, *record)) all_.push_back(*wait);
  }
  estimate_own_times(run, all_);

  std::map<uint32_t, Nanos> next_answers;
  std::optional<double> fastest;
  for (size_t place = all_.size(); place-- > 0;) {
    Wait& wait = all_[place];
    Nanos& next = next_answers.try_emplace(wait.record->url_index, Nanos::max()).first->second;
    wait.next_answer = next;
    if (!wait.is_answered) continue;
    next = std::min(next, wait.first);
    fastest = std::min(fastest.value_or(HUGE_VAL), wait.at_server);
  }
  fastest_ = fastest.value_or(0);

  for (const Wait& wait : all_) {
    auto& [waits, ended_by] = servers_[wait.record->url_index];
    waits.push_back(&wait);
    ended_by.push_back(std::max(wait.record->end, ended_by.empty() ? 0ns : ended_by.back()));
  }
  if (!fastest || !run.info.load.body.stream) return;
  ms_per_token_ = HUGE_VAL;
  for (const auto& [index, server] : servers_)
    ms_per_token_ = std::min(ms_per_token_, best_time_per_token(server.waits));
}

std::span<const Wait* const> Waits::at(uint32_t server) const {
  const auto found = servers_.find(server);
  if (found == servers_.end()) return {};
  return found->second.waits;
}

std::vector<const Wait*> Waits::during(uint32_t server, Span span) const {
  const auto& [waits, ended_by] = servers_.at(server);
  std::vector<const Wait*> found;
  const auto passed = std::ranges::lower_bound(ended_by, span.from) - ended_by.begin();
  for (auto wait = waits.begin() + passed; wait != waits.end(); ++wait) {
    if ((*wait)->record->start > span.to) break;
    if ((*wait)->record->end >= span.from) found.push_back(*wait);
  }
  return found;
}

Backlog Waits::backlog_of(const Wait& wait) const {
  const Nanos sent = wait.record->start;
  Backlog backlog;
  for (const Wait* other : during(wait.record->url_index, {sent, sent})) {
    if (other >= &wait || other->record->end == sent) continue;
    ++backlog.in_flight;
    if (other->first <= sent) continue;
    ++backlog.ahead;
    backlog.ahead_tokens += other->uncached;
  }
  return backlog;
}

double Waits::prefill_time(const Wait& wait) const {
  if (!wait.is_answered || ms_per_token_ == 0) return 0;
  return std::max(ms_per_token_ * wait.prefill_work(), wait.own - fastest_);
}

double Waits::longest_prefill_time(const Wait& wait) const {
  const double usual = prefill_time(wait);
  return std::max(usual, std::min(usual * std::min(wait.prompt / 4000, 6.0), wait.at_server));
}

std::optional<TtftSplit> split_ttft(const Waits& waits, const std::optional<Span>& counted) {
  std::vector<double> own;
  std::vector<double> behind;
  constexpr std::array stages{Metric::prefill_queue, Metric::prefill, Metric::transfer,
                              Metric::decode_queue};
  std::vector<const Record*> staged;
  for (const Wait& wait : waits.all()) {
    if (!wait.record->metrics[Metric::ttft] || !is_due_within(*wait.record, counted)) continue;
    own.push_back(wait.own);
    behind.push_back(wait.behind_others());
    if (wait.record->metrics[stages.front()]) staged.push_back(wait.record);
  }
  if (own.empty()) return std::nullopt;
  TtftSplit split{distribution_of(std::move(own)).value_or(Distribution()),
                  distribution_of(std::move(behind)).value_or(Distribution())};
  if (staged.empty()) return split;
  for (const Metric stage : stages)
    split.stages.push_back(distribution_of(values_of(staged, stage)).value_or(Distribution()));
  return split;
}

std::span<const Wait> Waits::all() const { return all_; }

}  // namespace replay
