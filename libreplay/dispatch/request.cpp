#include "dispatch/request.hpp"

namespace replay {

std::string completion_request(const Target& target, const BodyOptions& options,
                               std::string_view body, std::string request_id,
                               const std::string& correlation_id) {
  std::vector<Header> headers;
  headers.reserve(3 + options.session_headers.size());
  headers.push_back({"X-Request-ID", std::move(request_id)});
  for (const std::string& name : options.session_headers) headers.push_back({name, correlation_id});
  headers.push_back({"Content-Type", "application/json"});
  headers.push_back({"Accept", options.stream ? "text/event-stream" : "application/json"});
  const std::string path = options.path ? below_base(target.url, *options.path)
                                        : api_base(target.url).append(route_of(options.endpoint));
  return target.request_head("POST", path, headers, body.size()).append(body);
}

}  // namespace replay
