#include "drive/engine_info.hpp"

#include <algorithm>

#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "http/fetch.hpp"
#include "http/transport_error.hpp"

namespace replay {
namespace {

constexpr Nanos time_for_all_servers = 3s;

/// These differ from one start of a server to the next, and change nothing that we measure.
bool is_incidental(std::string_view name) {
  return name == "version" || name == "status" || name == "host" || name == "random_seed" ||
         name == "port" || name.ends_with("_port") || name.ends_with("_addr");
}

/// SGLang answers with all its launch options, its API key among them.
void add_sglang_settings(Json info, Secrets secrets, EngineInfo& engine) {
  info.for_each_field([&](std::string_view name, Json value) {
    if (names_a_secret_setting(name)) secrets.add(value.text());
  });
  info.for_each_field([&](std::string_view name, Json value) {
    const std::string text = value.string() ? std::string(value.text()) : value.dump();
    if (value && !is_incidental(name) && is_plain_setting(name, text) &&
        secrets.redact(text, 4) == text && engine.settings.size() < limits::engine_settings)
      engine.add_setting(name, text);
  });
  if (const auto limit = info["internal_states"].front()[sglang_running_limit].integer())
    engine.add_setting(sglang_running_limit, std::to_string(*limit));
}

/// Returns whether the server is one that we know.
bool ask_one(Target target, const std::string& root, const Secrets& secrets,
             Clock::time_point deadline, EngineInfo& engine) {
  JsonParser parser;
  const auto get = [&](const char* route) {
    if (Clock::now() >= deadline) return Json();
    const auto is_too_long = [](std::string_view body) { return body.size() > limits::mebibyte; };
    const Response response = fetch(
        target,
        target.request_head("GET", root + route, {{"Accept", "application/json"}}, std::nullopt),
        deadline - Clock::now(), is_too_long);
    return response.head.status == 200 ? parser.parse(response.body).value_or(Json()) : Json();
  };
  const auto note = [&](std::string_view name, Json version) {
    add_distinct(engine.name, name);
    add_distinct(engine.version, printable(secrets.redact(std::string(version.text()), 4), 80));
    return true;
  };
  try {
    for (const char* route : {"/server_info", "/get_server_info"}) {
      const Json info = get(route);
      if (!info["model_path"] && !info["max_total_num_tokens"]) continue;
      add_sglang_settings(info, secrets, engine);
      return note("SGLang", info["version"]);
    }
    // vLLM has this route, but so do others, and the list of models or the scrapes tell which it
    // is.
    if (const Json version = get("/version")["version"]; version.string()) return note("", version);
    const Json props = get("/props");
    if (!props["build_info"].string()) return false;
    if (const auto slots = props["total_slots"].integer())
      engine.add_setting("total_slots", std::to_string(*slots));
    return note("llama.cpp", props["build_info"]);
  } catch (const TransportError&) {
    return false;
  }
}

}  // namespace

EngineInfo ask_for_engine(const std::vector<Target>& targets, const Servers& servers) {
  const auto deadline = Clock::now() + time_for_all_servers;
  EngineInfo engine;
  bool is_known = false;
  for (const Target& target : targets) {
    const std::string base = api_base(target.url);
    is_known |=
        ask_one(target, base.substr(0, base.rfind("/v")), servers.secrets, deadline, engine);
  }
  if (is_known) return engine;
  for (const MetricsEndpoint& endpoint : servers.endpoints) {
    const auto origin_of = [](const Target& server) { return server.url.origin(); };
    if (endpoint.role != Role::gpu &&
        std::ranges::count(servers.targets, origin_of(endpoint.target), origin_of) == 0)
      ask_one(endpoint.target, "", servers.secrets, deadline, engine);
  }
  return engine;
}

}  // namespace replay
