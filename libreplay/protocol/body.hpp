#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"
#include "http/target.hpp"
#include "prompt/prompt.hpp"
#include "trace/trace.hpp"

namespace replay {

/// What a request asks of its reply's length, from the strictest to the loosest.
enum class LengthRule : uint8_t {
  exact,
  at_most,
  none,  // A field replaces our limit, or asks for several replies.
};
BOOST_DESCRIBE_ENUM(LengthRule, exact, at_most, none)

/// `rule`, loosened by any of these body fields that can end a reply early or lift its limit.
LengthRule length_rule(LengthRule rule, const std::vector<ExtraField>& fields);

struct Api;

BOOST_DEFINE_FIXED_ENUM_CLASS(Endpoint, uint8_t, chat, completions, messages, responses)

Endpoint parse_endpoint(std::string_view text);

/// Adds the fields of a JSON object to `fields`; a later one replaces an earlier.
void merge_extra(std::vector<ExtraField>& fields, std::string_view json_object);

/// The JSON object `object`, which may be "", with this member in front.
std::string with_member(std::string_view object, std::string_view name, std::string_view json);

/// Adds the strings in `fields` that stand under a name such as "api_key", at any depth.
void add_secrets(const std::vector<ExtraField>& fields, Secrets& secrets);

inline constexpr std::string_view correlation_header = "X-Correlation-ID";
/// How the X-Request-ID of a probe begins. The stub does not queue, cache or count probes.
inline constexpr std::string_view probe_id_prefix = "replay-probe-";
/// The `owned_by` of the stub's model, by which a run knows that it measures no real one.
inline constexpr std::string_view stub_owner = "replay-stub";

struct BodyOptions {
  Endpoint endpoint = Endpoint::chat;
  std::string model;
  bool stream = true;
  bool include_usage = true;
  bool ignore_eos = true;
  bool legacy_max_tokens = false;  // For chat: max_tokens in place of max_completion_tokens.
  std::vector<ExtraField> extra;
  std::optional<std::string> path;  // In place of the endpoint's own.
  /// The marker that gives a row's own messages a new prefix goes after their system message.
  bool shares_system_prompt = false;
  /// The headers that carry the conversation's id.
  std::vector<std::string> session_headers{std::string(correlation_header)};

  /// Each stream of an agent tree binds a Dynamo session for this many seconds, and closes it.
  std::optional<uint32_t> dynamo_session_timeout;

  /// For a row that has a limit, and no fields of its own.
  [[nodiscard]] LengthRule output_rule() const;
  /// For a kind that has these fields of its own, which may name the model too.
  [[nodiscard]] BodyOptions with(const std::vector<ExtraField>& fields) const;
  /// `extra`, and the model if it is known.
  [[nodiscard]] std::vector<ExtraField> fields() const;
};

/// Makes request bodies. All that does not depend on the row is worked out once.
class BodyMaker {
 public:
  explicit BodyMaker(BodyOptions options);

  /// With no `output_limit` the body has no ignore_eos either, since the reply would never end.
  [[nodiscard]] std::string make(const PromptSpec& prompt,
                                 std::optional<uint32_t> output_limit) const;

  [[nodiscard]] std::string make(std::string_view words, uint32_t output_limit) const;

  /// For any row. `messages` is what `append_turn` wrote, after those of any earlier turns.
  [[nodiscard]] std::string make(const Content& content, std::string_view messages,
                                 std::optional<uint32_t> output_limit) const;

  /// Appends a row's prompt as the endpoint takes it: messages with no brackets, or a string.
  void append_turn(std::string& out, const Content& content, const PromptSpec& prompt) const;

  [[nodiscard]] const BodyOptions& options() const { return options_; }

  /// All fields but the prompt, each after a comma, and the closing brace.
  [[nodiscard]] std::string tail(const std::vector<ExtraField>& row_fields,
                                 std::optional<uint32_t> output_limit) const;

 private:
  BodyOptions options_;
  const Api& api_;
  std::string opening_;       // Up to the prompt.
  std::string before_limit_;  // The tail of a plain row, on either side of its limit.
  std::string after_limit_;
};

struct RequestIds {
  std::string request;
  std::string conversation;
  std::string parent;  // The root's, for another stream of an agent tree.
};

/// Adds the header that names the version of the API, if it has one.
void add_version_header(std::vector<Header>& headers, Endpoint endpoint);

/// The head of an HTTP request that asks `target` for a completion.
std::string completion_head(const Target& target, const BodyOptions& options, size_t body_size,
                            RequestIds ids);

}  // namespace replay
