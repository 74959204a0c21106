#include "page/page.hpp"

#include "base/text.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

Page page_of(std::vector<Part> parts) {
  return {.sections = {{.parts = std::move(parts), .shown = Shown::everywhere}}};
}

}  // namespace

TEST_CASE("each renderer shows only the parts that are marked for it") {
  Section files{"Files", {Note{"charted"}}};
  files.add(Note{"listed"}, Shown::in_terminal);
  const Section both{.title = "Both",
                     .parts = {Note{"shared"}, {Note{"explained"}, Shown::in_files}},
                     .shown = Shown::everywhere};
  const Page page{"Title", "", {files, both, {"Hidden", {{Note{"typed"}, Shown::in_terminal}}}}};
  CHECK(to_text(page, {}) == "Files\nlisted\n\nBoth\nshared\n\nHidden\ntyped\n");
  for (const std::string& file : {to_html(page), to_markdown(page)}) {
    for (const char* word : {"charted", "shared", "explained"}) CHECK(contains(file, word));
    for (const char* word : {"listed", "typed", "Hidden"}) CHECK_FALSE(contains(file, word));
  }
}

TEST_CASE("a terminal gets aligned grids with no empty column, and related lines together") {
  const Grid grid{.caption = "By kind",
                  .heading = {"Kind", "", "Rows"},
                  .rows = {{"chat", "", "7"}, {"embedding", "", "12,000"}}};
  CHECK(to_text(page_of({Banner{Tone::good, "VALID", "All rows."}, Note{"A dry run."},
                         Bullets{"Unknown", {"the pool"}}, Warning{"one"}, Warning{"two"},
                         Tiles{{"TTFT", "1", "ms"}}, grid}),
                {}) ==
        "VALID  All rows.\nA dry run.\nUnknown:\n  - the pool\n\n"
        "  warning: one\n  warning: two\n\n"
        "By kind\n  Kind         Rows\n  chat            7\n  embedding  12,000\n");
}

TEST_CASE("no part of a page can send codes to a terminal") {
  const std::string hostile = "a\x1B[2J\x07";
  const Page page = page_of({Banner{Tone::plain, hostile, hostile}, Prose{hostile}, Note{hostile},
                             Warning{hostile}, Bullets{hostile, {hostile}}, Code{hostile},
                             Grid{.caption = hostile, .heading = {hostile}, .rows = {{hostile}}}});
  CHECK(to_text(page, {}).find_first_of("\x1B\x07") == std::string::npos);
}

TEST_CASE("backticks around a command make code, and any others stay text") {
  const Page page = page_of({Prose{"Try `replay simulate --kv-tokens`, not `<b>` or a ` alone"}});
  CHECK(contains(to_html(page),
                 "Try <code>replay simulate --kv-tokens</code>, not `&lt;b&gt;` or a ` alone"));
  CHECK(contains(to_markdown(page),
                 R"(Try `replay simulate --kv-tokens`, not \`&lt;b&gt;\` or a \` alone)"));
}

}  // namespace replay::test
