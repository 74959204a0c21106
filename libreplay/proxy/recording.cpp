#include "proxy/recording.hpp"

#include <thread>

#include "base/log.hpp"
#include "base/random.hpp"
#include "base/signals.hpp"
#include "base/system.hpp"
#include "http/fetch.hpp"
#include "http/transport_error.hpp"
#include "protocol/api.hpp"
#include "proxy/forwarder.hpp"
#include "proxy/observer.hpp"
#include "spec/run_json.hpp"

namespace replay {
namespace {

/// Appends to the records and the trace. What does not fit on the disk is left out of both, so
/// they keep whole lines, and go on when there is room again.
class RecordingFiles {
 public:
  RecordingFiles(const fs::path& folder, std::string run_id)
      : run_id_(std::move(run_id)),
        records_{File::create(folder / run_file::records)},
        trace_{File::truncate(folder / run_file::trace)} {}

  void add(Record record, std::string_view row) {
    ++calls_;
    if (calls_ == 1) log::info("The first request is recorded.");
    if (written_ + pending_ == limits::rows) return;
    ++pending_;
    if (!row.empty()) record.trace_line = rows_ + ++pending_rows_;
    write_record(records_.pending, record, run_id_);
    trace_.pending += row;
  }

  void flush() {
    if (pending_ == 0) return;
    try {
      for (Lines* lines : {&trace_, &records_}) lines->file.write(lines->pending);
      for (Lines* lines : {&trace_, &records_}) lines->size += lines->pending.size();
      written_ += pending_;
      rows_ += pending_rows_;
    } catch (const Error& error) {
      if (!std::exchange(has_failed_, true))
        log::warning(fmt::format("{}; requests still pass, but get no record while that lasts",
                                 error.what()));
      for (Lines* lines : {&trace_, &records_}) lines->file.cut_to(lines->size);
    }
    for (Lines* lines : {&trace_, &records_}) lines->pending.clear();
    pending_ = pending_rows_ = 0;
  }

  /// Also those that could not be written.
  [[nodiscard]] uint64_t calls() const { return calls_; }

 private:
  struct Lines {
    File file;
    uint64_t size = 0;
    std::string pending;
  };

  std::string run_id_;
  Lines records_, trace_;
  uint64_t calls_ = 0;
  uint64_t written_ = 0;
  uint32_t rows_ = 0;
  uint32_t pending_ = 0;
  uint32_t pending_rows_ = 0;
  bool has_failed_ = false;
};

void keep_reading(const std::stop_token& stop, Tap& tap, Observer& observer,
                  RecordingFiles& files) {
  Sightings batch;
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    tap.take(batch);
    const bool has_backlog = batch.bytes.size() > 4 * limits::mebibyte;
    batch.for_each([&](const Sighting& sighting, std::string_view bytes) {
      observer.read(sighting, bytes);
      // On a shared core, the thread that forwards would otherwise wait for the whole batch.
      if (!has_backlog) std::this_thread::yield();
    });
    files.flush();
    if (batch.all.empty()) std::this_thread::sleep_for(20ms);
  }
}

Target upstream_of(const RecordOptions& options) {
  const Url& url = options.upstream;
  if (!url.user.empty() || !url.password.empty() || !url.query.empty())
    fail(
        "--upstream: the proxy holds no key and adds nothing to a request, so leave out the URL's "
        "user, password and query, and give them to the client");
  Target target = make_targets({url}, {.key_from_environment = false, .tls = options.tls}).front();
  // A URL that was copied from a request has its route, which clients add themselves.
  if (endpoint_at(url.path)) target.url.path = api_base(url);
  try {
    assume_address(target);
  } catch (const TransportError& error) {
    fail("--upstream: {}; check the URL", error.what());
  }
  return target;
}

std::vector<std::string> warnings_of(const Observer& observer, uint64_t calls) {
  const Observer::LeftOut& left_out = observer.left_out();
  std::vector<std::string> warnings;
  if (left_out.unreadable > 0)
    warnings.push_back(count_of(left_out.unreadable, "request") +
                       " passed with no record, as the prompt or the reply could not be read");
  if (left_out.too_large > 0)
    warnings.push_back(fmt::format(
        "{} passed with no record, as the body was over the limit of {} MiB",
        count_of(left_out.too_large, "request"), limits::recorded_body_bytes / limits::mebibyte));
  if (observer.unexplained_hits() > 0.02)
    warnings.push_back(fmt::format(
        "the server hit {} of the prompt tokens that no recorded request had sent, as it does with "
        "a warm cache or a stored prompt, so a replay of the trace will hit less",
        format_percent(observer.unexplained_hits())));
  if (calls == 0 && warnings.empty())
    warnings.emplace_back(
        "no request for chat, completions, Messages or Responses came; check the client's base "
        "URL");
  return warnings;
}

}  // namespace

FinishedRun record_traffic(
    const RecordOptions& options,
    const std::function<void(const std::string&, const fs::path&)>& announce) {
  raise_descriptor_limit();
  check_output(options.output);
  if (const auto& folder = options.output.folder)
    check_replaceable({*folder / run_file::trace, options.output.overwrite});
  const Target upstream = upstream_of(options);
  Tap tap;
  Forwarder forwarder(options.host, options.port, upstream, tap);

  defer_first_signal();
  FinishedRun finished{.folder = make_run_folder(options.output, "recording")};
  const fs::path& folder = finished.folder.path;
  RunInfo info{
      .replay_version = std::string(version()),
      .id = fmt::format("{:012x}", fresh_seed() >> 5U),
      .label = options.label,
      .source = Source::recording,
      .start = unix_now(),
      .gpus = options.gpus,
      .load = {.trace = {.name = std::string(run_file::trace)}, .block_size = LiveLog::block_size},
      .server = {.urls = {upstream.url.shown()}}};
  RecordingFiles files(folder, info.id);
  replace_file(folder / run_file::info, to_json(info));
  const std::string& host = upstream.url.host;
  Observer observer(
      host == "anthropic.com" || host.ends_with(".anthropic.com"),
      [&](Record record, std::string_view row) { files.add(std::move(record), row); });
  {
    const std::jthread reader(
        [&](const std::stop_token& stop) { keep_reading(stop, tap, observer, files); });
    announce(forwarder.url(), folder);
    forwarder.run();
  }

  finished.end = {.time = unix_now(),
                  .started = files.calls() + tap.lost_calls() + observer.left_out().lost};
  info.warnings = warnings_of(observer, files.calls());
  try {
    replace_file(folder / run_file::end, to_json(finished.end));
    replace_file(folder / run_file::info, to_json(info));
  } catch (const Error& error) {
    log::error(error.what());
  }
  return finished;
}

}  // namespace replay
