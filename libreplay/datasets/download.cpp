#include "datasets/download.hpp"

#include <algorithm>
#include <memory>
#include <thread>

#include <curl/curl.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/system.hpp"
#include "base/terminal.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "datasets/hub.hpp"

namespace replay {
namespace {

constexpr int download_tries = 4;

/// For all of a download's tries together. The hub renews its quotas every 5 minutes.
constexpr Nanos longest_download_wait = 6min;

/// A failure that is worth another try.
class Transient : public Error {
 public:
  Transient(const std::string& message, std::optional<Nanos> asked) : Error(message), wait(asked) {}

  std::optional<Nanos> wait;  // What the server asked for.
};

std::string remedy_for_download(const LockEntry& entry, long status) {
  if (entry.url.empty() && (status == 401 || status == 403))
    return fmt::format(
        "run `hf auth login`, or set HF_TOKEN, with a token that may read the dataset{}",
        environment("HF_HUB_DISABLE_IMPLICIT_TOKEN") ? ", and unset HF_HUB_DISABLE_IMPLICIT_TOKEN"
                                                     : "");
  if (status == 429) return "its rate limit is used up, so try again later";
  return status != 0 ? "check the entry at " + entry.place()
                     : "check the network and the proxy variables";
}

/// One try, into a file.
class Transfer {
 public:
  explicit Transfer(File& file) : file_(file) {}

  /// Returns the sha256 of the bytes received.
  std::string run(const LockEntry& entry) {
    if (!curl_) fail("cannot set up libcurl");
    configure(entry);
    const CURLcode code = curl_easy_perform(curl_.get());
    if (shown_at_) std::ignore = write(STDERR_FILENO, "\r\x1B[K", 4);
    if (write_error_) throw Error(*write_error_);
    long status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    if (code == CURLE_OK) return digest_.finish();
    if (code != CURLE_HTTP_RETURNED_ERROR) status = 0;
    const std::string message = fmt::format(
        "{}; {}",
        status != 0 ? fmt::format("the server answered {}", status) : curl_easy_strerror(code),
        remedy_for_download(entry, status));
    const bool lasting =
        status != 0 ? status < 500 && status != 408 && status != 429
                    : code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_TOO_MANY_REDIRECTS ||
                          code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL;
    if (lasting) throw Error(message);
    throw Transient(message, requested_wait(status));
  }

 private:
  [[nodiscard]] std::optional<Nanos> requested_wait(long status) const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > 0) return std::min<curl_off_t>(seconds, longest_time / 1s) * 1s;
    curl_header* header = nullptr;
    if (status != 429 ||
        curl_easy_header(curl_.get(), "RateLimit", 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
      return std::nullopt;
    return rate_limit_reset(header->value);
  }

  void configure(const LockEntry& entry) {
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(curl_.get(), option, value);
    };
    set(CURLOPT_URL, (entry.url.empty() ? hub_address(entry) : entry.url).c_str());
    set(CURLOPT_USERAGENT, fmt::format("replay/{}", version()).c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, 20L);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, 60L);
    set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    set(CURLOPT_WRITEDATA, this);
    if (const auto authorities = system_authorities()) set(CURLOPT_CAINFO, authorities->c_str());
    // libcurl sends the token to the first host, port and scheme only.
    if (const auto token = entry.url.empty() ? hub_token() : std::nullopt) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token->c_str());
    }
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      transfer.file_.write({bytes, size});
    } catch (const Error& error) {
      transfer.write_error_ = error.what();
      return 0;
    }
    transfer.digest_.update({bytes, size});
    transfer.received_ += static_cast<double>(size);
    transfer.show_progress();
    return size;
  }

  void show_progress() {
    if (!live_ || (shown_at_ && Clock::now() < *shown_at_ + 100ms)) return;
    shown_at_ = Clock::now();
    curl_off_t length = -1;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    std::string line = fmt::format("\r  {:.1f} MB", received_ / 1e6);
    if (const auto total = static_cast<double>(length); total > 0) {
      line += fmt::format(" of {:.1f}  {:3.0f}% {}", total / 1e6, 100 * received_ / total,
                          bar(received_ / total, 30));
    }
    line += "\x1B[K";
    std::ignore = write(STDERR_FILENO, line.data(), line.size());
  }

  File& file_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
  Sha256 digest_;
  double received_ = 0;
  bool live_ = is_terminal(STDERR_FILENO);
  std::optional<Clock::time_point> shown_at_;
  std::optional<std::string> write_error_;
};

}  // namespace

fs::path cached_file(const LockEntry& entry) {
  const auto cache = environment("XDG_CACHE_HOME");
  const auto home = environment("HOME");
  if (!cache && !home)
    fail("{} is a download, and there is no folder to keep it in; set XDG_CACHE_HOME",
         in_quotes(entry.name));
  return (cache ? fs::path(*cache) : fs::path(*home) / ".cache") / "replay" / entry.sha256;
}

void download(const LockEntry& entry) {
  if (const auto variable = entry.url.empty() ? hub_offline_variable() : std::nullopt)
    fail(
        "{} is not on this machine, and {} forbids downloading it; unset that, or copy the Hugging "
        "Face cache from a machine that has it",
        printable(entry.name), *variable);
  const fs::path file = cached_file(entry);
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  if (error)
    fail("cannot make {}: {}; set XDG_CACHE_HOME to a folder that can be written",
         file.parent_path().string(), error.message());
  log::info(fmt::format("Downloading {} ...", printable(entry.name)));
  Nanos waited{};
  for (int tries = 1;; ++tries) {
    try {
      replace_file(file, [&](File& temporary) {
        const std::string sha256 = Transfer(temporary).run(entry);
        if (sha256 == entry.sha256) return;
        fail("what came has the sha256 {}, but {} expects {}; it is not kept, so check the entry",
             sha256, entry.place(), entry.sha256);
      });
      return;
    } catch (const Error& problem) {
      const auto* transient = dynamic_cast<const Transient*>(&problem);
      if (transient == nullptr || tries == download_tries) {
        fail("cannot download {}: {}", printable(entry.name), problem.what());
      }
      const std::string_view cause = split(problem.what(), ';').front();
      const Nanos wait = transient->wait.value_or(250ms * tries * tries);
      waited += wait;
      if (transient->wait && waited > longest_download_wait) {
        fail(
            "cannot download {}: {} and asks for a wait of {}, but a download waits {} at most in "
            "all; try again after that wait",
            printable(entry.name), cause, format_duration(wait),
            format_duration(longest_download_wait));
      }
      log::notice(fmt::format("{}; trying again in {}", cause, format_duration(wait)));
      std::this_thread::sleep_for(wait);
    }
  }
}

}  // namespace replay
