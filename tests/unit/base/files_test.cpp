#include "base/files.hpp"

#include <fstream>
#include <iterator>

#include "base/error.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

/// Reads a file without making it an input.
std::string content_of_file(const fs::path& path) {
  std::ifstream stream(path);
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string error_of_writing(const OutputFile& output, std::string_view text) {
  return error_of([&] { write_output(output, [&](const WriteText& write) { write(text); }); });
}

ptrdiff_t count_files(const Scratch& scratch) {
  return std::distance(fs::directory_iterator(scratch.path()), {});
}

TEST_CASE("an output replaces other bytes only with --overwrite") {
  const Scratch scratch;
  const fs::path file = scratch.write("out", "");
  CHECK(error_of_writing({file}, "old") == "");
  CHECK(error_of_writing({file}, "old") == "");
  for (const char* other : {"new", "older", ""})
    CHECK(error_of_writing({file}, other) == Has{"pass --overwrite"});
  CHECK(content_of_file(file) == "old");
  CHECK(error_of_writing({file, true}, "new") == "");
  CHECK(content_of_file(file) == "new");
  CHECK(count_files(scratch) == 1);
  CHECK(error_of_writing({scratch.path(), true}, "new") == Has{"is a folder"});
  CHECK(error_of_writing({"/dev/null"}, "new") == "");
}

TEST_CASE("an output never replaces an input, by any of its names") {
  const Scratch scratch;
  const fs::path file = scratch.write("log", "old");
  fs::create_symlink(file, scratch.path() / "soft");
  fs::create_hard_link(file, scratch.path() / "hard");
  CHECK(read_file(scratch.path() / "soft") == "old");
  for (const char* name : {"log", "./log", "soft", "hard"})
    CHECK(error_of_writing({scratch.path() / name, true}, "new") == Has{"is an input"});
  CHECK(content_of_file(file) == "old");
  CHECK(count_files(scratch) == 3);
}

TEST_CASE("an output that fails, or whose name is taken meanwhile, replaces nothing") {
  const Scratch scratch;
  const fs::path file = scratch.path() / "out";
  const auto take_the_name = [&](const WriteText& write) {
    write("ours");
    std::ofstream(file) << "theirs";
  };
  CHECK(error_of([&] { write_output({file}, take_the_name); }) == Has{"is there already"});
  const auto give_up = [](const WriteText& write) {
    write("half");
    fail("a bad row");
  };
  CHECK(error_of([&] { write_output({file, true}, give_up); }) == "a bad row");
  CHECK(content_of_file(file) == "theirs");
  CHECK(count_files(scratch) == 1);
}

}  // namespace
}  // namespace replay::test
