#define DOCTEST_CONFIG_IMPLEMENT
#include "support.hpp"

#include <cstdio>

#include "base/error.hpp"
#include "base/random.hpp"
#include "base/system.hpp"

namespace replay::test {

fs::path data_file(std::string_view name) {
  return fs::path(environment("REPLAY_TEST_DATA").value_or("")) / name;
}

doctest::skip needs_data() { return {!environment("REPLAY_TEST_DATA")}; }
doctest::test_suite slow() { return {"slow"}; }

bool is_instrumented() { return environment("REPLAY_SANITIZE").has_value(); }

Scratch::Scratch() : path_(fs::temp_directory_path() / fmt::format("replay-{:x}", fresh_seed())) {
  fs::create_directory(path_);
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(std::string_view name, std::string_view content) const {
  fs::path file = path_ / name;
  fs::create_directories(file.parent_path());
  replace_file(file, content);
  return file;
}

LoadedTrace load_text(std::string_view content, TraceOptions options) {
  const Scratch scratch;
  options.trace = scratch.write("traces/trace.jsonl", content);
  return load_trace(options);
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace replay::test

int main(int argc, char** argv) {
  if (!replay::environment("REPLAY_TEST_DATA")) {
    std::puts(
        "REPLAY_TEST_DATA is not set: the tests on reference traces, runs and captures are "
        "skipped");
  }
  return doctest::Context(argc, argv).run();
}
