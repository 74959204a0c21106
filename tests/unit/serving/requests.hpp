#pragma once

#include <deque>

#include "base/hash.hpp"
#include "base/random.hpp"
#include "serving/cluster.hpp"

namespace replay::test {

/// Tokens that share all with those of the same number, and nothing with others.
inline serving::Tokens text_of(uint64_t number) { return serving::Tokens::unshared(number); }

/// A path in a tree with three branches at each level, which may end within a piece.
inline serving::Tokens random_tokens(Random& random) {
  serving::Tokens tokens;
  uint64_t id = 0;
  uint32_t end = 0;
  for (uint32_t left = random.below(6); left > 0; --left) {
    id = hash_numbers({id, random.below(3)});
    const auto length = static_cast<uint32_t>(1 + (id % 40));
    end += left == 1 ? 1 + random.below(length) : length;
    tokens.add(id, end);
  }
  tokens.finish(random.next());
  return tokens;
}

/// A cluster whose steps take 10 ms unless the test says otherwise, with its requests.
class ClusterRig {
 public:
  explicit ClusterRig(const serving::Deployment& deployment,
                      const serving::StepTime& step_time = {.floor_ms = 10, .token_us = 1e-3})
      : cluster(deployment, step_time) {}

  serving::Request& send(Nanos time, serving::Tokens tokens, uint32_t prompt, uint32_t output,
                         std::optional<uint64_t> session = {}, Tenant tenant = {}) {
    run_to(time);
    serving::Request& request = requests.emplace_back(serving::Request{.id = requests.size(),
                                                                       .tokens = std::move(tokens),
                                                                       .prompt_tokens = prompt,
                                                                       .output_tokens = output,
                                                                       .session = session,
                                                                       .tenant = tenant,
                                                                       .keeps_token_times = true});
    cluster.submit(request, time);
    return request;
  }

  /// Through the events before `time`.
  void run_to(Nanos time = Nanos::max()) {
    while (cluster.next_event() < time) cluster.run_until(time - 1ns);
    cluster.count_until(time);
  }

  serving::Cluster cluster;
  std::deque<serving::Request> requests;
};

}  // namespace replay::test
