#include "http/tls.hpp"

#include <array>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/system.hpp"
#include "http/transport_error.hpp"

namespace replay {
namespace {

using Kind = TransportError::Kind;

std::string take_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

void give(SSL* ssl, std::string_view received) {
  ERR_clear_error();
  if (received.empty()) return;
  if (BIO_write(SSL_get_rbio(ssl), received.data(), static_cast<int>(received.size())) <= 0) {
    throw TransportError(Kind::client, "no memory for TLS");
  }
}

}  // namespace

TlsContext make_tls_context(const TlsOptions& options) {
  TlsContext context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  if (!context) fail("cannot set up TLS ({}); check OpenSSL's configuration", take_reason());
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  if (options.insecure) return context;
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  if (!options.ca_file) {
    SSL_CTX_set_default_verify_dir(context.get());
    const auto file = system_authorities();
    file ? SSL_CTX_load_verify_file(context.get(), file->c_str())
         : SSL_CTX_set_default_verify_file(context.get());
  } else if (SSL_CTX_load_verify_locations(context.get(), options.ca_file->c_str(), nullptr) != 1) {
    fail("--ca-file: {} {}; give a PEM file with the certificate that signed the server's",
         options.ca_file->string(),
         is_present(*options.ca_file) ? "holds no certificate" : "is not there");
  }
  return context;
}

TlsSession::TlsSession(const TlsContext& context, const std::string& host)
    : ssl_(SSL_new(context.get()), SSL_free) {
  if (!ssl_) throw TransportError(Kind::client, "no memory for TLS");
  SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  SSL_set_connect_state(ssl_.get());
  // An address is checked as one, and is never sent as a server name.
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), host.c_str()) == 1) return;
  std::string name = host.ends_with('.') ? host.substr(0, host.size() - 1) : host;
  if (SSL_set1_host(ssl_.get(), name.c_str()) != 1 ||
      SSL_ctrl(ssl_.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data()) !=
          1) {
    throw TransportError(Kind::refused_setup, "TLS cannot use this host name: " + take_reason());
  }
}

bool TlsSession::shake_hands(std::string_view received) {
  give(ssl_.get(), received);
  const int result = SSL_do_handshake(ssl_.get());
  if (result == 1) return true;
  if (SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ) return false;
  if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    throw TransportError(
        Kind::refused_setup,
        fmt::format("the server's certificate is not trusted ({}); use a host name that it is for, "
                    "name its authority with --ca-file, or skip the check with --insecure",
                    X509_verify_cert_error_string(SSL_get_verify_result(ssl_.get()))));
  }
  throw TransportError(
      Kind::refused_setup,
      fmt::format("the TLS handshake failed ({}); if the server speaks plain HTTP, use http://",
                  take_reason()));
}

void TlsSession::encrypt(std::string_view plain) {
  ERR_clear_error();
  if (SSL_write(ssl_.get(), plain.data(), static_cast<int>(plain.size())) <= 0) {
    throw TransportError(Kind::broken, "TLS: " + take_reason());
  }
}

std::string TlsSession::take_output() {
  BIO* output = SSL_get_wbio(ssl_.get());
  std::string bytes(BIO_ctrl_pending(output), '\0');
  BIO_read(output, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

bool TlsSession::decrypt(std::string_view received, std::string& plain) {
  give(ssl_.get(), received);
  std::array<char, 16 * limits::kibibyte> record;  // NOLINT(*-member-init): written before read
  while (true) {
    const int count = SSL_read(ssl_.get(), record.data(), static_cast<int>(record.size()));
    if (count > 0) {
      plain.append(record.data(), static_cast<size_t>(count));
      continue;
    }
    const int error = SSL_get_error(ssl_.get(), count);
    if (error == SSL_ERROR_WANT_READ) return true;
    if (error == SSL_ERROR_ZERO_RETURN) return false;
    throw TransportError(Kind::broken, "TLS: " + take_reason());
  }
}

}  // namespace replay
