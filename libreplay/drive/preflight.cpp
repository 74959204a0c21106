#include "drive/preflight.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "drive/probe.hpp"
#include "http/fetch.hpp"
#include "http/transport_error.hpp"
#include "protocol/api.hpp"
#include "protocol/body.hpp"

namespace replay {
namespace {

constexpr Nanos list_timeout = 15s;

/// Why a server is not fit for the run.
struct Problem {
  std::string message;
  bool may_pass = false;  // It is what a server that is still starting does.
};

struct ListedModel {
  std::string id;
  std::string parent;  // Of a LoRA adapter.
  std::optional<ContextLimit> context;
  bool is_stub = false;
  std::string simulates;
  std::string owner;
};

std::optional<std::vector<ListedModel>> read_models(std::string_view body) {
  JsonParser parser;
  const Json data = parser.parse(body).value_or(Json())["data"];
  if (!data.is_array()) return std::nullopt;
  std::vector<ListedModel> models;
  data.for_each_item([&](Json item) {
    if (item["id"].text().empty()) return;
    ListedModel& model =
        models.emplace_back(ListedModel{.id = std::string(item["id"].text()),
                                        .parent = std::string(item["parent"].text()),
                                        .is_stub = item["owned_by"].text() == stub_owner,
                                        .simulates = printable(item["simulates"].text(), 300),
                                        .owner = std::string(item["owned_by"].text())});
    if (model.is_stub) model.owner = item["imitates"].text();
    const Json slot = item["meta"]["n_ctx"];  // llama.cpp's
    for (const Json limit : {slot, item["max_model_len"], item["context_window"]}) {
      const auto tokens = limit.integer().value_or(0);
      if (!model.context && tokens > 0 && tokens <= 1'000'000'000)
        model.context = {static_cast<uint32_t>(tokens), 0, static_cast<bool>(slot)};
    }
  });
  for (ListedModel& adapter : models) {
    const auto base = std::ranges::find(models, adapter.parent, &ListedModel::id);
    if (!adapter.context && base != models.end()) adapter.context = base->context;
  }
  return models;
}

std::string names_of(const std::vector<ListedModel>& models) {
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const ListedModel& model : models) names.push_back(in_quotes(model.id));
  return printable(join(names, ", "), 600);
}

bool is_starting(int status) { return status == 502 || status == 503 || status == 504; }

std::string remedy_for_status(int status) {
  if (status == 401 || status == 403) return "give the right key with --api-key or OPENAI_API_KEY";
  if (status == 407) return "put the proxy's user and password in --proxy";
  if (status == 404) return "check --url, --model and --endpoint-type";
  return "see the server's log";
}

class Inspection {
 public:
  Inspection(Target& target, const Route& route, const RunSpec& spec, const Secrets& secrets,
             Preflight& found)
      : target_(target), route_(route), spec_(spec), secrets_(secrets), found_(found) {}

  std::optional<Problem> run() {
    try {
      auto problem = check_model();
      return problem || !spec_.probe ? problem : check_probe();
    } catch (const TransportError& error) {
      using Kind = TransportError::Kind;
      std::string message = quote(error.what());
      if (error.kind() == Kind::unreachable) message += "; check --url";
      if (error.kind() == Kind::broken || error.kind() == Kind::not_http) {
        message += target_.url.tls ? "; check the port" : "; check the port, or try https://";
      }
      return Problem{message, error.kind() == Kind::unreachable || error.kind() == Kind::broken};
    }
  }

 private:
  [[nodiscard]] std::string quote(std::string text) const {
    return printable(secrets_.redact(std::move(text)), 500);
  }

  std::optional<Problem> check_model() {
    const std::string path = api_base(target_.url) + "/models";
    std::vector<Header> headers{{"Accept", "application/json"}};
    add_version_header(headers, route_.body.endpoint);
    const Response response =
        fetch(target_, target_.request_head("GET", path, headers, std::nullopt), list_timeout);
    const int status = response.head.status;
    const auto models = status == 200 ? read_models(response.body) : std::nullopt;
    if (models) return choose_model(*models);

    const auto useless = why_body_is_useless(response.head);
    const std::string answer =
        fmt::format("GET {} gave {} {}: {}", path, status, status_text(status),
                    quote(useless.value_or(response.body)));
    if (useless && found_.model.empty()) return Problem{answer, is_starting(status)};
    if (is_starting(status)) return Problem{answer, true};
    if (status == 401 || status == 407 ||
        (found_.model.empty() && status != 404 && status != 200)) {
      return Problem{answer + "; " + remedy_for_status(status)};
    }
    if (found_.model.empty()) {
      return Problem{answer + "; check --url, or name the model with " + model_flag()};
    }
    log::notice(fmt::format("{} gives no list of models, so the model's name is not checked",
                            target_.url.shown()));
    return std::nullopt;
  }

  [[nodiscard]] std::string model_flag() const {
    const KindSpec* kind = route_.own;
    const bool is_own = kind != nullptr && (kind->model || !kind->urls.empty());
    return is_own ? fmt::format("--for {}:model=NAME", kind->kind) : "--model";
  }

  /// The only model or, in a run that gives adapters to kinds, the only base model. Otherwise "".
  [[nodiscard]] std::string default_among(std::vector<ListedModel> models) const {
    if (models.size() > 1 && std::ranges::any_of(spec_.kinds, [](const KindSpec& kind) {
          return kind.model.has_value();
        }))
      std::erase_if(models, [](const ListedModel& model) { return !model.parent.empty(); });
    return models.size() == 1 ? models.front().id : "";
  }

