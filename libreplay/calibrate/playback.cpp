#include "calibrate/playback.hpp"

#include <algorithm>
#include <deque>

#include "serving/cluster.hpp"

namespace replay {

Playback play_back(const PastRun& run, const PlaybackRules& rules,
                   const serving::Deployment& deployment, const serving::StepTime& step_time) {
  const std::span recorded(run.requests.begin(), std::ranges::upper_bound(run.requests, rules.until,
                                                                          {}, &PastRequest::start));
  Playback playback{std::vector<Latencies>(recorded.size()),
                    std::vector<uint32_t>(recorded.size())};
  serving::Cluster cluster(deployment, step_time);
  std::deque<serving::Request> sent;
  std::vector<Nanos> starts;
  std::vector<Nanos> ends;
  auto to_measure = std::ranges::count_if(
      recorded, [&](const PastRequest& request) { return request.end <= rules.until; });

  const auto next_start = [&] {
    if (sent.size() == recorded.size()) return Nanos::max();
    const PastRequest& next = recorded[sent.size()];
    if (!rules.is_paced) return next.start;
    if (ends.size() < next.ended_before) return Nanos::max();
    return next.pause + std::max(starts.empty() ? 0ns : starts.back(),
                                 next.ended_before > 0 ? ends[next.ended_before - 1] : 0ns);
  };
  const auto send = [&](Nanos now) {
    const PastRequest& next = recorded[sent.size()];
    serving::Request& request = sent.emplace_back(
        serving::Request{.id = sent.size(),
                         .tokens = next.tokens,
                         .prompt_tokens = next.prompt_tokens,
                         .output_tokens = next.output_tokens,
                         .session = next.session,
                         .known_hit = rules.forces_hits ? next.hit : std::nullopt});
    if (run.knows_workers) request.known_worker = next.url_index % deployment.workers;
    starts.push_back(now);
    cluster.submit(request, now);
  };
  const auto measure = [&](const serving::Request& request) {
    ends.push_back(request.last_token);
    playback.hits[request.id] = request.cached_tokens.value_or(0);
    playback.latencies[request.id] = {
        to_ms(request.first_token - starts[request.id]),
        ratio(to_ms(request.last_token - request.first_token), request.output_tokens - 1)};
    if (recorded[request.id].end <= rules.until) --to_measure;
  };

  while (to_measure > 0) {
    const Nanos start = next_start();
    const std::vector<serving::Request*>& ended = cluster.run_until(start);
    for (const serving::Request* request : ended) measure(*request);
    if (ended.empty()) send(start);
  }
  playback.counts = cluster.counts();
  return playback;
}

}  // namespace replay
