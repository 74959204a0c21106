#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/enums.hpp"
#include "base/json_reader.hpp"
#include "protocol/body.hpp"
#include "protocol/reply.hpp"

namespace replay {

/// One text of a prompt: a message, a part of a message, or a token id.
struct PromptPart {
  Json value;
  std::optional<std::string_view> role;  // Set on the first part of each message.
};

/// What a server reads from a request's body. The views last as long as the parsed body.
struct ApiRequest {
  std::vector<PromptPart> prompt;
  Json output_limit;
  bool stream = false;
  bool wants_usage = false;  // At the end of a stream.
};

/// A tool call, or the next part of one.
struct ToolCallPiece {
  std::optional<uint64_t> index;
  std::string_view id, name;
  Json arguments;  // Some of their text or, from a few servers, the whole object.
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
};

BOOST_DEFINE_FIXED_ENUM_CLASS(FinishReason, uint8_t, length, stop, abort)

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

/// The wire format of one API, for both sides. Each family of APIs has a file in apis/.
struct Api {
  // The request, which BodyMaker writes.
  std::string_view route;  // Below the base URL, such as "/chat/completions".
  std::string_view prompt_field;
  bool takes_messages = false;  // Otherwise the prompt is a string or a list of token ids.
  std::string_view limit_field;
  /// Throws an Error if the body has no prompt.
  ApiRequest (*read_request)(Json body) = nullptr;

  // The reply, which ReplyReader reads. `usage` gets the counts that the JSON has.
  std::unique_ptr<ReplyWriter> (*make_writer)(uint64_t number, std::string_view model,
                                              bool stream) = nullptr;
  std::string (*error_body)(int status, std::string_view message) = nullptr;
  bool (*is_last_event)(std::string_view data) = nullptr;
  ReplyContent (*read_event)(Json event, Usage& usage) = nullptr;
  ReplyContent (*read_whole_reply)(Json body, Usage& usage) = nullptr;
};

const Api& chat_api();
const Api& completions_api();

inline const Api& api_of(Endpoint endpoint) {
  switch (endpoint) {
    case Endpoint::chat: break;
    case Endpoint::completions: return completions_api();
  }
  return chat_api();
}

}  // namespace replay
