#include "stub/modelled.hpp"

#include <algorithm>

#include "base/hash.hpp"
#include "stub/text_cache.hpp"

namespace replay {

ModelledServer::Ticket::Ticket(ModelledServer& server, serving::Request request,
                               Clock::time_point arrived)
    : server_(server), request_(std::move(request)) {
  server.advance(arrived);
  server.cluster_.submit(request_, server.now_);
}

ModelledServer::Ticket::~Ticket() {
  if (!request_.has_ended()) server_.cluster_.cancel(request_);
}

std::optional<Clock::time_point> ModelledServer::Ticket::wait_for(uint32_t tokens,
                                                                  Clock::time_point now) {
  const serving::Cluster& cluster = server_.advance(now);
  if (request_.generated >= std::clamp(tokens, 1U, request_.output_tokens)) return std::nullopt;
  return Clock::time_point(cluster.next_event_for(request_));
}

std::shared_ptr<ModelledServer::Ticket> ModelledServer::submit(std::string_view text,
                                                               uint32_t prompt_tokens,
                                                               uint32_t output_tokens,
                                                               std::string_view session,
                                                               Clock::time_point arrived) {
  constexpr uint32_t piece_words = 16;
  serving::Request request{.id = ++submitted_,
                           .tokens = serving::Tokens(cluster_.deployment().template_tokens),
                           .prompt_tokens = prompt_tokens,
                           .output_tokens = output_tokens};
  if (!session.empty()) request.session = hash_text(session);
  for (uint32_t end = 0; const uint64_t chain : chain_pages(text, piece_words))
    request.tokens.add(chain, end += piece_words);
  request.tokens.finish(request.id);
  return std::make_shared<Ticket>(*this, std::move(request), arrived);
}

const serving::Cluster& ModelledServer::advance(Clock::time_point now) {
  now_ = std::max<Nanos>(now_, now.time_since_epoch());
  while (cluster_.next_event() <= now_) cluster_.run_until(now_);
  return cluster_;
}

}  // namespace replay
