#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace replay {

/// A reason not to replay a trace.
struct Fault {
  uint32_t line = 0;  // From 1; 0 for the file as a whole.
  std::string field;  // Empty for the row as a whole.
  std::string message;
  std::string rule;  // The message without what is particular to the row. Empty: all of it.
  std::string file;  // If the trace is a folder.

  /// "trace.jsonl:12: input_length: ...".
  [[nodiscard]] std::string located_in(std::string_view trace) const;
};

/// The faults that break one rule in one field.
struct FaultGroup {
  Fault first;
  size_t count = 0;
  std::vector<uint32_t> lines;  // Of the first few.
};

/// All that there is to say about a trace.
struct Findings {
  static constexpr size_t listed_faults = 20;

  std::vector<Fault> faults;       // The first ones, by line.
  std::vector<FaultGroup> groups;  // The first ones that were met, by line.
  size_t fault_count = 0;
  std::vector<std::string> warnings;  // Probably a mistake.
  std::vector<std::string> notices;   // Read in a way that the user should know of.

  void add(Fault fault);
  /// Each group once, with its count, and a line that counts the rest.
  [[nodiscard]] std::string list_faults(std::string_view file) const;
  void log_remarks() const;
};

}  // namespace replay
