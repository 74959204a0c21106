#include "scrape/scrape_log.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.hpp"
#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "record/lines.hpp"

namespace replay {
namespace {

constexpr double no_number = std::numeric_limits<double>::quiet_NaN();

bool is_same(const std::optional<double>& a, const std::optional<double>& b) {
  return a == b || (a && b && std::isnan(*a) && std::isnan(*b));
}

void read_definitions(Json line, History& history) {
  line["families"].for_each_field([&](std::string_view name, Json family) {
    history.families[std::string(name)] = {std::string(family["type"].text()),
                                           std::string(family["help"].text())};
  });
  line["new"].for_each_item([&](Json item) {
    Series series{.name = std::string(item["name"].text())};
    item["labels"].for_each_field(
        [&](std::string_view key, Json value) { series.labels.emplace(key, value.text()); });
    history.add(std::move(series));
  });
}

void read_changes(Json line, History& history) {
  const auto scrape = static_cast<uint32_t>(history.times.size());
  const auto series_of = [&](Json number) -> Series& {
    const uint64_t index = number.unsigned_integer().value_or(history.series.size());
    if (index >= history.series.size()) fail("a series is used before its line");
    return history.series[index];
  };
  Series* series = nullptr;
  line["values"].for_each_item([&](Json item) {  // A number and its value, in turn.
    if (series == nullptr) {
      series = &series_of(item);
      return;
    }
    series->points.push_back({scrape, true, item.number().value_or(no_number)});
    series = nullptr;
  });
  line["gone"].for_each_item(
      [&](Json number) { series_of(number).points.push_back({scrape, false}); });
}

}  // namespace

void read_scrape(Json line, std::vector<History>& histories) {
  const uint64_t source = line["source"].unsigned_integer().value_or(histories.size());
  if (source >= histories.size()) fail("source: not one of run.json's");
  History& history = histories[source];
  if (const Json error = line["error"]) {
    if (history.failures++ == 0) history.first_failure = printable(error.text(), 300);
    return;
  }
  const Nanos time(line["time_ns"].integer().value_or(-1));
  if (time < (history.times.empty() ? 0ns : history.times.back()) || time > Nanos::max() / 2) {
    fail("time_ns: missing, or before the last");
  }
  read_definitions(line, history);
  read_changes(line, history);
  history.times.push_back(time);
  if (line["values"].front()) history.updates.push_back(time);
  history.time_fetching += std::clamp<Nanos>(Nanos(line["took_ns"].integer().value_or(0)), 0ns, 1h);
  history.has_baseline |= line["phase"].text() == name_of(ScrapePhase::baseline);
  history.has_last |= line["phase"].text() == name_of(ScrapePhase::last);
}

std::string ScrapeEncoder::encode(const Exposition& scrape, const ScrapeStamp& stamp) {
  std::vector<const Sample*> fresh;
  std::vector<std::optional<double>> values(numbers_.size());
  for (const Sample& sample : scrape.samples) {
    if (sample.name.ends_with("_created")) continue;  // A Unix time beside each counter.
    const auto [entry, is_new] =
        numbers_.try_emplace(key_of(sample.labels) + '/' + sample.name, numbers_.size());
    if (is_new) fresh.push_back(&sample);
    values.resize(numbers_.size());
    std::optional<double>& value = values[entry->second];
    value = value || !std::isfinite(sample.value) ? no_number : sample.value;
  }
  values_.resize(values.size());

  std::string line;
  JsonWriter json(line);
  const auto list_changes = [&](bool present) {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].has_value() != present || is_same(values[i], values_[i])) continue;
      json.value(i);
      if (present) json.value(values[i]);
    }
  };
  const auto list_families = [&] {
    for (const auto& family : scrape.families) {
      if (std::exchange(families_[family.first], family.second) == family.second) continue;
      json.key(family.first).object([&] {
        json.field("type", family.second.type);
        json.field("help", family.second.help);
      });
    }
  };
  json.object([&] {
    write_stamp(json, stamp);
    json.key("families").object(list_families);
    json.key("new").objects(fresh, [&](const Sample* sample) {
      json.field("name", sample->name);
      json.field("labels", sample->labels);
    });
    json.key("values").array([&] { list_changes(true); });
    json.key("gone").array([&] { list_changes(false); });
  });
  values_ = std::move(values);
  return line + '\n';
}

std::string ScrapeEncoder::encode_failure(std::string_view why, const ScrapeStamp& stamp) const {
  std::string line;
  JsonWriter json(line);
  json.object([&] {
    write_stamp(json, stamp);
    json.field("error", why);
  });
  return line + '\n';
}

void ScrapeEncoder::write_stamp(JsonWriter& json, const ScrapeStamp& stamp) const {
  json.field("source", source_);
  json.field("phase", name_of(stamp.phase));
  json.field("time_ns", stamp.time);
  json.field("took_ns", stamp.took);
}

std::vector<History> read_scrape_log(const fs::path& file,
                                     const std::vector<MetricsSource>& sources) {
  std::vector<History> histories;
  histories.reserve(sources.size());
  for (const MetricsSource& source : sources) histories.push_back({.source = source});
  if (is_present(file)) {
    read_json_lines(file, "restore the line, or remove the file to go without server metrics",
                    [&](Json line) { read_scrape(line, histories); });
  }
  return histories;
}

}  // namespace replay
