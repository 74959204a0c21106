#include "dispatch/request.hpp"

namespace replay {

std::string completion_request(const Target& target, const BodyOptions& options,
                               std::string_view body, std::string request_id,
                               std::string correlation_id) {
  const std::vector<Header> headers{
      {"X-Request-ID", std::move(request_id)},
      {"X-Correlation-ID", std::move(correlation_id)},
      {"Content-Type", "application/json"},
      {"Accept", options.stream ? "text/event-stream" : "application/json"},
  };
  const std::string path = options.path ? below_base(target.url, *options.path)
                                        : api_base(target.url).append(route_of(options.endpoint));
  return target.request_head("POST", path, headers, body.size()).append(body);
}

}  // namespace replay
