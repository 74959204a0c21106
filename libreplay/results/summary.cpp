#include "results/summary.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "base/parallel.hpp"
#include "results/server/tested.hpp"
#include "trace/trace.hpp"

namespace replay {
namespace {

constexpr std::array kind_metrics{Metric::ttft,
                                  Metric::itl,
                                  Metric::latency,
                                  Metric::ttft_from_due,
                                  Metric::latency_from_due,
                                  Metric::ttft_from_ready,
                                  Metric::latency_from_ready,
                                  Metric::longest_stall,
                                  Metric::output_rate,
                                  Metric::input_tokens,
                                  Metric::output_tokens,
                                  Metric::lateness,
                                  Metric::concurrency_wait};

constexpr std::array server_metrics{Metric::ttft,
                                    Metric::itl,
                                    Metric::latency,
                                    Metric::ttft_from_ready,
                                    Metric::latency_from_ready,
                                    Metric::input_tokens};

/// Of the whole run or, if `window` has a span, of that.
Group group_of(const RunData& run, std::string name, Records records, const SteadyWindow& window,
               std::span<const Metric> metrics) {
  if (!window.span) {
    records = run.measured_among(records);
    return {std::move(name), figures_of(run, records, run.measured_window().length(), metrics),
            hit_rates(run, records), reading_of(records)};
  }
  std::vector<const Record*> counted(records.begin(), records.end());
  std::erase_if(counted,
                [&](const Record* record) { return !is_due_within(*record, window.counted); });
  const Work work = work_within(run, records, *window.span);
  return {std::move(name), figures_of(run, counted, work, window.span->length(), metrics),
          hit_rates(run, counted), reading_of(counted)};
}

std::vector<Group> group_by_kind(const RunData& run, const SteadyWindow& window = {}) {
  std::map<std::string, std::vector<const Record*>> by_kind;
  for (const Record* record : run.records) by_kind[kind_label(record->kind)].push_back(record);
  std::map<std::string, uint64_t> offered;
  for (const auto& [kind, rows] : run.selected.kinds) {
    offered[kind] = rows;
    by_kind.try_emplace(kind);  // A kind with no record must not go unseen.
  }
  if (by_kind.size() == 1 && by_kind.begin()->first == kind_label("")) return {};
  std::vector<Group> groups;
  groups.reserve(by_kind.size());
  for (const auto& [kind, records] : by_kind) {
    Group& group = groups.emplace_back(group_of(run, kind, records, window, kind_metrics));
    if (!offered.contains(kind)) continue;
    group.offered = offered[kind];
    group.served_share = ratio(
        static_cast<double>(std::ranges::count(records, Outcome::succeeded, &Record::outcome)),
        static_cast<double>(offered[kind]));
  }
  return groups;
}

/// What the figures of all requests together would hide.
void warn_of_kinds(Summary& summary) {
  std::vector<std::string>& warnings = summary.verdict.warnings;
  std::vector<const Group*> kinds;
  for (const Group& kind : summary.kinds) {
    if (kind.served_share && kind.offered >= 10U) kinds.push_back(&kind);
  }
  if (!kinds.empty() && !summary.verdict.partial) {
    const auto [worst, best] = std::ranges::minmax(kinds, {}, &Group::served_share);
    if (worst->served_share < best->served_share.value_or(0) - 0.2) {
      warnings.push_back(fmt::format(
          "the kind {} was starved: {} of its {} succeeded, against {} for {}", worst->name,
          format_share(worst->served_share), count_of(worst->offered.value_or(0), "request"),
          format_share(best->served_share), best->name));
    }
  }
  // Where the settings show it, the run has said so before its start.
  if (const auto& order = summary.service_order;
      order && order->shows_no_effect() && !order->is_off) {
    warnings.push_back(fmt::format(
        "priority had no effect: of {} that came while a less urgent one was queued, {} went ahead "
        "of it; start vLLM with --scheduling-policy priority, or SGLang with "
        "--enable-priority-scheduling",
        count_of(order->chances, "request"), format_count(order->passed)));
  }
}

/// URLs that differ only in their credentials or query have one name, and so one group.
std::vector<Group> group_by_server(const RunData& run, const SteadyWindow& window = {}) {
  std::vector<Group> groups;
  std::map<std::string, std::vector<const Record*>> by_name;
  std::vector<std::vector<const Record*>*> by_index;
  for (uint32_t index = 0; index < run.server_count(); ++index) {
    const auto [entry, is_new] = by_name.try_emplace(run.server_name(index));
    if (is_new) groups.push_back({entry->first});
    by_index.push_back(&entry->second);
  }
  for (const Record* record : run.records) {
    if (record->url_index < by_index.size()) by_index[record->url_index]->push_back(record);
  }
  for (Group& group : groups)
    group = group_of(run, group.name, by_name[group.name], window, server_metrics);
  return groups;
}

std::vector<ErrorGroup> group_errors(const RunData& run) {
  std::vector<ErrorGroup> groups;
  for (const Record* record : run.records) {
    if (!record->failure || record->outcome() != Outcome::failed) continue;
    const Failure& failure = *record->failure;
    auto group = std::ranges::find_if(groups, [&](const ErrorGroup& other) {
      return other.example.cause == failure.cause && other.example.code == failure.code;
    });
    if (group == groups.end())
      group = groups.insert(group, {failure, record->trace_line, 0, record->turn_name()});
    ++group->count;
  }
  std::ranges::stable_sort(groups, std::greater(), &ErrorGroup::count);
  return groups;
}

/// AIPerf's figure for a Weka trace counts ids in their recorded order, whatever was really sent.
void add_theoretical_hits(const RunData& run, Figures& figures) {
  Figure::Fraction ids;
  for (const Record* record : run.measured_records()) {
    if (record->failure || !record->tree) continue;
    ids.sum += record->tree->seen_ids;
    ids.count += record->tree->ids;
  }
  if (const auto share = ratio(static_cast<double>(ids.sum), static_cast<double>(ids.count)))
    figures.all.push_back({total::ideal_hits, 100 * *share, ids});
}

AiperfCoverage aiperf_coverage(const RunData& run) {
  const Nanos duration = expected_duration(run);
  const Nanos start = run.measured_window().from;
  const auto extend = [&](double& covered, Nanos time) {
    const auto share = ratio(to_seconds(time - start), to_seconds(duration));
    covered = std::clamp(share.value_or(1), covered, 1.0);
  };
  AiperfCoverage coverage;
  for (const Record* record : run.measured_records()) {
    const auto ttft = record->metrics[Metric::ttft];
    if (ttft) extend(coverage.ttft, record->start + from_ms(*ttft));
    if (record->metrics[Metric::itl]) extend(coverage.itl, record->end);
  }
  return coverage;
}

void estimate_stages(const RunData& run, Summary& summary) {
  constexpr double fewest_sightings = 10;
  const ServerActivity& whole = summary.server.whole;
  const auto ttft = summary.overall.figures.distribution(naming(Metric::ttft));
  if (!whole.stages || !ttft || run.info.simulation) return;
  const double scrapes = to_ms(whole.time.length()) / to_ms(run.info.server.metrics.interval);
  for (const Stage stage : ttft_stages) {
    const double requests = whole.stages->mean_in(stage);
    if (requests * scrapes < fewest_sightings) continue;
    summary.estimated_stage_ms.at(static_cast<size_t>(stage)) =
        ttft->mean * requests / whole.stages->before_first_token();
  }
}

}  // namespace

std::optional<double> Summary::good_share() const {
  const auto good = leading().overall.figures.scalar(total::good_requests);
  return good ? ratio(*good, static_cast<double>(rows.selected - rows_outside)) : std::nullopt;
}

Nanos expected_duration(const RunData& run) {
  // A count of requests must not let a few seconds pass for a scenario's hour.
  const Pacing& pacing = run.info.load.pacing;
  const Nanos whole = run.info.aiperf.scenario && pacing.lanes ? pacing.duration.value_or(0ns)
                                                               : run.selected.duration;
  return std::max(whole - run.info.aiperf.measurement_start.value_or(0ns), 0ns);
}

Summary judge_only(const RunData& run) {
  Summary summary;
  const SteadyWindow& window = summary.window = find_steady_window(run);
  summary.backlog = judge_backlog(run, window);
  summary.rows = count_rows(run);
  summary.delivery = delivery_of(run, window.counted);
  summary.slos = judge_slos(run, window.counted);
  summary.verdict = judge(run, summary.rows, summary.delivery, summary.slos);
  return summary;
}

Summary summarize(const RunData& run, const Waits& waits) {
  Summary summary = judge_only(run);
  const SteadyWindow& window = summary.window;
  const auto sum_up_groups = [&] {
    summary.kinds = group_by_kind(run);
    summary.servers = group_by_server(run);
    if (window.span) {
      summary.steady = {group_of(run, "", run.records, window, kind_metrics),
                        group_by_kind(run, window)};
    }
    if (window.counted) {
      summary.steady.servers = group_by_server(run, window);
      summary.steady.ttft_split = split_ttft(waits, window.counted);
    }
  };
  const auto sum_up_all = [&] {
    summary.overall = {"", figures_of(run), hit_rates(run, run.measured_records())};
  };
  const auto explain = [&] {
    summary.misses = find_run_misses(run);
    summary.server = server_figures(run);
    summary.ttft_split = split_ttft(waits, std::nullopt);
    summary.causes = find_causes(run, waits, summary.slos);
    summary.interference = find_interference(run, waits);
    summary.service_order = find_service_order(run, waits);
  };
  side_by_side({explain, sum_up_groups, sum_up_all});
  summary.errors = group_errors(run);
  summary.coverage = aiperf_coverage(run);
  summary.agents = agent_figures(run);
  summary.engine = engine_tested(run);
  estimate_stages(run, summary);
  warn_of_kinds(summary);
  if (run.info.load.trees) {
    add_theoretical_hits(run, summary.overall.figures);
  } else if (const auto ideal = summary.overall.cache.ideal) {
    summary.overall.figures.add(total::ideal_hits, 100 * *ideal);
  }
  std::ranges::copy(summary.server.warnings, std::back_inserter(summary.verdict.warnings));
  ClientCounts client;
  for (const Record* record : run.records) {
    summary.rows_outside +=
        is_due_within(*record, window.counted) && run.is_measured(*record) ? 0U : 1U;
    summary.estimated += record->estimated ? 1 : 0;
    client.resent += record->resent ? 1 : 0;
    client.shared_first_reads += record->first_read_chunks > 1 ? 1 : 0;
  }
  if (run.is_replay()) summary.client = client;
  return summary;
}

std::optional<Submission> judge_submission(const RunData& run, const Summary& summary) {
  if (!run.info.aiperf.scenario) return std::nullopt;
  Submission submission;
  // `replay run`'s own flags can break a rule after the scenario has been checked.
  const BodyOptions& body = run.info.load.body;
  if (run.info.aiperf.is_overridden || !body.stream || !body.ignore_eos)
    submission.invalid_reasons.emplace_back("unsafe_override");
  uint64_t overflows = 0;
  for (const ErrorGroup& group : summary.errors) {
    if (group.example.cause == Cause::context_overflow) overflows += group.count;
  }
  if (overflows * 100 > summary.rows.succeeded + summary.rows.failed)
    submission.invalid_reasons.emplace_back("context_overflow_rate_exceeded");
  if (summary.verdict.partial) submission.invalid_reasons.emplace_back("run_cancelled");
  submission.coverage_applies =
      !summary.verdict.partial &&
      run.info.load.pacing.duration >= 900s + run.info.aiperf.measurement_start.value_or(0ns);
  submission.coverage_fails =
      submission.coverage_applies &&
      std::max(summary.coverage.ttft, summary.coverage.itl) < aiperf_min_coverage;
  if (submission.coverage_fails)
    submission.invalid_reasons.emplace_back("insufficient_profile_metric_coverage");
  return submission;
}

Summary summarize(const RunData& run) { return summarize(run, Waits(run)); }

}  // namespace replay
