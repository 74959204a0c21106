// Our arithmetic, held to what AIPerf wrote for the same records.

#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "record/folder.hpp"
#include "record/lines.hpp"
#include "report/csv_export.hpp"
#include "report/exports.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

RunData records_of(std::string_view folder) {
  RunData run;
  read_records(data_file(folder) / run_file::records,
               [&](Record record) { run.add(std::move(record)); });
  run.index();
  run.selected.rows = run.records.size();
  run.info.start = run.records.front()->start;  // Where that release of AIPerf began its window.
  return run;
}

std::vector<Json> items_of(Json array) {
  std::vector<Json> items;
  array.for_each_item([&](Json item) { items.push_back(item); });
  return items;
}

/// Returns how many numbers it compared.
size_t check_same(Json ours, Json theirs) {
  size_t compared = 0;
  CHECK(ours["unit"].text() == theirs["unit"].text());
  theirs.for_each_field([&](std::string_view statistic, Json value) {
    if (!value.number()) return;
    CAPTURE(statistic);
    const double expected = value.number().value_or(0);
    CHECK(std::abs(ours[statistic].number().value_or(-1) - expected) <= 1e-6 * expected);
    ++compared;
  });
  return compared;
}

}  // namespace

TEST_CASE("the slices of a real H200 run are rebuilt from its records" * needs_data()) {
  std::string text;
  write_slices_json(records_of("h200-run"), [&](std::string_view piece) { text += piece; });
  JsonParser our_parser;
  JsonParser their_parser;
  const auto ours = items_of(our_parser.parse(text).value_or(Json())["timeslices"]);
  const auto theirs =
      items_of(their_parser.parse(read_file(data_file("h200-run") / run_file::slices))
                   .value_or(Json())["timeslices"]);
  REQUIRE(ours.size() == 19);
  REQUIRE(theirs.size() == 19);
  size_t compared = 0;
  for (size_t i = 0; i < ours.size(); ++i) {
    theirs[i].for_each_field([&](std::string_view tag, Json value) {
      CAPTURE(tag);
      if (value.is_object()) {
        compared += check_same(ours[i][tag], value);
      } else {
        CHECK(std::abs(ours[i][tag].integer().value_or(0) - value.integer().value_or(0)) <= 256);
      }
    });
  }
  CHECK(compared == 323);
}

TEST_CASE("AIPerf's distributions and totals are rebuilt from its records" * needs_data()) {
  const RunData run = records_of("aiperf-run");
  const Summary summary = summarize(run);
  JsonParser our_parser;
  JsonParser their_parser;
  const Json ours = our_parser.parse(summary_json(run, summary)).value_or(Json());
  const Json theirs =
      their_parser.parse(read_file(data_file("aiperf-run") / run_file::summary)).value_or(Json());
  size_t figures = 0;
  theirs.for_each_field([&](std::string_view tag, Json value) {
    const bool not_kept =
        tag.starts_with("http_req") || tag.starts_with("osl_") || tag.starts_with("good");
    if (!value["unit"] || not_kept) return;
    CAPTURE(tag);
    check_same(ours[tag], value);
    ++figures;
  });
  CHECK(figures == 26);
  CHECK(summary.errors.size() == 3);

  const std::string their_csv = read_file(data_file("aiperf-run") / run_file::summary_csv);
  const std::string our_csv = summary_csv(run, summary.overall.figures);
  size_t same_lines = 0;
  for (const std::string_view line : split(their_csv, '\n')) {
    if (!trim(line).empty() && contains(our_csv, std::string(trim(line)) + '\n')) ++same_lines;
  }
  CHECK(same_lines == figures + 2);
}

}  // namespace replay::test
