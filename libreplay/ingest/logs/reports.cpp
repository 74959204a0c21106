// Clients, gateways and servers each report the calls that pass through them, so a log may have one
// call several times.

#include <algorithm>
#include <functional>
#include <tuple>

#include <boost/container/small_vector.hpp>

#include "ingest/logs/logged_requests.hpp"

namespace replay {
namespace {

bool has_usage(const LoggedRequest& request) { return request.usage.output > 0; }

bool may_have_same_prompt(const LoggedRequest& a, const LoggedRequest& b) {
  return a.prompt.form == LoggedPrompt::Form::absent ||
         b.prompt.form == LoggedPrompt::Form::absent || a.prompt.entry.hash == b.prompt.entry.hash;
}

bool have_same_usage(const LoggedRequest& a, const LoggedRequest& b) {
  return has_usage(a) && a.usage.output == b.usage.output && a.usage.input == b.usage.input;
}

/// Adds to `kept` what only `other` knows of their call.
void take_over(LoggedRequest& kept, const LoggedRequest& other) {
  const auto fill = [&](auto member) {
    if (kept.*member == 0) kept.*member = other.*member;
  };
  fill(&LoggedRequest::session);
  fill(&LoggedRequest::id);
  fill(&LoggedRequest::previous_id);
  fill(&LoggedRequest::model);
  fill(&LoggedRequest::server);
  fill(&LoggedRequest::kind);
  // The outermost report has the client's times.
  kept.start = std::min(kept.start, other.start);
  kept.end = std::max(kept.end, other.end);
  // One of them may leave out the cached tokens, or the system prompt.
  kept.usage = {std::max(kept.usage.input, other.usage.input),
                std::max(kept.usage.output, other.usage.output),
                std::max(kept.usage.cached, other.usage.cached),
                std::max(kept.usage.written, other.usage.written)};
  if (other.prompt.entry.units.length > kept.prompt.entry.units.length) kept.prompt = other.prompt;
  // Media that either saw count, and so does either one's name for the model.
  if (kept.skip != Skip::media && other.skip != Skip::other_model) kept.skip = other.skip;
  kept.choices = std::max(kept.choices, other.choices);
  if (other.output_source < kept.output_source) {
    kept.output_source = other.output_source;
    kept.output_length = other.output_length;
  }
}

class ReportMerger {
 public:
  explicit ReportMerger(LoggedRequests& log)
      : requests_(log.requests), parents_(log.span_parents), is_repeat_(requests_.size()) {}

  /// Merges each request into an earlier one that has its key, ran at the same time, and passes
  /// `is_same`. A key of 0 is none.
  void merge_by(const auto& key_of, const auto& is_same) {
    constexpr size_t most_open = 16;
    boost::unordered_flat_map<uint64_t, boost::container::small_vector<uint32_t, 1>> open_calls;
    for (uint32_t place = 0; place < requests_.size(); ++place) {
      const LoggedRequest& request = requests_[place];
      const uint64_t key = is_repeat_[place] ? 0 : std::invoke(key_of, request);
      if (key == 0) continue;
      auto& open = open_calls[key];
      const auto same = std::ranges::find_if(open, [&](uint32_t other) {
        const LoggedRequest& earlier = requests_[other];
        const Nanos end = earlier.end > earlier.start ? earlier.end : earlier.start + 10ms;
        return request.start <= end && is_same(earlier, request);
      });
      if (same != open.end()) {
        merge(*same, place);
        continue;
      }
      if (open.size() == most_open) open.erase(open.begin());
      open.push_back(place);
    }
  }

  /// Goes from the innermost spans outwards. Spans of other kinds may stand between two calls.
  void merge_nested_spans() {
    struct Nested {
      uint32_t depth, place, outer;
    };
    boost::unordered_flat_map<uint64_t, uint32_t> places;
    for (uint32_t place = 0; place < requests_.size(); ++place) {
      if (!is_repeat_[place] && requests_[place].span != 0) places[requests_[place].span] = place;
    }
    std::vector<Nested> spans;
    for (const auto& [span, place] : places) {
      constexpr uint32_t deepest = 256;  // Parents may form a cycle.
      Nested nested{0, place, Row::none};
      for (auto link = parents_.find(span); link != parents_.end() && nested.depth < deepest;
           link = parents_.find(link->second)) {
        ++nested.depth;
        const auto outer = places.find(link->second);
        if (outer != places.end() && nested.outer == Row::none) nested.outer = outer->second;
      }
      if (nested.depth < deepest) spans.push_back(nested);
    }
    std::ranges::sort(spans, std::greater(),
                      [](const Nested& one) { return std::pair(one.depth, one.place); });
    boost::unordered_flat_map<uint32_t, std::vector<uint32_t>> calls_within;
    for (const auto& [depth, place, outer] : spans) {
      std::vector<uint32_t> calls;
      if (const auto found = calls_within.find(place); found != calls_within.end())
        calls = std::move(found->second);
      if (calls.empty() || !merge_outer_span(place, calls)) calls.push_back(place);
      if (outer != Row::none) std::ranges::copy(calls, std::back_inserter(calls_within[outer]));
    }
  }

