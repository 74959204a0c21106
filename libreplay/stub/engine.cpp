#include "stub/engine.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "protocol/body.hpp"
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
  if (faults.claim_cached) completion.cached_tokens = std::max(read, 1U) - 1;
  return read;
}

/// `lot` is from 0 to 1, less the rates of the faults that come before.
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

}  // namespace

Answer StubEngine::answer(const MessageHead& head, std::string_view body,
                          Clock::time_point arrived) {
  prompt_.clear();
  if (head.method == "HEAD") return Answer(plain_response(200, ""));
  const std::string_view path = std::string_view(head.target).substr(0, head.target.find('?'));
  const bool chat = path == "/v1/chat/completions";
  const bool completion = chat || path == "/v1/completions";
  if (!completion && path != "/v1/models" && path != "/health" && path != "/metrics") {
    return Answer(error_response(404, "the stub has no such route"));
  }
  if (head.method != (completion ? "POST" : "GET")) {
    return Answer(error_response(405, completion ? "use POST" : "use GET"));
  }
  if (completion) return complete(head, body, chat, arrived);
  if (path == "/metrics") {
    const StubCounts counts = modelled_ ? counts_of(modelled_->advance(arrived))
                                        : metrics_.counts(cache_.model(), arrived);
    return Answer(
        plain_response(200, stub_exposition(counts, options_), "text/plain; version=0.0.4"));
  }
  return Answer(plain_response(200, path == "/health" ? R"({"status":"ok"})" : models()));
}

Answer StubEngine::complete(const MessageHead& head, std::string_view body, bool chat,
                            Clock::time_point arrived) {
  Completion completion;
  try {
    completion = read_request(body, chat);
  } catch (const Error& error) {
    return Answer(error_response(400, error.what()));
  }
  const StubFaults& faults = options_.faults;
  const bool is_too_long = completion.tokens > faults.fail_over.value_or(UINT32_MAX);
  const uint32_t prompt_tokens = change_lengths(faults, completion);
  completion.first_token = arrived + options_.ttft;  // A probe skips the queue and the cache too.
  if (head["x-request-id"].starts_with(probe_id_prefix)) return {completion, options_};

  if (is_too_long) return Answer(error_response(504, "a fault of the stub's --fail-over"));
  if (!first_arrival_) first_arrival_ = arrived;
  completion.number = ++completions_;
  completion.stall_from = *first_arrival_ + faults.stall_at;
  completion.stall_until = completion.stall_from + faults.stall_for;
  Random random(hash_numbers({faults.seed, completion.number}));
  const double lot = random.uniform() - faults.error_rate;
  if (lot < 0) {
    return Answer(error_response(faults.error_status, "a fault of the stub's --error-rate"));
  }
  if (lot < faults.hang_rate) {
    completion.first_token = arrived + (365 * 24h);
    return {completion, options_};
  }
  completion.ending = ending_for(faults, lot - faults.hang_rate);
  if (completion.ending != Completion::Ending::finish)
    completion.tokens = random.below(std::max(completion.tokens, 1U));
  if (modelled_) {
    // A fault may have made the reply longer than the context.
    completion.tokens =
        std::min(completion.tokens, options_.max_context.value_or(UINT32_MAX) - prompt_tokens);
    completion.ticket =
        modelled_->submit(prompt_ + '\t' + completion.words(0, completion.tokens), prompt_tokens,
                          completion.tokens, head["x-correlation-id"], arrived);
    return {completion, options_};
  }
  const uint32_t hits = cache_.serve(prompt_, prompt_tokens);
  completion.cached_tokens = std::max(completion.cached_tokens, hits);
  const Booking booking = queue_.admit(arrived, prompt_tokens - hits, completion.tokens);
  completion.first_token = booking.first_token;
  metrics_.count(arrived, booking, prompt_tokens, completion.tokens);
  return {completion, options_};
}

Completion StubEngine::read_request(std::string_view body, bool chat) {
  const auto request = parser_.parse(body);
  if (!request) fail("the body is {}", parser_.problem());
  read_prompt(*request, chat);
  Json limit = (*request)["max_completion_tokens"];
  if (!limit) limit = (*request)["max_tokens"];
  const int64_t tokens = limit ? limit.integer().value_or(0) : tokens_with_no_limit;
  if (tokens < 1 || tokens > limits::tokens) fail("the token limit must be from 1 to 16 M");

  Completion completion{
      .chat = chat,
      .stream = (*request)["stream"].boolean() == true,
      .include_usage = (*request)["stream_options"]["include_usage"].boolean() == true,
      .hits_limit = static_cast<bool>(limit),
      .prompt_tokens = options_.like ? std::max(count_words(prompt_), 1U) +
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

void StubEngine::read_prompt(Json request, bool chat) {
  // As under a chat template, prompts part where their messages do: each role has its own white
  // space.
  char separator = ' ';
  const auto add = [&](Json text) {
    if (!prompt_.empty() || separator == '\t') prompt_ += separator;
    separator = ' ';
    prompt_ += text.text();
    if (text.number()) prompt_ += text.dump();  // A token id.
  };
  const Json prompt = request[chat ? "messages" : "prompt"];
  if (!prompt.is_array() && (chat || !prompt.string())) {
    fail("the request has no {}", chat ? "list of messages" : "prompt");
  }
  if (!chat) {
    prompt.is_array() ? prompt.for_each_item(add) : add(prompt);
    return;
  }
  prompt.for_each_item([&](Json message) {
    const Json content = message["content"];
    separator = message["role"].text() == "user" ? '\n' : '\t';
    content.is_array() ? content.for_each_item([&](Json part) { add(part["text"]); })
                       : add(content);
  });
}

std::string StubEngine::models() const {
  return json_document([&](JsonWriter& json) {
    json.field("object", "list");
    json.key("data").array([&] {
      json.object([&] {
        json.field("id", options_.model);
        json.field("object", "model");
        json.field("owned_by", stub_owner);
        if (options_.like) json.field("simulates", describe(options_.like->deployment));
        json.field_if("max_model_len", options_.max_context);
      });
    });
  });
}

}  // namespace replay
