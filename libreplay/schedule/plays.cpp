#include "schedule/plays.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/hash.hpp"
#include "base/limits.hpp"

namespace replay {
namespace {

Nanos bounded_nanos(double nanoseconds) {
  return Nanos(std::llround(std::min(nanoseconds, static_cast<double>(longest_time.count()))));
}

}  // namespace

Nanos at_speed(Nanos time, double speed) {
  return speed == 1 ? time : bounded_nanos(static_cast<double>(time.count()) / speed);
}

Conversations::Conversations(const Trace& trace)
    : trace_(trace), rows_(trace.rows.size()), starts_(1) {
  for (const Row& row : trace.rows) {
    if (row.conversation + 1 >= starts_.size()) starts_.resize(row.conversation + size_t{2});
    ++starts_[row.conversation + 1];
    ids_a_lap_ = std::max(ids_a_lap_, row.index + uint64_t{1});
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (uint32_t place = 0; place < trace.rows.size(); ++place) {
    const Row& row = trace.rows[place];
    rows_[starts_[row.conversation] + row.turn] = place;
  }
}

Nanos Conversations::time_of(const Row& row, const Play& play, const Pacing& pacing) const {
  switch (pacing.timing) {
    case Timing::timestamps: return at_speed(row.time, pacing.speed);
    case Timing::closed_loop:
    case Timing::lanes: return 0ns;
    case Timing::rate: break;
  }
  const Row& first = trace_.rows[rows_of(play.conversation).front()];
  return play.begin + at_speed(row.time - first.time, pacing.speed);
}

Plays::Plays(const Conversations& conversations, const Pacing& pacing)
    : conversations_(conversations),
      pacing_(pacing),
      order_random_(hash_numbers({pacing.seed.value_or(0), hash_text("order")})),
      arrival_random_(hash_numbers({pacing.seed.value_or(0), hash_text("arrivals")})),
      rows_left_(pacing.max_rows.value_or(limits::rows)) {}

std::optional<Play> Plays::next() {
  const bool lap_was_last = !pacing_.loop && number_ == conversations_.size();
  if (lap_was_last || was_cut_ || rows_left_ == 0 || number_ == pacing_.max_conversations)
    return std::nullopt;

  Play play{.number = number_};
  choose_conversation(play);
  const std::span<const uint32_t> rows = conversations_.rows_of(play.conversation);
  play.begin =
      pacing_.timing == Timing::rate
          ? next_arrival()
          : conversations_.time_of(conversations_.trace().rows[rows.front()], play, pacing_);
  was_cut_ = pacing_.is_over_at(play.begin);
  if (was_cut_) return std::nullopt;

  play.turns = static_cast<uint32_t>(std::min<uint64_t>(rows.size(), rows_left_));
  play.prefix_set = pacing_.prefix_set_of(play.number, play.lap);
  rows_left_ -= play.turns;
  ++number_;
  return play;
}

std::optional<Play> Plays::next_of(Shard shard) {
  std::optional<Play> play = next();
  while (play && !shard.has(play->number)) play = next();
  return play;
}

void Plays::choose_conversation(Play& play) {
  const uint32_t count = conversations_.size();
  play.conversation = number_ % count;
  play.lap = number_ / count;
  if (pacing_.order == Order::random) {
    times_drawn_.resize(count);
    play.conversation = order_random_.below(count);
    play.lap = times_drawn_[play.conversation]++;
  } else if (pacing_.order == Order::shuffled) {
    if (shuffled_.empty()) {
      shuffled_.resize(count);
      std::iota(shuffled_.begin(), shuffled_.end(), 0);
    }
    // One step of Fisher-Yates. std::shuffle would give another order with each standard library.
    const uint32_t place = number_ % count;
    std::swap(shuffled_[place], shuffled_[place + order_random_.below(count - place)]);
    play.conversation = shuffled_[place];
  }
}

Nanos Plays::next_arrival() {
  const double rate = pacing_.rate.value_or(1);
  if (pacing_.arrivals == Arrivals::constant) {
    arrival_s_ = number_ / rate;
  } else if (number_ > 0) {
    arrival_s_ += arrival_random_.exponential(1 / rate);
  }
  return bounded_nanos(arrival_s_ * 1e9);
}

std::span<const uint32_t> Conversations::rows_of(uint32_t conversation) const {
  return std::span(rows_).subspan(starts_[conversation],
                                  starts_[conversation + 1] - starts_[conversation]);
}

}  // namespace replay