  [[nodiscard]] bool is_repeat(size_t place) const { return is_repeat_[place]; }

 private:
  void merge(uint32_t kept, uint32_t repeat) {
    take_over(requests_[kept], requests_[repeat]);
    is_repeat_[repeat] = true;
  }

  /// Returns false if the span is a call of its own: its output is not that of the inner `calls`.
  bool merge_outer_span(uint32_t place, const std::vector<uint32_t>& calls) {
    const LoggedRequest& outer = requests_[place];
    bool all_have_usage = has_usage(outer);
    uint64_t output = 0;
    for (const uint32_t call : calls) {
      const LoggedRequest& inner = requests_[call];
      if (have_same_usage(inner, outer) || (inner.id != 0 && inner.id == outer.id)) {
        merge(call, place);
        return true;
      }
      all_have_usage &= has_usage(inner);
      output += inner.usage.output;
    }
    if (all_have_usage && output != outer.usage.output) return false;
    if (calls.size() == 1) merge(calls.front(), place);
    is_repeat_[place] = true;  // Of several calls, it reports the sum.
    return true;
  }

  std::deque<LoggedRequest>& requests_;
  const boost::unordered_flat_map<uint64_t, uint64_t>& parents_;
  std::vector<bool> is_repeat_;
};

/// By time. What the requests hold breaks ties, so the order of the rows changes nothing.
void sort_requests(LoggedRequests& log) {
  const auto content = [&](const LoggedRequest& one) {
    // A longer prompt may be the next turn, and a longer call may enclose a report of itself.
    return std::tuple(one.previous_id != 0, one.usage.input,
                      log.index.estimate(one.prompt.entry.units), -one.end, one.usage.output,
                      one.output_length, one.prompt.entry.hash, one.usage.cached, one.session,
                      one.id, one.span, one.operation, std::string_view(log.kinds[one.kind]));
  };
  const auto is_earlier = [&](const LoggedRequest& a, const LoggedRequest& b) {
    if (a.start != b.start) return a.start < b.start;
    return log.keeps_order ? a.place < b.place : content(a) < content(b);
  };
  if (!std::ranges::is_sorted(log.requests, is_earlier))
    std::ranges::sort(log.requests, is_earlier);
}

}  // namespace

void merge_reports(LoggedRequests& log, Conversion& conversion) {
  sort_requests(log);
  ReportMerger merger(log);
  const auto is_same_call = [](const LoggedRequest& a, const LoggedRequest& b) {
    return have_same_usage(a, b) || (a.is_of_transcript && a.usage.input == b.usage.input) ||
           ((!has_usage(a) || !has_usage(b) || a.usage.output == b.usage.output) &&
            may_have_same_prompt(a, b));
  };
  merger.merge_by(&LoggedRequest::span, is_same_call);
  merger.merge_nested_spans();
  merger.merge_by(&LoggedRequest::id, is_same_call);
  // A gateway that turns one API into another logs both calls, under different ids.
  merger.merge_by(
      [](const LoggedRequest& one) {
        const bool can_tell = one.session != 0 && one.operation != 0 && has_usage(one);
        return can_tell ? hash_numbers({one.session, one.usage.input, one.usage.output}) : 0;
      },
      [](const LoggedRequest& outer, const LoggedRequest& inner) {
        return outer.operation != inner.operation && inner.end <= outer.end;
      });

  size_t kept = 0;
  for (size_t place = 0; place < log.requests.size(); ++place) {
    LoggedRequest& request = log.requests[place];
    if (has_usage(request))
      request.output_length = whole_tokens(static_cast<double>(request.usage.output) /
                                           (request.counts_one_choice ? 1 : request.choices));
    if (merger.is_repeat(place) || request.skip) {
      conversion.skip(
          merger.is_repeat(place) ? Skip::duplicate : request.skip.value_or(Skip::other),
          log.files[request.file], request.line);
    } else {
      log.requests[kept++] = request;
    }
  }
  log.requests.resize(kept);
  sort_requests(log);  // A merged call may have an earlier start.
}

}  // namespace replay