  std::optional<Problem> choose_model(const std::vector<ListedModel>& models) {
    if (models.empty()) return Problem{"the server has no model yet", true};
    if (found_.model.empty()) found_.model = default_among(models);
    if (found_.model.empty()) {
      return Problem{fmt::format("the server has several models; choose with {}: {}", model_flag(),
                                 quote(names_of(models)))};
    }
    // Ollama lists the tag that it assumes, and SGLang takes an adapter as BASE:ADAPTER.
    auto model = std::ranges::find(models, found_.model, &ListedModel::id);
    if (model == models.end()) {
      model = std::ranges::find_if(models, [&](const ListedModel& listed) {
        return listed.id == found_.model + ":latest" ||
               listed.parent + ':' + listed.id == found_.model;
      });
    }
    if (model == models.end()) {
      return Problem{fmt::format("the server has no model {}; give {} one of {}",
                                 in_quotes(found_.model), model_flag(), quote(names_of(models))),
                     spec_.require_ready};
    }
    // It would serve an adapter's bare name with the base model.
    if (route_.own != nullptr && route_.own->model && model->owner == "sglang" && !model->is_stub &&
        !model->parent.empty())
      found_.model = model->parent + ':' + model->id;
    found_.is_stub |= model->is_stub;
    if (found_.owner.empty()) found_.owner = model->owner;
    if (model->is_stub && !model->simulates.empty()) found_.simulates = model->simulates;
    if (model->context && (!found_.context || model->context->tokens < found_.context->tokens)) {
      found_.context = model->context;
    }
    return std::nullopt;
  }

  std::optional<Problem> check_probe() {
    BodyOptions body = route_.body;
    body.model = found_.model;
    const Reply reply = probe(target_, body, probe_timeout);
    if (reply.failure) return explain(*reply.failure, body);
    const Usage& usage = reply.usage;
    found_.reports_usage = usage.prompt && usage.completion;
    if (usage.prompt) {
      const int64_t added = std::llround(*usage.prompt) - probe_input_tokens;
      found_.template_tokens = added;
      // The template's own tokens may be cached, but the probe's words are new.
      const double cached_words =
          usage.cached.value_or(0) - std::max(static_cast<double>(added), 0.0);
      found_.claims_fresh_hits |= cached_words >= probe_input_tokens / 2.0;
    }
    if (!forces_lengths(target_, body)) found_.forces_lengths = body.ignore_eos = false;
    const auto wrong = wrong_lengths(reply, body, tolerance());
    if (!wrong) return std::nullopt;
    std::string remedy = try_other_flags(body);
    if (contains(remedy, "--no-ignore-eos"))
      remedy += ", which accepts replies that are shorter than the trace's";
    return Problem{fmt::format(
        "{}, so the run would fail the check workload; {}", *wrong,
        remedy.empty() ? "see its settings, or accept that with --max-length-error 1" : remedy)};
  }

  [[nodiscard]] double tolerance() const { return spec_.rules.max_length_error; }

  /// A remedy, or "".
  std::string try_other_flags(const BodyOptions& body) {
    const std::string flags = flags_that_help(target_, body, tolerance(), probe_timeout);
    return flags.empty() ? "" : "the probe succeeds with " + flags;
  }

  Problem explain(const Failure& failure, const BodyOptions& body) {
    const int status = failure.code.value_or(0);
    std::string remedy = remedy_for_status(status);
    if (failure.has_remedy) {
      remedy.clear();
    } else if (status == 400 || status == 422 || failure.cause == Cause::over_limit) {
      remedy = try_other_flags(body);
      if (remedy.empty())
        remedy = failure.cause == Cause::over_limit ? "it reads neither limit, so see its settings"
                                                    : "check --extra and --endpoint-type";
    }
    return {fmt::format("the probe request failed ({}{}): {}{}", name_of(failure.cause),
                        failure.code ? fmt::format(" {}", status) : "", quote(failure.message),
                        remedy.empty() ? "" : "; " + remedy),
            is_starting(status)};
  }

  Target& target_;
  const Route& route_;
  const RunSpec& spec_;
  const Secrets& secrets_;
  Preflight& found_;
};

}  // namespace

Preflight check_servers(Route& route, const RunSpec& spec, const Secrets& secrets, Advice& advice) {
  Preflight found{.model = route.body.model,
                  .forces_lengths = api_of(route.body.endpoint).forcing != LengthForcing::never};
  const auto deadline = Clock::now() + spec.wait_ready;
  for (Target& target : route.targets) {
    Inspection inspection(target, route, spec, secrets, found);
    auto problem = inspection.run();
    if (problem && problem->may_pass && Clock::now() < deadline) {
      log::info(fmt::format("Waiting up to {} for {} ...", format_duration(spec.wait_ready),
                            target.url.shown()));
    }
    while (problem && problem->may_pass && Clock::now() < deadline) {
      std::this_thread::sleep_until(std::min(deadline, Clock::now() + spec.wait_interval));
      problem = inspection.run();
    }
    if (!problem) continue;
    std::string message = fmt::format("{}: {}", target.url.shown(), problem->message);
    if (route.own != nullptr) message = fmt::format("for {}, {}", route.own->kind, message);
    if (problem->may_pass)
      message += "; if the server is still starting, give it time with --wait-ready";
    // Not even --force could go on without a model.
    if (found.model.empty() || (problem->may_pass && spec.require_ready)) throw Error(message);
    advice.objections.push_back(message);
  }
  if (spec.max_context) found.context = {*spec.max_context};
  if (found.context) {
    found.context->template_tokens = std::max<int64_t>(found.template_tokens.value_or(0), 0);
    found.context->needs_whole_replies =
        found.forces_lengths && route.body.output_rule() == LengthRule::exact;
  }
  return found;
}

}  // namespace replay
