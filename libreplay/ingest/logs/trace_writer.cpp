#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "ingest/logs/logged_requests.hpp"

namespace replay {
namespace {

/// When each request is sent: as in the log, or at a rate, at which later turns get no time.
class SendTimes {
 public:
  SendTimes(const ConvertOptions& options, Nanos origin)
      : options_(options), origin_(origin), random_(options.seed) {}

  std::optional<Nanos> next(const LoggedRequest& request) {
    if (!options_.rate)
      return request.is_timed ? std::optional(request.start - origin_) : std::nullopt;
    if (request.session != 0 && request.session <= sessions_) return std::nullopt;
    sessions_ = std::max(sessions_, request.session);
    if (seconds_ > to_seconds(longest_time))
      fail("--rate: at {} a second the trace lasts over 50 years; raise it", *options_.rate);
    const Nanos time = from_ms(seconds_ * 1000);
    const double mean_gap = 1 / *options_.rate;
    seconds_ += options_.constant_arrivals ? mean_gap : random_.exponential(mean_gap);
    return time;
  }

 private:
  const ConvertOptions& options_;
  Nanos origin_;
  Random random_;
  double seconds_ = 0;
  uint64_t sessions_ = 0;
};

void write_milliseconds(JsonWriter& json, Nanos time) {
  const auto microseconds = std::chrono::round<std::chrono::microseconds>(time);
  if (microseconds % 1ms == 0us) {
    json.value(microseconds / 1ms);
  } else {
    json.value(to_ms(microseconds));
  }
}

void count_request(const LoggedRequest& request, Conversion& conversion) {
  using Source = LoggedRequest::OutputSource;
  ++conversion.requests;
  conversion.output_tokens += request.output_length;
  if (request.usage.input == 0) ++conversion.estimated_inputs;
  if (request.output_source == Source::text) ++conversion.estimated_outputs;
  if (request.output_source == Source::limit) ++conversion.outputs_from_limit;
  if (request.output_source == Source::unknown) ++conversion.unknown_outputs;
  if (request.choices > 1) ++conversion.with_choices;
}

}  // namespace

void write_row(std::string& out, std::optional<Nanos> time, const LoggedRequest& request,
               const PrefixTree& blocks, std::string_view kind) {
  JsonWriter json(out);
  json.object([&] {
    if (time) write_milliseconds(json.key("timestamp"), *time);
    if (request.delay > 0ns && request.session != 0)
      write_milliseconds(json.key("delay"), request.delay);
    json.field("input_length", request.placed.tokens);
    if (request.output_length > 0) json.field("output_length", request.output_length);
    if (request.placed.blocks.length > 0) {
      json.key("hash_ids").array([&] {
        for (const auto block : blocks.nodes_of(request.placed.blocks)) json.value(block);
      });
    }
    if (request.session != 0) {
      json.field("session_id", std::to_string(request.session));
      json.field("context_mode", request.appends == true ? "deltas_without_responses"
                                                         : "message_array_with_responses");
      if (request.has_last_reply) json.field("has_last_reply", true);
    }
    if (request.choices > 1) json.key("extra").object([&] { json.field("n", request.choices); });
    if (!kind.empty()) json.field("kind", kind);
  });
  out += '\n';
}

void write_requests(const LoggedRequests& log, const ConvertOptions& options,
                    Conversion& conversion, const WriteText& write) {
  SendTimes times(options, log.requests.front().start);
  boost::unordered_flat_set<uint32_t> models;
  std::string text;
  for (const LoggedRequest& request : log.requests) {
    const auto time = times.next(request);
    conversion.span = time.value_or(conversion.span);
    write_row(text, time, request, log.blocks, log.kinds[request.kind]);
    count_request(request, conversion);
    if (request.model != 0) models.insert(request.model);
    if (text.size() < limits::mebibyte) continue;
    write(text);
    text.clear();
  }
  write(text);
  conversion.models = models.size();
}

}  // namespace replay
