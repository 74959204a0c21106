#include "proxy/tap.hpp"

#include "base/limits.hpp"

namespace replay {

bool Tap::note(Sighting sighting, std::string_view bytes) {
  using Kind = Sighting::Kind;
  const size_t size = noted_.bytes.size() + bytes.size() + (noted_.all.size() * sizeof sighting);
  if (size > limits::recording_backlog_bytes && sighting.kind != Kind::end) {
    ++lost_calls_;
    if (sighting.kind != Kind::request_head) noted_.all.push_back({Kind::lost, sighting.call});
    return false;
  }
  sighting.bytes = bytes.size();
  noted_.all.push_back(sighting);
  noted_.bytes += bytes;
  return true;
}

bool Tap::hand_over() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock && offered_.all.empty()) std::swap(noted_, offered_);
  return noted_.all.empty();
}

void Tap::take(Sightings& batch) {
  batch.all.clear();
  batch.bytes.clear();
  const std::scoped_lock lock(mutex_);
  std::swap(batch, offered_);
}

}  // namespace replay
