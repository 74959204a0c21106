#include "results/mix/service_order.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace replay {
namespace {

constexpr size_t levels = enum_names<Priority>.size();

/// When the steps ended in which requests from this level down got their first tokens. Those of one
/// step arrive within `blur`.
std::vector<Nanos> first_token_steps(const std::vector<std::pair<const Wait*, size_t>>& requests,
                                     size_t level, Nanos blur) {
  std::vector<Nanos> times;
  for (const auto& [wait, own_level] : requests) {
    if (own_level >= level && wait->is_answered) times.push_back(wait->first);
  }
  std::ranges::sort(times);
  std::vector<Nanos> steps;
  for (const Nanos time : times) {
    if (steps.empty() || time > steps.back() + blur) steps.push_back(time);
  }
  return steps;
}

/// No engine takes the step from a request that has started. So a less urgent request counts as
/// queued only if two more steps answered others of its sort before its own turn came.
void count_at_server(const std::vector<std::pair<const Wait*, size_t>>& requests, Nanos blur,
                     ServiceOrder& order) {
  std::array<std::vector<Nanos>, levels> steps;
  for (size_t level = 1; level < levels; ++level)
    steps.at(level) = first_token_steps(requests, level, blur);
  std::array<Nanos, levels> last_served{};  // Of those that had come, by level.
  size_t come = 0;
  for (const auto& [urgent, level] : requests) {
    const Nanos sent = urgent->record->start;
    for (; requests[come].first->record->start + blur < sent; ++come) {
      const auto& [wait, its_level] = requests[come];
      last_served.at(its_level) = std::max(last_served.at(its_level), wait->first);
    }
    Nanos queued_until{};
    for (size_t lower = level + 1; lower < levels; ++lower)
      queued_until = std::max(queued_until, last_served.at(lower));
    if (queued_until <= sent || !urgent->is_answered) continue;
    const std::vector<Nanos>& ends = steps.at(level + 1);
    if (std::ranges::lower_bound(ends, queued_until - blur) -
            std::ranges::upper_bound(ends, sent + blur) <
        2)
      continue;
    ++order.chances;
    if (urgent->first + blur < queued_until) ++order.passed;
  }
}

}  // namespace

std::optional<ServiceOrder> find_service_order(const RunData& run, const Waits& waits) {
  const auto priority_of = [&](std::string_view kind) {
    return static_cast<size_t>(run.info.priority_of(kind));
  };
  std::set<size_t> used;
  for (const KindRows& kind : run.selected.kinds) used.insert(priority_of(kind.kind));
  if (used.size() < 2 || !run.info.load.body.stream || !run.timed_window()) return std::nullopt;

  const auto& simulation = run.info.simulation;
  ServiceOrder order{.is_off = simulation ? simulation->deployment.queue_order !=
                                                serving::QueueOrder::priority
                                          : run.info.server.engine.ignores_priorities()};
  const Nanos blur = from_ms(std::max(0.3 * waits.fastest(), 1.0));
  for (uint32_t server = 0; server < run.server_count(); ++server) {
    std::vector<std::pair<const Wait*, size_t>> requests;
    for (const Wait* wait : waits.at(server))
      requests.emplace_back(wait, priority_of(kind_label(wait->record->kind)));
    count_at_server(requests, blur, order);
  }
  return order;
}

}  // namespace replay
