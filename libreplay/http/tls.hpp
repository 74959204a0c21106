#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

struct ssl_ctx_st;
struct ssl_st;

namespace replay {

struct TlsOptions {
  std::optional<fs::path> ca_file;  // Trusted in place of the system's authorities.
  bool insecure = false;
};

/// What all of a run's TLS connections share. Loading the system's authorities takes a while.
using TlsContext = std::shared_ptr<ssl_ctx_st>;
TlsContext make_tls_context(const TlsOptions& options);

/// The client's side of one TLS connection, as bytes in and bytes out. Its owner does the I/O, and
/// so keeps the socket's arrival times. Failures throw a TransportError.
class TlsSession {
 public:
  TlsSession(const TlsContext& context, const std::string& host);

  /// Takes what the server sent, if anything, and returns whether the handshake is complete.
  bool shake_hands(std::string_view received);
  void encrypt(std::string_view plain);
  /// What must now be sent.
  std::string take_output();
  /// Appends to `plain` all that `received` completes. Returns false once the server has closed.
  bool decrypt(std::string_view received, std::string& plain);

 private:
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
};

}  // namespace replay
