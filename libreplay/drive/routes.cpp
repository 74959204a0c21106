#include "drive/routes.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace replay {
namespace {

bool is_set_apart(const KindSpec& kind) {
  return !kind.fields().empty() || kind.priority || !kind.urls.empty() || !kind.headers.empty() ||
         kind.api_key;
}

/// A kind with credentials of its own is never sent the run's.
HttpOptions http_for(const KindSpec& kind, HttpOptions http) {
  if (kind.api_key || has_header(kind.headers, "authorization") ||
      std::ranges::any_of(kind.urls, [](const Url& url) { return !url.user.empty(); })) {
    http.api_key = kind.api_key;
    http.key_from_environment = false;
    remove_header(http.headers, "authorization");
  }
  for (const Header& header : kind.headers) set_header(http.headers, header);
  return http;
}

Route route_for(const KindSpec* kind, const RunSpec& spec, const std::vector<Url>& urls) {
  if (kind == nullptr) return {.body = spec.body, .targets = make_targets(urls, spec.http)};
  Route route{
      .own = kind,
      .body = spec.body.with(kind->fields()),
      .targets = make_targets(kind->urls.empty() ? urls : kind->urls, http_for(*kind, spec.http))};
  std::erase_if(route.body.extra, [](const ExtraField& field) { return field.name == "model"; });
  route.body.model = kind->model.value_or(spec.body.model);
  return route;
}

/// A URL that one route has twice counts twice, as it gets two shares of the requests.
void number_servers(std::vector<Route>& routes) {
  std::vector<std::string> known;
  for (Route& route : routes) {
    const auto earlier = std::ssize(known);
    for (const Target& target : route.targets) {
      const std::string url = recorded_url(target.url);
      auto place = std::find(known.begin(), known.begin() + earlier, url) - known.begin();
      if (place == earlier) {
        place = std::ssize(known);
        known.push_back(url);
      }
      route.servers.push_back(static_cast<uint32_t>(place));
    }
  }
}

}  // namespace

std::vector<Target> Routes::servers() const {
  std::vector<Target> targets;
  for (const Route& route : all) {
    for (size_t i = 0; i < route.targets.size(); ++i) {
      if (route.servers[i] == targets.size()) targets.push_back(route.targets[i]);
    }
  }
  return targets;
}

Routes routes_of(const RunSpec& spec, const std::vector<Url>& urls, const Trace& trace) {
  std::map<const KindSpec*, std::vector<uint32_t>> kinds_by_owner;
  for (const uint32_t number : trace.kinds_in_use()) {
    const KindSpec* kind = spec.find_kind(kind_label(trace.kinds[number]));
    kinds_by_owner[kind != nullptr && is_set_apart(*kind) ? &*kind : nullptr].push_back(number);
  }
  Routes routes{.of_kind = std::vector<uint32_t>(trace.kinds.size())};
  for (const auto& [owner, kinds] : kinds_by_owner) {
    for (const uint32_t kind : kinds)
      routes.of_kind[kind] = static_cast<uint32_t>(routes.all.size());
    Route& route = routes.all.emplace_back(route_for(owner, spec, urls));
    route.kinds = kinds;
    if (route.targets.empty()) {
      fail("the kind {} has no server; give --url, or a url of its own with --for",
           in_quotes(kind_label(trace.kinds[kinds.front()])));
    }
  }
  number_servers(routes.all);
  return routes;
}

std::string recorded_url(const Url& url) { return url.with_path(api_base(url)).shown(); }

}  // namespace replay
