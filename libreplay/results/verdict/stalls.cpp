#include "results/verdict/stalls.hpp"

#include <algorithm>
#include <map>

namespace replay {
namespace {

/// The stretches in which the server owed an answer. A dead server fails each request at once, so
/// the idle time after a failure counts too, unless it is long and the next request succeeds.
std::vector<Span> find_waiting(const RunData& run) {
  std::vector<Span> spans;
  bool ended_in_failure = false;
  for (const Record* record : run.records) {
    const bool failed = record->outcome() == Outcome::failed;
    const Nanos idle = spans.empty() ? Nanos::max() : record->start - spans.back().to;
    if (idle > 0ns && !(ended_in_failure && (failed || idle <= run.info.rules.stall))) {
      spans.push_back({record->start, record->start});
    }
    if (record->end < spans.back().to) continue;
    spans.back().to = record->end;
    ended_in_failure = failed;
  }
  return spans;
}

}  // namespace

std::vector<Span> find_stalls(const RunData& run) {
  std::vector<Span> stalls;
  const auto note = [&](Span silence) {
    if (silence.length() > run.info.rules.stall) stalls.push_back(silence);
  };
  auto signal = run.signals.begin();
  Nanos heard_until{};
  for (const Span& waiting : find_waiting(run)) {
    heard_until = std::max(heard_until, waiting.from);
    for (; signal != run.signals.end() && signal->from <= waiting.to; ++signal) {
      note({heard_until, signal->from});
      heard_until = std::max(heard_until, signal->to);
    }
    note({heard_until, waiting.to});
  }
  return stalls;
}

std::vector<Outage> find_outages(const RunData& run) {
  std::vector<Outage> outages;
  std::map<uint32_t, size_t> ongoing;  // From a server to its place in `outages`.
  for (const Record* record : run.records) {
    if (!record->failure || record->failure->cause != Cause::connect) {
      ongoing.erase(record->url_index);
      continue;
    }
    const auto [place, is_new] = ongoing.try_emplace(record->url_index, outages.size());
    if (is_new) outages.push_back({{record->start, record->end}});
    Outage& outage = outages[place->second];
    outage.time.to = std::max(outage.time.to, record->end);
    ++outage.requests;
  }
  std::erase_if(outages, [](const Outage& outage) { return outage.requests < 2; });
  return outages;
}

}  // namespace replay
