#pragma once

// Waits for a place in the batch, or for KV memory, that running requests hold.

#include <optional>
#include <span>
#include <vector>

#include "results/mix/timeline.hpp"

namespace replay {

/// By the kind that loses, and then by the kind that it loses to.
using ByPair = std::vector<std::vector<double>>;

/// In ms over all of a kind's requests at one server.
struct PlaceWaits {
  std::vector<double> beside_prefills;  // By kind: the part in which the server computed prompts.
  ByPair lost_to;
};

/// Plays the requests through a queue for as many places, or as many tokens, as were in use when
/// requests waited, with and without each kind. Without one, the others' replies are shorter by
/// their `decode_shares`. Nothing unless such a queue explains the waits that prefills do not.
std::optional<PlaceWaits> find_place_waits(std::span<const Visit> visits,
                                           const ByPair& decode_shares);

}  // namespace replay
