#pragma once

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "record/hit_tracker.hpp"
#include "record/recorder.hpp"
#include "record/run_info.hpp"

namespace replay {

/// Writes a run into its folder: run.json, the records with their cache hits, and end.json. It does
/// not know what drives the run.
class RunWriter {
 public:
  /// The folder exists, and holds no run. `secrets` are kept out of run.json.
  RunWriter(fs::path folder, RunInfo info, HitTracker& hits, const Secrets& secrets);

  /// Writes run.json, with the Unix time from which the schedule counts. It may be called again.
  void write_start(Nanos start);

  // Any thread may call these two, and neither waits for the disk.
  void started(const Dispatch& dispatch) { hits_.started(dispatch); }
  void add(Record record) { recorder_.add(std::move(record)); }
  /// For a simulation, which has no clock to keep and could outrun the disk. It adds its own hits.
  void add_when_there_is_room(Record record);

  /// Writes the last records and end.json. Returns the end as it was written, which tells if
  /// records were lost.
  RunEnd finish(RunEnd end, const Accounts& accounts);

  /// For the next `write_start`.
  [[nodiscard]] RunInfo& info() { return info_; }
  [[nodiscard]] const Recorder& recorder() const { return recorder_; }

 private:
  fs::path folder_;
  RunInfo info_;
  HitTracker& hits_;
  Recorder recorder_;
};

}  // namespace replay
