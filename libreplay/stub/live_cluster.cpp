#include "stub/live_cluster.hpp"

#include <algorithm>
#include <utility>

#include "base/hash.hpp"
#include "prompt/corpus.hpp"

namespace replay {
namespace {

/// 1 if a word, or a mark such as a comma, ends just before `at`, which is from 1 to the text's
/// size - 1. It has no branch, so loops over it vectorize.
uint32_t ends_word(std::string_view text, size_t at) {
  const auto is_space = [&](size_t i) { return static_cast<unsigned char>(text[i]) <= ' '; };
  return static_cast<uint32_t>(!is_space(at - 1)) &
         (static_cast<uint32_t>(is_space(at)) | static_cast<uint32_t>(is_mark(text[at])));
}

bool ends_in_word(std::string_view text) {
  return !text.empty() && static_cast<unsigned char>(text.back()) > ' ';
}

/// The length of the first `words` words, or 0 if there are fewer.
size_t length_of_words(std::string_view text, uint32_t words) {
  for (size_t at = 1; at < text.size(); ++at) {
    words -= ends_word(text, at);
    if (words == 0) return at;
  }
  return words == 1 && ends_in_word(text) ? text.size() : 0;
}

}  // namespace

uint32_t count_words(std::string_view text) {
  uint32_t count = ends_in_word(text) ? 1 : 0;
  for (size_t at = 1; at < text.size(); ++at) count += ends_word(text, at);
  return count;
}

LiveCluster::Ticket::Ticket(LiveCluster& owner, serving::Request request, Clock::time_point arrived)
    : owner_(owner), request_(std::move(request)) {
  owner.advance(arrived);
  owner.cluster_.submit(request_,
                        owner.takes_past_arrivals_ ? arrived.time_since_epoch() : owner.now_);
  owner.advance(arrived);
}

LiveCluster::Ticket::~Ticket() {
  if (!request_.has_ended()) owner_.cluster_.cancel(request_, owner_.now_);
}

std::optional<Clock::time_point> LiveCluster::Ticket::time_of(uint32_t tokens,
                                                              Clock::time_point now) {
  const uint32_t count = std::clamp(tokens, 1U, request_.output_tokens);
  std::optional<Nanos> time = owner_.cluster_.token_time(request_, count);
  if (!time) {
    owner_.advance(now);
    time = owner_.cluster_.token_time(request_, count);
  }
  return time ? std::optional(Clock::time_point(*time)) : std::nullopt;
}

uint32_t LiveCluster::Ticket::tokens_by_step_of(uint32_t tokens) const {
  const std::vector<Nanos>& times = request_.token_times;
  while (tokens < times.size() && times[tokens] == times[tokens - 1]) ++tokens;
  return tokens;
}

Clock::time_point LiveCluster::Ticket::next_event() const {
  return Clock::time_point(owner_.cluster_.next_event_for(request_));
}

std::unique_ptr<LiveCluster::Ticket> LiveCluster::submit(std::string_view text,
                                                         serving::Request request,
                                                         Clock::time_point arrived) {
  uint64_t chain = request.tenant.cache_scope;  // A hash of that and all the text so far.
  request.id = ++submitted_;
  request.tokens = serving::Tokens(cluster_.deployment().template_tokens, chain);
  request.keeps_token_times = true;
  for (uint32_t end = 0;;) {
    const size_t length = length_of_words(text, piece_words_);
    if (length == 0) break;
    chain = hash_numbers({chain, hash_text(text.substr(0, length))});
    request.tokens.add(chain, end += piece_words_);
    text.remove_prefix(length);
  }
  request.tokens.finish(request.id);
  return std::make_unique<Ticket>(*this, std::move(request), arrived);
}

const serving::Cluster& LiveCluster::as_of(Clock::time_point now) {
  advance(now);
  cluster_.count_until(now_);
  return cluster_;
}

void LiveCluster::advance(Clock::time_point now) {
  now_ = std::max<Nanos>(now_, now.time_since_epoch());
  while (cluster_.next_event() <= now_) cluster_.run_until(now_);
}

}  // namespace replay
