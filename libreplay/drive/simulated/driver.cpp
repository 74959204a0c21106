#include "drive/simulated/driver.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include <fmt/format.h>

#include "base/hash.hpp"
#include "base/text.hpp"
#include "record/measure.hpp"
#include "schedule/virtual_run.hpp"

namespace replay {
namespace {

/// How long a server takes to turn a request away.
constexpr Nanos refusal_time = 1ms;

void remove_times(Record& record) {
  for (const Metric metric : all_metrics) {
    const std::string_view unit = naming(metric).unit;
    if (unit == "ms" || contains(unit, "/sec")) record.metrics.clear(metric);
  }
  record.chunks.clear();
  record.end = record.start;
}

void add_stages(const serving::StageTimes& stages, Nanos ttft, Metrics& metrics) {
  metrics.set(Metric::prefill_queue, to_ms(stages.prefill_queue));
  metrics.set(Metric::prefill, to_ms(stages.prefill));
  metrics.set(Metric::transfer, to_ms(stages.transfer));
  metrics.set(Metric::decode_queue,
              to_ms(ttft - stages.prefill_queue - stages.prefill - stages.transfer));
}

class SimulatedDriver {
 public:
  SimulatedDriver(const SimulatedJob& job, Scheduler& scheduler)
      : job_(job), scheduler_(scheduler), client_(scheduler), now_(job.origin) {}

  Nanos run() {
    for (Closing closing = Closing::none; true;) {
      if (job_.should_stop()) scheduler_.stop();
      scheduler_.heard(std::max(job_.cluster.counts().last_step_end - job_.origin, 0ns));
      closing = scheduler_.check_deadline(now_ - job_.origin);
      if (closing != Closing::none) {
        while (!flights_.empty()) end(flights_.begin()->second, cancellation(closing, scheduler_));
      }
      if (!advance()) return now_;
    }
  }

 private:
  struct Flight {
    Dispatch dispatch;
    Nanos start{};
    serving::Request request;
    bool is_refused = false;
  };

  [[nodiscard]] Nanos absolute(Nanos time) const {
    return time == Nanos::max() ? time : job_.origin + time;
  }

  /// Goes on to the next thing that concerns the client. Returns false if there is none.
  bool advance() {
    const Nanos refusal = refusals_.empty() ? Nanos::max() : refusals_.front().first;
    const Nanos timeout = flights_.empty()
                              ? Nanos::max()
                              : flights_.begin()->second.start + scheduler_.pacing().timeout;
    const Nanos next_end = std::min({job_.cluster.next_event(), refusal, timeout});
    const Nanos send = absolute(client_.next_time(next_end - job_.origin));
    if (flights_.empty() && send == Nanos::max()) return false;
    const Nanos sample = job_.samples != nullptr ? job_.samples->next_time() : Nanos::max();
    const Nanos time = std::min({send, refusal, timeout, sample, absolute(scheduler_.deadline())});

    if (job_.cluster.next_event() <= time) {
      for (const serving::Request* request : job_.cluster.run_until(time)) {
        now_ = request->last_token;
        end(flights_.at(request->id), std::nullopt);
      }
      return true;
    }
    now_ = time;
    if (time == refusal) {
      refuse();
    } else if (time == timeout) {
      Flight& flight = flights_.begin()->second;
      job_.cluster.count_until(now_);
      end(flight, timeout_failure(scheduler_.pacing().timeout, flight.request.generated));
    } else if (time == sample) {
      job_.samples->take(job_.cluster, now_);
    } else if (time == send) {
      if (const auto dispatch = client_.act()) start(*dispatch);
    }
    return true;
  }

  void start(const Dispatch& dispatch) {
    const Row& row = job_.trace.rows[dispatch.row];
    const uint32_t stream = job_.trace.stream_of(row).number;
    const uint64_t id = started_++;
    Flight& flight = flights_[id] = {
        dispatch,
        now_,
        {.id = id,
         .tokens = job_.tokens.add(row, dispatch.play.prefix_set),
         .prompt_tokens = row.prompt_length() + job_.cluster.deployment().template_tokens,
         .output_tokens = dispatch.output_length(row),
         .session = hash_numbers({dispatch.play.number, stream}),
         .tenant = tenant_of(job_.trace, row),
         .pool = job_.pool_of_kind[row.kind],
         .keeps_token_times = job_.has_times}};
    serving::Request& request = flight.request;
    job_.on_start(dispatch);
    flight.is_refused =
        job_.max_context && request.prompt_tokens + request.output_tokens > *job_.max_context;
    if (flight.is_refused) {
      refusals_.emplace_back(now_ + refusal_time, id);
      return;
    }
    if (job_.has_times) request.token_times.reserve(std::min(request.output_tokens, 4096U));
    job_.cluster.submit(request, now_);
  }

  void refuse() {
    const auto flight = flights_.find(refusals_.front().second);
    refusals_.pop_front();
    if (flight == flights_.end()) return;
    const serving::Request& request = flight->second.request;
    end(flight->second,
        Failure{Cause::context_overflow,
                fmt::format("the --max-context is {} tokens, and this request needs {}",
                            job_.max_context.value_or(0),
                            request.prompt_tokens + request.output_tokens)});
  }

  void end(Flight& flight, std::optional<Failure> failure) {
    serving::Request& request = flight.request;
    if (failure && !flight.is_refused) job_.cluster.cancel(request, now_);
    // The tokens of a speculative step come in one chunk.
    if (job_.cluster.deployment().speculates())
      request.token_times.erase(std::ranges::unique(request.token_times).begin(),
                                request.token_times.end());
    Reply reply{.chunks = std::move(request.token_times),
                .end = now_ - flight.start,
                .streamed = true,
                .usage = {.prompt = request.prompt_tokens,
                          .completion = request.generated,
                          .total = request.known_tokens(),
                          .cached = request.cached_tokens},
                .tokens_shown = static_cast<double>(request.generated),
                .tokens_shown_first = 1,
                .failure = std::move(failure)};
    for (Nanos& time : reply.chunks) time -= flight.start;
    if (!reply.chunks.empty()) reply.first_answer = reply.chunks.front();

    Record record =
        begin_record(job_.trace, flight.dispatch, job_.origin, flight.start - job_.origin);
    record.url_index = request.prefill_worker.value_or(request.worker);
    record.simulated = true;
    measure(std::move(reply), record);
    if (!record.failure) record.metrics.set(Metric::prefill_rounds, request.prefill_rounds);
    if (!record.failure && job_.cluster.deployment().is_disaggregated())
      add_stages(request.stages, request.first_token - flight.start, record.metrics);
    if (!job_.has_times) remove_times(record);
    const Dispatch dispatch = flight.dispatch;
    const bool overflowed = record.overflowed();
    flights_.erase(flights_.find(request.id));
    job_.deliver(std::move(record));
    client_.finished(dispatch, now_ - job_.origin, overflowed);
  }

  const SimulatedJob& job_;
  Scheduler& scheduler_;
  VirtualClient client_;
  Nanos now_;
  uint64_t started_ = 0;
  std::map<uint64_t, Flight> flights_;  // In order of their starts.
  std::deque<std::pair<Nanos, uint64_t>> refusals_;
};

}  // namespace

Nanos drive_simulated(const SimulatedJob& job, Scheduler& scheduler) {
  return SimulatedDriver(job, scheduler).run();
}

}  // namespace replay
