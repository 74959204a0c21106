#include "drive/live/request.hpp"

namespace replay {

std::string completion_head(const Target& target, const BodyOptions& options, size_t body_size,
                            RequestIds ids) {
  std::vector<Header> headers;
  headers.reserve(4 + options.session_headers.size());
  headers.push_back({"X-Request-ID", std::move(ids.request)});
  for (const std::string& name : options.session_headers)
    headers.push_back({name, ids.conversation});
  if (!ids.parent.empty() && has_header(headers, "X-Dynamo-Session-ID"))
    headers.push_back({"X-Dynamo-Parent-Session-ID", std::move(ids.parent)});
  headers.push_back({"Content-Type", "application/json"});
  headers.push_back({"Accept", options.stream ? "text/event-stream" : "application/json"});
  const std::string path = options.path ? below_base(target.url, *options.path)
                                        : api_base(target.url).append(route_of(options.endpoint));
  return target.request_head("POST", path, headers, body_size);
}

}  // namespace replay
