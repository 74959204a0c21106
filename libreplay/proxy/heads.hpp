// What the proxy does to the head of a request and of a response. It does no I/O.
#pragma once

#include <optional>
#include <string>

#include "http/message.hpp"
#include "http/url.hpp"
#include "protocol/body.hpp"

namespace replay {

/// How the end of a body is told.
enum class Framing : uint8_t { as_it_came, chunks, closing };

/// The API that a request asks to generate text, if it does.
std::optional<Endpoint> generation_asked_by(const MessageHead& request);
/// A hash of the headers by which agents name their sessions, or 0.
uint64_t session_named_by(const MessageHead& request);

/// `has_body`: some of a body has come, or is to come.
Framing framing_of_request(const MessageHead& request, bool has_body);
Framing framing_of_response(const MessageHead& response, const MessageHead& request);

/// The head for `upstream`, whatever host the request names. Nothing if the request's target is no
/// path or URL, as that of CONNECT is not.
std::optional<std::string> head_for_upstream(const MessageHead& request, const Url& upstream,
                                             Framing framing);
std::string head_for_client(const MessageHead& response, Framing framing, bool closes);

/// A whole response from the proxy itself, which ends the connection. OpenAI's and Anthropic's
/// clients both read its error.
std::string proxy_error(int status, std::string_view message);

}  // namespace replay
