#include "drive/run_writer.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "record/folder.hpp"
#include "spec/run_json.hpp"

namespace replay {

RunWriter::RunWriter(fs::path folder, RunInfo info, HitTracker& hits, const Secrets& secrets)
    : folder_(std::move(folder)),
      info_(std::move(info)),
      hits_(hits),
      recorder_(File::create(folder_ / run_file::records), info_.id, [this](Record& record) {
        if (!record.simulated && (!record.warmup || record.lane())) hits_.add_hits(record);
      }) {
  for (ExtraField& field : info_.load.body.extra) field.json = secrets.redact(field.json);
  info_.command = secrets.redact(info_.command, 8);
  info_.plan.capacity_curve = hits_.planned_curve();
}

void RunWriter::write_start(Nanos start) {
  info_.start = start;
  replace_file(folder_ / run_file::info, to_json(info_));
}

void RunWriter::add_when_there_is_room(Record record) {
  add(std::move(record));
  recorder_.keep_up();
}

RunEnd RunWriter::finish(RunEnd end, const Accounts& accounts) {
  recorder_.finish();
  end.note(accounts);
  end.capacity_curve = hits_.measured_curve();
  if (const auto error = recorder_.error()) {
    end.reason = RunEnd::Reason::write_failed;
    end.detail = "stopped, as records were being lost: " + *error;
  }
  try {
    replace_file(folder_ / run_file::end, to_json(end));
  } catch (const Error& error) {
    log::error(error.what());
  }
  return end;
}

}  // namespace replay
