#include "results/agents.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "results/figures.hpp"

namespace replay {
namespace {

std::vector<AgentTask> tasks_of(const RunData& run) {
  std::vector<AgentTask> tasks;
  std::map<uint32_t, std::pair<size_t, uint64_t>> plays;  // Each one's place, and its successes.
  for (const Record* record : run.records) {
    if (!record->tree) continue;
    const auto [entry, is_new] = plays.try_emplace(record->conversation, tasks.size(), 0);
    auto& [place, successes] = entry->second;
    if (is_new)
      tasks.push_back({record->tree->trace, record->lane(), {record->start, record->start}});
    AgentTask& task = tasks[place];
    task.waiting += std::max(record->end - std::max(record->start, task.time.to), 0ns);
    task.time.to = std::max(task.time.to, record->end);
    ++task.requests;
    if (!record->failure) ++successes;
    task.is_whole = successes == record->tree->tree_requests;
    (record->tree->kind == StreamKind::root ? task.root_requests : task.child_requests)
        .push_back({record->start, record->end});
  }
  return tasks;
}

std::vector<ThinkBand> bands_by_think_time(const RunData& run) {
  constexpr std::array<Nanos, 6> edges{0s, 1s, 10s, 30s, 1min, 5min};
  std::array<std::vector<const Record*>, edges.size()> members;
  std::map<std::pair<uint32_t, uint32_t>, const Record*> latest;  // By play and stream.
  for (const Record* record : run.records) {
    if (!record->tree) continue;
    const Record* before =
        std::exchange(latest[{record->conversation, record->tree->stream}], record);
    if (before == nullptr || before->failure || record->failure) continue;
    const auto* above = std::ranges::upper_bound(edges, std::max(record->start - before->end, 0ns));
    members.at(static_cast<size_t>(above - edges.begin()) - 1).push_back(record);
  }
  std::vector<ThinkBand> bands;
  for (size_t i = 0; i < edges.size(); ++i) {
    const std::vector<const Record*>& records = members.at(i);
    if (records.empty()) continue;
    const auto ttft = distribution_of(values_of(records, Metric::ttft));
    bands.push_back({edges.at(i),
                     i + 1 < edges.size() ? std::optional(edges.at(i + 1)) : std::nullopt,
                     records.size(), hit_rates(run, records),
                     ttft ? std::optional(ttft->percentile(50)) : std::nullopt});
  }
  return bands;
}

}  // namespace

std::optional<AgentFigures> agent_figures(const RunData& run) {
  if (!run.info.load.trees || !run.timed_window()) return std::nullopt;
  AgentFigures figures{
      .tasks = tasks_of(run),
      .overflows = static_cast<uint64_t>(std::ranges::count_if(run.records, &Record::overflowed)),
      .by_think_time = bands_by_think_time(run)};
  std::set<std::string_view> traces;
  std::vector<double> durations;
  std::vector<double> waits;
  double all_time = 0;
  double all_waiting = 0;
  for (const AgentTask& task : figures.tasks) {
    traces.insert(task.trace);
    all_time += to_seconds(task.time.length());
    all_waiting += to_seconds(task.waiting);
    if (!task.is_whole) continue;
    durations.push_back(to_seconds(task.time.length()));
    waits.push_back(to_seconds(task.waiting));
  }
  figures.traces_seen = traces.size();
  figures.waiting_share = ratio(all_waiting, all_time);
  figures.task_duration = distribution_of(std::move(durations));
  figures.task_waiting = distribution_of(std::move(waits));
  return figures;
}

}  // namespace replay
