#include "scrape/scraper.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <condition_variable>
#include <numbers>

#include "base/error.hpp"
#include "base/log.hpp"
#include "record/folder.hpp"
#include "scrape/engine.hpp"

namespace replay {
namespace {

/// Returns whether it could.
bool try_to_write(const std::function<void()>& write) {
  try {
    write();
    return true;
  } catch (const std::exception& error) {
    log::warning(error.what());
    return false;
  }
}

}  // namespace

Nanos scrape_time(int64_t number, Nanos interval) {
  const double phase = std::fmod(static_cast<double>(number) * std::numbers::phi, 1.0);
  return (number * interval) + scaled(interval, phase) - (interval / 2);
}

struct Scraper::Watch {
  size_t index = 0;
  MetricsEndpoint endpoint;
  ScrapeEncoder encoder{index};
  std::optional<std::string> latest_text;
};

Scraper::Scraper(const std::vector<MetricsEndpoint>& endpoints, Nanos interval,
                 const Secrets& secrets, fs::path folder)
    : interval_(interval),
      secrets_(secrets),
      folder_(std::move(folder)),
      baselines_(endpoints.size()),
      started_(std::ssize(endpoints)) {
  if (endpoints.empty()) return;
  log_.emplace(File::create(folder_ / run_file::scrapes));
  for (size_t i = 0; i < endpoints.size(); ++i) {
    threads_.emplace_back([this, i, endpoint = endpoints[i]](const std::stop_token& stop) {
      watch(stop, i, endpoint);
    });
  }
  started_.wait();
}

void Scraper::finish(bool settle) {
  settle_ = settle;
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

void Scraper::watch(const std::stop_token& stop, size_t index, MetricsEndpoint endpoint) {
  Watch watch{index, std::move(endpoint)};
  scrape(watch, ScrapePhase::baseline);
  started_.arrive_and_wait();
  std::call_once(origin_set_, [this] { origin_ = Clock::now(); });
  std::mutex unshared;
  std::condition_variable_any pause;
  for (int64_t number = 1; true; ++number) {
    number = std::max(number, (Clock::now() - origin_) / interval_);  // A slow scrape skips turns.
    const Clock::time_point next = origin_ + scrape_time(number, interval_);
    std::unique_lock lock(unshared);
    pause.wait_until(lock, stop, next, [] { return false; });
    if (stop.stop_requested()) break;
    scrape(watch, ScrapePhase::run);
  }
  if (settle_) std::this_thread::sleep_for(100ms);
  scrape(watch, ScrapePhase::last);
  if (!watch.latest_text) return;
  try_to_write(
      [&] { replace_file(folder_ / run_file::raw_scrape(index, "last"), *watch.latest_text); });
}

void Scraper::scrape(Watch& watch, ScrapePhase phase) {
  const Clock::time_point start = Clock::now();
  const auto stamp = [&] {
    return ScrapeStamp{phase, start.time_since_epoch() + clock_offset_, Clock::now() - start};
  };
  std::string line;
  try {
    MetricsEndpoint::Scrape result = watch.endpoint.scrape(secrets_);
    line = watch.encoder.encode(result.exposition, stamp());
    if (phase == ScrapePhase::baseline) baselines_[watch.index] = snapshot_of(result.exposition);
    if (!watch.latest_text) {
      try_to_write(
          [&] { replace_file(folder_ / run_file::raw_scrape(watch.index, "first"), result.text); });
    }
    watch.latest_text = std::move(result.text);
  } catch (const std::exception& error) {
    line = watch.encoder.encode_failure(error.what(), stamp());
    if (phase == ScrapePhase::baseline) {
      log::warning(
          fmt::format("cannot scrape {}: {}", watch.endpoint.target.url.shown(), error.what()));
    }
  }
  const std::scoped_lock lock(mutex_);
  if (log_ && !try_to_write([&] { log_->write(line); })) log_.reset();
}

Snapshot snapshot_of(const Exposition& scrape) {
  std::array<History, 1> histories;
  for (const Sample& sample : scrape.samples) {
    if (std::isfinite(sample.value))
      histories[0].add({sample.name, sample.labels, {{.value = sample.value}}});
  }
  const EngineMetrics* engine = engine_of(histories[0]);
  if (engine == nullptr) return {};
  const auto sum = [](const std::vector<Located>& series) {
    std::optional<double> total;
    for (const Located& one : series) total = total.value_or(0) + one.series->points.front().value;
    return total;
  };
  constexpr std::array<size_t, 1> sources{0};
  return {.requests = sum(request_gauges(*engine, histories, sources)),
          .prompt_tokens = sum(find_series(histories, sources, engine->prompt_tokens)),
          .output_tokens = sum(find_series(histories, sources, engine->output_tokens)),
          .kv_usage = sum(find_gauges(histories, sources, engine->kv_usage)),
          .is_frontend = engine->is_frontend,
          .publishing_delay = engine->publishing_delay};
}

std::optional<double> output_between(std::span<const Snapshot> before,
                                     std::span<const Snapshot> after) {
  std::optional<double> by_workers;
  std::optional<double> by_frontends;
  for (size_t i = 0; i < before.size(); ++i) {
    const auto now = after[i].output_tokens;
    if (!now) continue;
    std::optional<double>& sum = after[i].is_frontend ? by_frontends : by_workers;
    // A counter may appear with its first token.
    sum = sum.value_or(0) + *now - before[i].output_tokens.value_or(0);
  }
  return by_workers ? by_workers : by_frontends;
}

}  // namespace replay
