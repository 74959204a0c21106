#include "experiment/sweep_file.hpp"

#include "record/fields.hpp"
#include "record/folder.hpp"
#include "results/repeats.hpp"

namespace replay {
namespace {

void list_sweep(auto& io, auto& sweep) {
  io("identity", sweep.identity);
  io("trace", sweep.trace);
  io.choice("axis", sweep.axis, load_axis_names);
  io.list("points", sweep.points, [](auto& item, auto& point) {
    item("folder", point.folder);
    item("load", point.load);
    item.or_default("repeated", point.repeated);
    item.or_default("run", point.run);
  });
  io.or_default("interrupted", sweep.interrupted);
  io.optional_group("band", sweep.band, [](auto& group, auto& band) {
    group("low", band.low);
    group("high", band.high);
    group("step_time_error", band.step_time_error);
  });
}

}  // namespace

fs::path SweepFile::Point::path() const {
  return run == 0 ? fs::path(folder) : folder_of_repeat(folder, run);
}

void write_sweep_file(const fs::path& folder, const SweepFile& sweep) {
  replace_file(folder / run_file::sweep, json_document([&](JsonWriter& json) {
                 json.field("format_version", format_version);
                 FieldWriter writer{json};
                 list_sweep(writer, sweep);
               }));
}

SweepFile read_sweep_file(const fs::path& folder) {
  SweepFile sweep;
  read_fields(folder / run_file::sweep, [&](FieldReader& reader) {
    list_sweep(reader, sweep);
    for (const SweepFile::Point& point : sweep.points) {
      if (point.load < 0 || !point.folder.starts_with("point-") || contains(point.folder, "/"))
        fail("points: wrong value");
    }
  });
  return sweep;
}

}  // namespace replay
