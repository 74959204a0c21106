#include "results/mix/timeline.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace replay {
namespace {

/// Beside decoding requests a prefill takes longer than on an idle server, by up to this share.
constexpr double stretch_allowance = 0.6;

struct Claim {
  Visit* visit = nullptr;
  double left = 0;
};

}  // namespace

Prefills::Prefills(std::span<Visit> visits, const Waits& waits) {
  std::vector<Visit*> by_first;
  by_first.reserve(visits.size());
  for (Visit& visit : visits) by_first.push_back(&visit);
  std::ranges::stable_sort(by_first, {}, &Visit::first);

  // Backwards in time. Of the requests met so far, the one answered earliest has the first claim,
  // and allowances get only the time that no prefill needs.
  std::array<std::vector<Claim>, 2> claims;
  for (double now = 0; !by_first.empty() || !claims[0].empty() || !claims[1].empty();) {
    std::vector<Claim>& stack = claims[claims[0].empty() ? 1 : 0];
    if (!by_first.empty() && (stack.empty() || by_first.back()->first >= now)) {
      Visit* visit = by_first.back();
      by_first.pop_back();
      now = visit->first;
      const double needed = waits.prefill_time(*visit->wait);
      visit->demand = needed / std::max(visit->first - visit->start, 1e-3);
      claims[0].push_back({visit, needed});
      claims[1].push_back({visit, stretch_allowance * needed});
      continue;
    }
    auto& [visit, left] = stack.back();
    const double reach = std::min(std::max(now - left, visit->start), now);
    const double from = by_first.empty() ? reach : std::max(reach, by_first.back()->first);
    if (from < now) stretches_.push_back({from, now, visit->kind});
    visit->prefill += now - from;
    left -= now - from;
    now = from;
    if (from == reach) stack.pop_back();
  }

  std::ranges::reverse(stretches_);
  double done = 0;
  for (Stretch& stretch : stretches_)
    stretch.done_before = std::exchange(done, done + stretch.to - stretch.from);
  for (Visit& visit : visits)
    visit.others_prefill = std::max(within(visit.start, visit.first) - visit.prefill, 0.0);
}

double Prefills::until(double time) const {
  const auto later = std::ranges::upper_bound(stretches_, time, {}, &Stretch::from);
  if (later == stretches_.begin()) return 0;
  const Stretch& last = *std::prev(later);
  return last.done_before + std::min(time, last.to) - last.from;
}

void KindsAtServer::advance(double time) {
  const std::vector<Prefills::Stretch>& stretches = prefills_.all();
  double work = 0;  // The server would have done as much on the others' prompts.
  for (; next_stretch_ < stretches.size() && stretches[next_stretch_].from < time;
       ++next_stretch_) {
    const Prefills::Stretch& stretch = stretches[next_stretch_];
    const double done = std::min(stretch.to, time) - std::max(stretch.from, now_);
    state_of(stretch.kind).prefilled += done;
    state_of(stretch.kind).backlog -= done;
    work += done;
    if (stretch.to > time) break;
  }
  const double passed = time - std::exchange(now_, time);
  for (KindState& kind : kinds_) {
    kind.backlog_without = std::max(kind.backlog_without - work, 0.0);
    kind.demand_time += kind.demand * passed;
    kind.batch_time.streams += kind.batch.streams * passed;
    kind.batch_time.context += (kind.batch.context + (kind.growth * passed / 2)) * passed;
    kind.batch.context += kind.growth * passed;
  }
}

void KindsAtServer::apply(ServerEvent::Type type, const Visit& visit) {
  KindState& own = state_of(visit.kind);
  if (type == ServerEvent::Type::start) {
    own.backlog += visit.prefill;
    own.demand += visit.demand;
    for (KindState& kind : kinds_) kind.backlog_without += &kind != &own ? visit.prefill : 0;
    return;
  }
  if (type == ServerEvent::Type::first_token) own.demand -= visit.demand;
  if (type == ServerEvent::Type::first_token_if_idle || visit.last <= visit.first) return;
  const double sign = type == ServerEvent::Type::first_token ? 1 : -1;
  own.batch.streams += sign;
  own.batch.context += sign * (visit.wait->prompt + (sign < 0 ? visit.output : 0));
  own.growth += sign * visit.output / (visit.last - visit.first);
  if (own.batch.streams == 0) own.batch.context = own.growth = 0;  // Rounding must not add up.
}

}  // namespace replay
