#include "results/verdict/stalls.hpp"

#include <algorithm>
#include <map>

namespace replay {
namespace {

/// For each request, until when its wait was the server's silence. Once a later request has been
/// answered, the server is alive and has only lost this one.
std::vector<Nanos> ends_of_waits(const RunData& run) {
  std::vector<Nanos> ends(run.records.size());
  Nanos later_answer = Nanos::max();
  for (size_t place = ends.size(); place-- > 0;) {
    const Record& record = *run.records[place];
    ends[place] = record.failure ? std::min(record.end, later_answer) : record.end;
    const auto ttft = record.metrics[Metric::ttft];
    if (!record.failure)
      later_answer = std::min(later_answer, ttft ? record.start + from_ms(*ttft) : record.end);
  }
  return ends;
}

/// The stretches in which the server owed an answer. A dead server fails each request at once, so
/// the idle time after a failure counts too, unless it is long and the next request succeeds.
std::vector<Span> find_waiting(const RunData& run) {
  const std::vector<Nanos> ends = ends_of_waits(run);
  std::vector<Span> spans;
  bool ended_in_failure = false;
  for (size_t place = 0; place < ends.size(); ++place) {
    if (is_stray_failure(run, place)) continue;
    const Record& record = *run.records[place];
    const bool failed = record.outcome() == Outcome::failed;
    const Nanos idle = spans.empty() ? Nanos::max() : record.start - spans.back().to;
    if (idle > 0ns && !(ended_in_failure && (failed || idle <= run.info.rules.stall))) {
      spans.push_back({record.start, record.start});
    }
    if (ends[place] < spans.back().to) continue;
    spans.back().to = ends[place];
    ended_in_failure = failed;
  }
  return spans;
}

}  // namespace

bool is_stray_failure(const RunData& run, size_t place) {
  const auto& records = run.records;
  if (records.size() < 2 || !records[place]->failure || (place > 0 && records[place - 1]->failure))
    return false;
  if (place + 1 == records.size()) return true;
  const Record& next = *records[place + 1];
  const bool was_held =
      !run.info.plan.selected.times_known || run.info.load.pacing.is_closed_loop() ||
      next.metrics[Metric::concurrency_wait] > 0.0 || next.metrics[Metric::turn_wait] > 0.0;
  return !next.failure && !(was_held && next.start >= records[place]->end);
}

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

std::vector<bool> found_no_server(const RunData& run) {
  std::vector<bool> found;
  std::map<uint32_t, Nanos> busy_until;  // By server.
  for (const Record* record : run.records) {
    Nanos& until = busy_until[record->url_index];
    const auto& failure = record->failure;
    if (record->outcome() != Outcome::failed) until = std::max(until, record->end);
    const bool is_502 = failure && failure->cause == Cause::http_status && failure->code == 502;
    found.push_back(is_502 ? until <= record->end : failure && failure->cause == Cause::connect);
  }
  return found;
}

std::vector<Outage> find_outages(const RunData& run) {
  const std::vector<bool> is_gone = found_no_server(run);
  std::vector<Outage> outages;
  std::map<uint32_t, size_t> ongoing;  // From a server to its place in `outages`.
  for (size_t number = 0; const Record* record : run.records) {
    if (!is_gone[number++]) {
      ongoing.erase(record->url_index);
      continue;
    }
    const auto [place, is_new] = ongoing.try_emplace(record->url_index, outages.size());
    if (is_new) outages.push_back({{record->start, record->end}, 0, record->url_index});
    Outage& outage = outages[place->second];
    outage.time.to = std::max(outage.time.to, record->end);
    ++outage.requests;
    outage.has_gateway |= record->failure && record->failure->code;
  }
  std::erase_if(outages, [](const Outage& outage) { return outage.requests < 2; });
  return outages;
}

}  // namespace replay
