#pragma once

#include <functional>
#include <ostream>
#include <string>
#include <string_view>

#include <doctest/doctest.h>

#include "base/files.hpp"
#include "ingest/load.hpp"

namespace replay::test {

/// A file of the reference data in REPLAY_TEST_DATA.
fs::path data_file(std::string_view name);
/// Skips a test case when there is no such data.
doctest::skip needs_data();
/// Marks a test case that repeats at length what others do once. `-tse=slow` leaves it out.
doctest::test_suite slow();

/// Under a sanitizer, where a test of many like cases need only take a few.
bool is_instrumented();

/// A folder that is removed with its content.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] const fs::path& path() const { return path_; }
  fs::path write(std::string_view name, std::string_view content) const;  // NOLINT(*-nodiscard)

 private:
  fs::path path_;
};

/// Loads a trace file with this content.
LoadedTrace load_text(std::string_view content, TraceOptions options = {});

/// The message of the Error that `action` throws, or "" if it throws none.
std::string error_of(const std::function<void()>& action);

/// `CHECK(text == Has{"part"})` shows both when it fails.
struct Has {
  std::string_view part;

  friend bool operator==(std::string_view text, const Has& has) {
    return text.find(has.part) != std::string_view::npos;
  }
  friend std::ostream& operator<<(std::ostream& out, const Has& has) {
    return out << "... " << has.part << " ...";
  }
};

}  // namespace replay::test
