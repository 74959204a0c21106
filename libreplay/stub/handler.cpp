#include "stub/handler.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "protocol/body.hpp"
#include "stub/metrics.hpp"

namespace replay {
namespace {

constexpr uint32_t tokens_with_no_limit = 128;

/// The faults that hit every request, and so a probe too. Returns the prompt tokens that it reads.
uint32_t change_lengths(const StubFaults& faults, Completion& completion) {
  const uint32_t asked = completion.tokens;
  completion.tokens =
      std::min(faults.reply_tokens.value_or(asked), faults.stop_after.value_or(UINT32_MAX));
  const uint32_t read =
      std::min(completion.prompt_tokens, faults.truncate_prompts.value_or(UINT32_MAX));
  if (faults.pad_usage) {
    completion.padding = asked - std::min(completion.tokens, asked);
  } else {
    completion.prompt_tokens = read;
    completion.hits_limit &= completion.tokens == asked;
  }
  if (faults.claim_cached) completion.claimed_cached_tokens = std::max(read, 1U) - 1;
  return read;
}

/// `lot` is a random number from 0 to 1, less the rates of the faults that were tried before.
Completion::Ending ending_for(const StubFaults& faults, double lot) {
  using Ending = Completion::Ending;
  for (const auto& [rate, ending] : {std::pair(faults.cut_rate, Ending::cut),
                                     {faults.stream_error_rate, Ending::error_event},
                                     {faults.abort_rate, Ending::abort}}) {
    lot -= rate;
    if (lot < 0) return ending;
  }
  return Ending::finish;
}

/// Null if no API has the path.
const Api* api_at(std::string_view path) {
  const auto endpoint = endpoint_at(path);
  return endpoint && path == fmt::format("/v1{}", api_of(*endpoint).route) ? &api_of(*endpoint)
                                                                           : nullptr;
}

/// The workers whose metrics are at this path, if any are.
std::optional<serving::Leg> role_of_metrics(std::string_view path, const StubOptions& options) {
  if (path == "/metrics") return serving::Leg::whole;
  if (!options.like || !options.like->deployment.is_disaggregated()) return std::nullopt;
  if (path == "/prefill/metrics") return serving::Leg::prefill;
  return path == "/decode/metrics" ? std::optional(serving::Leg::decode) : std::nullopt;
}

/// Each role has its own white space, so that prompts differ where their messages do, as they would
/// under a chat template.
void append_prompt_text(std::string& text, const std::vector<PromptPart>& prompt) {
  for (const auto& [value, role] : prompt) {
    if (role && role != "user") {
      text += '\t';
    } else if (!text.empty()) {
      text += role ? '\n' : ' ';
    }
    text += value.text();
    if (value.number() || value.is_object()) text += value.dump();
  }
}

LiveCluster cluster_for(const StubOptions& options) {
  if (options.like) return LiveCluster(*options.like);
  return LiveCluster(serving::FixedServer{options.ttft, options.itl, options.prefill_rate,
                                          options.max_running, options.cache, options.page_size});
}

}  // namespace

StubHandler::StubHandler(const StubOptions& options)
    : options_(options),
      cluster_(cluster_for(options)),
      probe_cluster_(serving::FixedServer{.ttft = options.ttft, .itl = options.itl}) {}

Answer StubHandler::answer(const MessageHead& head, std::string_view body,
                           Clock::time_point arrived) {
  prompt_.clear();
  if (head.method == "HEAD") return Answer(plain_response(200, ""));
  const std::string_view path = std::string_view(head.target).substr(0, head.target.find('?'));
  const Api* api = api_at(path);
  const bool completion = api != nullptr;
  const auto role = role_of_metrics(path, options_);
  if (!completion && !role && path != "/v1/models" && path != "/health") {
    return Answer(error_response(404, "the stub has no such route"));
  }
  if (head.method != (completion ? "POST" : "GET")) {
    return Answer(error_response(405, completion ? "use POST" : "use GET"));
  }
  if (completion) return complete(*api, head, body, arrived);
  if (role) {
    return Answer(plain_response(200, stub_exposition(cluster_.as_of(arrived), options_, *role),
                                 "text/plain; version=0.0.4"));
  }
  return Answer(plain_response(200, path == "/health" ? R"({"status":"ok"})" : models()));
}

Answer StubHandler::complete(const Api& api, const MessageHead& head, std::string_view body,
                             Clock::time_point arrived) {
  Completion completion;
  try {
    completion = read_request(api, body);
  } catch (const Error& error) {
    return Answer(error_response(400, error.what(), api));
  }
  const StubFaults& faults = options_.faults;
  const bool is_too_long = completion.tokens > faults.fail_over.value_or(UINT32_MAX);
  const uint32_t prompt_tokens = change_lengths(faults, completion);
  if (head["x-request-id"].starts_with(probe_id_prefix))
    return {completion, probe_cluster_.submit("", {.output_tokens = completion.tokens}, arrived),
            options_};

  if (is_too_long) return Answer(error_response(504, "a fault of the stub's --fail-over", api));
  if (!first_arrival_) first_arrival_ = arrived;
  completion.number = ++completions_;
  completion.stall_from = *first_arrival_ + faults.stall_at;
  completion.stall_until = completion.stall_from + faults.stall_for;
  Random random(hash_numbers({faults.seed, completion.number}));
  const double lot = random.uniform() - faults.error_rate;
  if (lot < 0) {
    return Answer(error_response(faults.error_status, "a fault of the stub's --error-rate", api));
  }
  if (lot < faults.hang_rate) return {completion, nullptr, options_};
  completion.ending = ending_for(faults, lot - faults.hang_rate);
  if (completion.ending != Completion::Ending::finish)
    completion.tokens = random.below(std::max(completion.tokens, 1U));
  const size_t prompt_size = prompt_.size();
  if (options_.like) {
    // A fault may have made the reply longer than the context.
    completion.tokens =
        std::min(completion.tokens, options_.max_context.value_or(UINT32_MAX) - prompt_tokens);
    // An engine caches its reply too, which the next turn will send like this.
    prompt_.append(api.takes_messages ? "\t" : "").append(completion.words(0, completion.tokens));
  }
  serving::Request request{
      .prompt_tokens = prompt_tokens, .output_tokens = completion.tokens, .tenant = tenant_};
  if (const std::string_view session = head["x-correlation-id"]; !session.empty())
    request.session = hash_text(session);
  auto ticket = cluster_.submit(prompt_, std::move(request), arrived);
  prompt_.resize(prompt_size);
  return {completion, std::move(ticket), options_};
}

Completion StubHandler::read_request(const Api& api, std::string_view body) {
  const auto json = parser_.parse(body);
  if (!json) fail("the body is {}", parser_.problem());
  const ApiRequest request = api.read_request(*json);
  append_prompt_text(prompt_, request.prompt);
  tenant_ =
      tenant_of([&](std::string_view name) { return (*json)[name] ? (*json)[name].dump() : ""; },
                json_string(options_.model));
  const Json limit = request.output_limit;
  const int64_t tokens = limit ? limit.integer().value_or(0) : tokens_with_no_limit;
  if (tokens < 1 || tokens > limits::tokens) fail("the token limit must be from 1 to 16 M");

  Completion completion{.api = &api,
                        .tool = std::string(request.forced_tool),
                        .stream = request.stream,
                        .include_usage = request.wants_usage,
                        .hits_limit = static_cast<bool>(limit),
                        .prompt_tokens = options_.like
                                             ? std::max(count_words(prompt_), 1U) +
                                                   options_.like->deployment.template_tokens
                                             : count_words(prompt_),
                        .tokens = static_cast<uint32_t>(tokens)};
  const uint32_t needed = completion.prompt_tokens + (limit ? completion.tokens : 1);
  if (options_.max_context && needed > *options_.max_context) {
    fail("the maximum context length is {} tokens, and this request needs {}",
         *options_.max_context, needed);
  }
  return completion;
}

std::string StubHandler::models() const {
  std::vector<std::string> names{options_.model};
  std::ranges::remove_copy(options_.adapters, std::back_inserter(names), options_.model);
  const bool is_sglang = options_.like
                             ? options_.like->deployment.engine == serving::EngineKind::sglang
                             : options_.sglang_metrics;
  return json_document([&](JsonWriter& json) {
    json.field("object", "list");
    json.key("data").objects(names, [&](const std::string& name) {
      json.field("id", name);
      json.field("object", "model");
      json.field("owned_by", stub_owner);
      json.field("imitates", is_sglang ? "sglang" : "vllm");
      if (name != options_.model) json.field("parent", options_.model);
      if (options_.like) json.field("simulates", describe(options_.like->deployment));
      json.field_if("max_model_len", options_.max_context);
    });
  });
}

}  // namespace replay
