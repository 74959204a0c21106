#include <utility>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/random.hpp"
#include "ingest/logs/logged_requests.hpp"

namespace replay {
namespace {

/// When each request is sent: as in the log, or at a rate. There a later turn has no time.
class SendTimes {
 public:
  SendTimes(const ConvertOptions& options, Nanos origin)
      : options_(options), origin_(origin), random_(options.seed) {}

  std::optional<Nanos> next(const LoggedRequest& request) {
    if (!options_.rate) return request.start - origin_;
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
  uint32_t sessions_ = 0;
};

void write_milliseconds(JsonWriter& json, Nanos time) {
  const auto microseconds = std::chrono::round<std::chrono::microseconds>(time);
  if (microseconds % 1ms == 0us) {
    json.value(microseconds / 1ms);
  } else {
    json.value(to_ms(microseconds));
  }
}

}  // namespace

void write_requests(const LoggedRequests& log, const ConvertOptions& options,
                    Conversion& conversion, const WriteText& write) {
  const PrefixTree& blocks = log.prefixes->blocks();
  conversion.block_size = log.prefixes->block_size();
  std::vector<uint32_t> numbers(blocks.size(), PrefixTree::root);
  uint32_t numbered = 0;
  const auto number_of = [&](PrefixTree::Node block) {
    if (numbers[block] == PrefixTree::root) return numbers[block] = numbered++;
    conversion.shared_tokens += conversion.block_size;
    return numbers[block];
  };
  SendTimes times(options, log.requests.front().start);
  std::string text;
  for (const LoggedRequest& request : log.requests) {
    JsonWriter json(text);
    json.object([&] {
      if (const auto time = times.next(request)) {
        write_milliseconds(json.key("timestamp"), *time);
        conversion.span = *time;
      }
      json.field("input_length", request.prompt.tokens);
      if (request.output_length > 0) json.field("output_length", request.output_length);
      if (request.prompt.blocks.length > 0) {
        json.key("hash_ids").array([&] {
          for (const auto block : blocks.nodes_of(request.prompt.blocks))
            json.value(number_of(block));
        });
      }
      if (request.session != 0) {
        json.field("session_id", std::to_string(request.session));
        // Its length covers its history, so none is to be added.
        json.field("context_mode", "message_array_with_responses");
      }
      if (request.kind != 0) json.field("kind", log.kinds[request.kind]);
    });
    text += '\n';
    ++conversion.requests;
    conversion.input_tokens += request.prompt.tokens;
    conversion.output_tokens += request.output_length;
    if (text.size() < limits::mebibyte) continue;
    write(text);
    text.clear();
  }
  write(text);
}

}  // namespace replay
