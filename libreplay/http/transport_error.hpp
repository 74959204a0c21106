#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace replay {

/// Why a connection could not carry a message. Whoever sent the request catches it: during a run
/// it is that request's outcome, not the end of the run.
class TransportError : public std::runtime_error {
 public:
  enum class Kind : uint8_t {
    unreachable,    // Nothing accepted the connection. It may, later.
    refused_setup,  // TLS or the proxy said no, and would again.
    client,         // This machine ran out of descriptors, ports or memory.
    broken,         // It was open, and then failed.
    not_http,
  };

  TransportError(Kind kind, const std::string& message)
      : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace replay
