#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/json_reader.hpp"
#include "base/json_writer.hpp"
#include "protocol/body.hpp"
#include "protocol/reply.hpp"

namespace replay {

/// One text of a prompt: a message, a part of a message, a tool's schema, or a token id.
struct PromptPart {
  Json value;
  std::optional<std::string_view> role;  // Set on the first part of each message.
};

/// What a server reads from a request's body. The views last as long as the parsed body.
struct ApiRequest {
  std::vector<PromptPart> prompt;
  Json output_limit;
  bool stream = false;
  bool wants_usage = false;      // At the end of a stream.
  std::string_view forced_tool;  // The tool that the reply must call, if any.
};

/// A tool call, or the next part of one.
struct ToolCallPiece {
  std::optional<uint64_t> index;
  std::string_view id, name;
  Json arguments;         // Some of their text or, from a few servers, the whole object.
  bool is_output = true;  // False for an announcement, which may come before the first token.
};

/// What a client reads from one event of a stream, or from a reply that is not streamed. The views
/// last as long as the parsed JSON.
struct ReplyContent {
  Json error;  // If it is set, no other field is.
  /// It is part of the model's output, even if it has no text. An event with only usage is not.
  bool is_output = false;
  std::string_view answer, reasoning;
  std::vector<std::string_view> answer_parts;  // If the answer is a list. Empty ones are not text.
  std::vector<ToolCallPiece> tool_calls;
  uint64_t choice = 0;         // That the fields above are of: the lowest that the JSON has.
  uint32_t other_choices = 0;  // That it has too.
  std::string_view finish_reason;
  bool has_usage = false;
  std::string_view response_id;  // By which a later request may go on from this reply.
  bool is_last = false;          // It ends the stream.
};

BOOST_DEFINE_FIXED_ENUM_CLASS(FinishReason, uint8_t, length, stop, abort, tool_calls)

/// The usage that a server reports.
struct TokenCounts {
  uint32_t prompt = 0;
  uint32_t cached = 0;
  uint32_t output = 0;
  std::optional<uint32_t> reasoning;  // Of the output.
};

/// A part of a reply that a server sends, or all of it. The texts need no escaping.
struct ReplyPiece {
  std::string_view text;
  bool is_reasoning = false;
  std::optional<FinishReason> finish;
  std::optional<TokenCounts> usage;
};

/// What a server knows when it begins a reply.
struct ReplyStart {
  uint64_t number = 0;
  std::string_view model;
  bool stream = false;
  std::string_view tool;  // If set, the reply is a call of it, and the answer is the arguments.
  std::optional<uint32_t> prompt_tokens;
};

/// Writes one reply, as a server. Events are appended to `out` as HTTP chunks.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  /// The events that come before the first token.
  virtual void begin_stream(std::string& out) = 0;
  virtual void add_piece(std::string& out, const ReplyPiece& piece) = 0;
  /// The last events. `finish` is set if no piece had it.
  virtual void end_stream(std::string& out, std::optional<FinishReason> finish,
                          const std::optional<TokenCounts>& usage) = 0;
  /// The last events of a stream that fails.
  virtual void fail_stream(std::string& out, std::string_view message) = 0;
  /// The body of a reply that is not streamed.
  virtual std::string whole_reply(std::string_view reasoning, const ReplyPiece& answer) = 0;
};

/// Whether `ignore_eos` makes a reply as long as its limit.
enum class LengthForcing : uint8_t { usual, by_engine, never };

/// The wire format of one API, for both sides. Each family of APIs has a file in apis/.
struct Api {
  // The request, which BodyMaker writes.
  std::string_view route;  // Below the base URL, such as "/chat/completions".
  std::string_view prompt_field;
  bool takes_messages = false;           // Otherwise the prompt is a string or a list of token ids.
  std::string_view system_field;         // Empty if the system prompt is a message like the others.
  std::string_view message_start = "{";  // Up to a message's role.
  std::string_view limit_field;
  bool needs_limit = false;
  uint32_t least_limit = 1;  // That all its servers take.
  LengthForcing forcing = LengthForcing::usual;
  bool has_stream_options = false;  // Without them, a stream has no usage.
  bool stores_replies = false;      // Unless the body says "store": false.
  std::string_view version_header, version;
  // Traces and histories are in chat's form. These put them into another API's, and are null for
  // chat itself.
  void (*write_messages)(JsonWriter& body, Json messages) = nullptr;
  void (*write_tool)(JsonWriter& json, Json function) = nullptr;
  std::string (*tool_choice)(Json choice) = nullptr;
  /// Throws an Error if the body has no prompt.
  ApiRequest (*read_request)(Json body) = nullptr;

  // The reply, which ReplyReader reads. `usage` gets the counts that the JSON has.
  std::unique_ptr<ReplyWriter> (*make_writer)(const ReplyStart& start) = nullptr;
  std::string (*error_body)(int status, std::string_view message) = nullptr;
  ReplyContent (*read_event)(Json event, Usage& usage) = nullptr;
  ReplyContent (*read_whole_reply)(Json body, Usage& usage) = nullptr;
};

const Api& chat_api();
const Api& completions_api();
const Api& messages_api();
const Api& responses_api();
const Api& api_of(Endpoint endpoint);
/// The API whose route a URL's path ends in.
std::optional<Endpoint> endpoint_at(std::string_view path);

// What the APIs have in common.

/// Only OpenAI's older APIs define it, but servers end any stream with it.
inline constexpr std::string_view done_event = "[DONE]";
/// Lays out a chat as a template would: the system prompt, the tools and the other messages.
ApiRequest read_chat_parts(Json body, Json system, Json messages);
/// Sets `count` to the first of `spellings` that is a count of tokens, if one is.
void read_count(std::optional<double>& count, std::initializer_list<Json> spellings);
/// OpenAI's usage, under any of its names. Usage that repeats is cumulative, so the last wins.
void read_usage(Json json, Usage& usage);
/// An error object, nested or flat, or a bare string.
Json error_in(Json body);
/// OpenAI's form.
std::string error_object(int status, std::string_view message);

}  // namespace replay
