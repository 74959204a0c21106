#include "report/conversion_report.hpp"

#include <fmt/format.h>

#include "base/json_writer.hpp"
#include "page/page.hpp"

namespace replay {
namespace {

/// Unknown if no prompt's text, ids or hashes were logged.
std::optional<double> shared_share(const Conversion& conversion) {
  if (conversion.unknown_prefixes == conversion.requests) return std::nullopt;
  return ratio(static_cast<double>(conversion.shared_tokens),
               static_cast<double>(conversion.input_tokens));
}

/// Lines under one label.
struct Topic {
  std::vector<GridRow>& rows;
  std::string label;

  void add(std::string text) { rows.push_back({std::exchange(label, ""), std::move(text)}); }
  /// `text` has {} for the count.
  void add_if_any(uint64_t requests, std::string_view text) {
    if (requests > 0) add(fmt::format(fmt::runtime(text), count_of(requests, "request")));
  }
};

}  // namespace

Page conversion_page(const Conversion& conversion, const ConvertOptions& options) {
  const bool has_turns = conversion.conversations < conversion.requests;
  const auto share = shared_share(conversion);
  std::vector<GridRow> facts{
      {"requests",
       fmt::format("{}{}, over {}{}", format_count(conversion.requests),
                   has_turns ? " in " + count_of(conversion.conversations, "conversation") : "",
                   format_duration(conversion.span), options.rate ? " at the --rate" : "")},
      {"tokens", fmt::format("{} in, {} out", format_count(conversion.input_tokens),
                             conversion.unknown_outputs == conversion.requests
                                 ? "n/a"
                                 : format_count(conversion.output_tokens))},
      {"sharing", share ? fmt::format("{} of the prompt tokens were sent before, in blocks of {}",
                                      format_percent(*share), conversion.block_size)
                        : "unknown: the log has no prompts, so the rows share nothing"}};
  if (share)
    Topic{facts, ""}.add_if_any(conversion.unknown_prefixes,
                                "unknown for {} whose prompt the log lacks or hides");
  Topic skipped{facts, "skipped"};
  for (size_t i = 0; i < skip_names.size(); ++i) {
    const auto& [rows, first_place] = conversion.skipped.at(i);
    if (rows > 0)
      skipped.add(
          fmt::format("{} (first at {})", describe_skip(static_cast<Skip>(i), rows), first_place));
  }
  if (!skipped.label.empty()) skipped.add("nothing");
  Topic estimated{facts, "estimated"};
  estimated.add_if_any(conversion.estimated_inputs, "the prompt's length for {}, from its text");
  estimated.add_if_any(conversion.estimated_outputs, "the reply's length for {}, from its text");
  estimated.add_if_any(conversion.outputs_from_limit,
                       "the reply's length for {}, as its max_tokens; real replies are shorter");
  if (!estimated.label.empty()) estimated.add("no length");
  Topic notes{facts, "note"};
  notes.add_if_any(conversion.unknown_outputs,
                   "the reply's length is unknown for {}; give a run --osl for those");
  notes.add_if_any(conversion.unlinked_turns,
                   "{} extended an earlier one; --turns prefix makes conversations of them");
  notes.add_if_any(conversion.overlapping_turns,
                   "{} overlapped another of the same session, and so began a conversation");
  if (conversion.models > 1)
    notes.add(
        fmt::format("the requests went to {}; --model keeps one, and --map kind=PATH labels "
                    "them",
                    count_of(conversion.models, "model")));
  if (conversion.span == 0ns && conversion.conversations > 1)
    notes.add("all requests have the same time; check the log's times, or pass --rate");
  Section section{.title = fmt::format("Converted {}", conversion.format),
                  .shown = Shown::everywhere};
  section.add(Grid{.rows = std::move(facts), .text_columns = 2});
  return {.sections = {std::move(section)}};
}

std::string conversion_json(const Conversion& conversion) {
  return json_document([&](JsonWriter& json) {
    json.field("format", conversion.format);
    json.field("requests", conversion.requests);
    json.field("conversations", conversion.conversations);
    json.field("duration_s", to_seconds(conversion.span));
    json.field("input_tokens", conversion.input_tokens);
    json.field("output_tokens", conversion.unknown_outputs < conversion.requests
                                    ? std::optional(conversion.output_tokens)
                                    : std::nullopt);
    json.field("block_size", conversion.block_size);
    json.field("ideal_hit_rate", shared_share(conversion));
    json.key("skipped").object([&] {
      for (size_t i = 0; i < skip_names.size(); ++i)
        json.field(skip_names.at(i), conversion.skipped.at(i).rows);
    });
    json.key("estimated").object([&] {
      json.field("input_length", conversion.estimated_inputs);
      json.field("output_length", conversion.estimated_outputs);
      json.field("output_length_from_max_tokens", conversion.outputs_from_limit);
    });
    json.key("unknown").object([&] {
      json.field("output_length", conversion.unknown_outputs);
      json.field("hash_ids", conversion.unknown_prefixes);
    });
  });
}

}  // namespace replay
