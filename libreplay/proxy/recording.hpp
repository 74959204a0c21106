#pragma once

#include <functional>
#include <string>

#include "drive/run.hpp"
#include "http/tls.hpp"
#include "http/url.hpp"

namespace replay {

struct RecordOptions {
  Url upstream;
  TlsOptions tls;
  std::string host = "127.0.0.1";
  uint16_t port = 0;  // Any free one.
  OutputOptions output;
  std::string label;
  std::optional<uint32_t> gpus;
};

/// Forwards and records until a signal comes. `announce` gets the proxy's URL and the folder once
/// it listens. It throws only to refuse, before that.
FinishedRun record_traffic(
    const RecordOptions& options,
    const std::function<void(const std::string&, const fs::path&)>& announce);

}  // namespace replay
