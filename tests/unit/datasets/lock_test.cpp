#include <fmt/format.h>

#include "ingest/pin.hpp"
#include "support.hpp"

namespace replay::test {
namespace {

constexpr std::string_view content =
    R"({"timestamp": 0, "input_length": 64, "output_length": 1, "hash_ids": [1]})";

std::string sha256() { return load_text(content).identity.sha256; }

std::string entry(std::string_view path, std::string_view hash, std::string_view more = "") {
  return fmt::format("one:\n  path: {}\n  sha256: {}\n{}", path, hash, more);
}

}  // namespace

TEST_CASE("a pinned path counts from the lock file's folder, or from one above") {
  const Scratch scratch;
  scratch.write("project/data/t.jsonl", content);
  for (const char* path : {"../../data/t.jsonl", "data/t.jsonl"}) {
    const fs::path lock =
        scratch.write("project/a/b/lock.yaml", entry(path, sha256(), "  block_size: 64"));
    const LoadedTrace loaded = load_trace({.trace = "one", .lock = lock});
    CHECK(loaded.identity.verified);
    CHECK(loaded.trace.block_size == 64);
  }
}

TEST_CASE("a wrong hash or count is a fault that shows both values, by name and by path") {
  const Scratch scratch;
  const fs::path file = scratch.write("files/t.jsonl", content);
  const std::string wrong(64, 'a');
  const fs::path lock = scratch.write("lock.yaml", entry("files/t.jsonl", wrong));
  for (const TraceOptions& options :
       {TraceOptions{.trace = "one", .lock = lock}, TraceOptions{.trace = file}}) {
    const std::string message = error_of([&] { load_trace(options).require_sound(); });
    CHECK(message == Has{wrong});
    CHECK(message == Has{sha256()});
  }
  scratch.write("lock.yaml", entry("files/t.jsonl", sha256(), "  entries: 7"));
  const std::string message = error_of([&] { load_trace({.trace = file}).require_sound(); });
  CHECK(message == Has{"the file has 1, but"});
  CHECK(message == Has{"expects 7"});
}

TEST_CASE("a fault in a lock file names its line and field") {
  const Scratch scratch;
  const auto problem = [&](const std::string& text) {
    return error_of([&] { read_lock(scratch.write("lock.yaml", text)); });
  };
  CHECK(problem(entry("t", "abc")) == Has{"lock.yaml:3: sha256"});
  CHECK(problem(entry("t", sha256(), "  blocksize: 4")) == Has{"lock.yaml:4: blocksize: unknown"});
  CHECK(problem(entry("t", sha256()) + entry("u", sha256())) == Has{"already on line 1"});
  CHECK(problem("one:\n  path: t\n") == Has{"sha256 is missing"});
  CHECK(problem("one:\n\tpath: t\n") == Has{"not tabs"});
  CHECK(problem("one: [") == Has{"not valid YAML"});
  CHECK(problem("{}\n, {}\n") == Has{"lock.yaml:2: not valid YAML (text outside any value)"});
}

TEST_CASE("pinning keeps the lock file's bytes, and never changes a pin") {
  const Scratch scratch;
  const fs::path file = scratch.write("t.jsonl", content);
  const std::string before = "# Ours.\n" + entry("other.jsonl", std::string(64, 'b'), "  # Why.");
  const fs::path lock = scratch.write("lock.yaml", before);
  CHECK(pin_trace({.trace = file}, "2027").added);
  CHECK(read_file(lock).starts_with(before));
  CHECK(load_trace({.trace = "2027", .lock = lock}).identity.verified);

  const std::string after = read_file(lock);
  CHECK_FALSE(pin_trace({.trace = file}, "2027").added);
  CHECK(error_of([&] { pin_trace({.trace = file}, "one"); }) == Has{"pinned differently"});
  CHECK(read_file(lock) == after);
}

}  // namespace replay::test
