#include "serving/model_file.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/yaml.hpp"
#include "serving/model_fields.hpp"

namespace replay::serving {
namespace {

std::string yaml_lines(const ModelFields& fields, std::string_view indent) {
  std::string text;
  for (const ModelField& field : fields) {
    const std::string line = fmt::format("{}{}: {}", indent, field.key, field.get());
    text += fmt::format("{:<27} # {}\n", line, field.help);
  }
  return text;
}

std::string yaml_part(const CompoundKey& part, const ModelFields& fields) {
  std::string comment(part.help);
  replace_all(comment, "\n", "\n# ");
  return fmt::format("\n# {}\n{}:\n{}", comment, part.key, yaml_lines(fields, "  "));
}

std::string yaml_list(const CompoundKey& list, const std::vector<std::string>& items) {
  std::string text =
      fmt::format("  # {}\n  {}:{}\n", list.help, list.key, items.empty() ? " []" : "");
  for (const std::string& item : items) text += fmt::format("    - {}\n", json_string(item));
  return text;
}

/// One level of a model file.
struct YamlLevel {
  const fs::path& file;
  ModelFields fields;
  /// For the keys that hold more than one value.
  std::map<std::string, std::function<void(const YAML::Node&)>> others;

  void read(const YAML::Node& map) const {
    std::set<std::string> seen;
    for (const auto& entry : map) {
      const std::string& key = entry.first.Scalar();
      const std::string place =
          fmt::format("{}:{}: {}", file.string(), line_of(entry.first.Mark()), printable(key, 80));
      if (!seen.insert(key).second) fail("{}: given twice; keep one", place);
      if (const auto other = others.find(key); other != others.end()) {
        other->second(entry.second);
        continue;
      }
      const auto field = std::ranges::find(fields, key, &ModelField::key);
      if (field == fields.end()) fail("{}: unknown field; {}", place, list_keys());
      if (!entry.second.IsScalar()) fail("{}: give a single value, or remove the line", place);
      try {
        field->set(entry.second.Scalar());
      } catch (const Error& error) {
        fail("{}: {}", place, error.what());
      }
    }
  }

  void read_part(std::string_view name, const YAML::Node& map) const {
    if (!map.IsMap())
      fail("{}:{}: {}: indent its fields below it", file.string(), line_of(map.Mark()), name);
    read(map);
  }

  [[nodiscard]] std::string list_keys() const {
    std::vector<std::string> keys;
    keys.reserve(fields.size() + others.size());
    for (const ModelField& field : fields) keys.emplace_back(field.key);
    for (const auto& other : others) keys.push_back(other.first);
    return "at this indentation there are " + join(keys, ", ");
  }
};

void read_step_time(const fs::path& file, const YAML::Node& map, StepTime& step_time) {
  YamlLevel{file, fields_of(step_time)}.read_part("step_time", map);
  if (step_time.floor_ms >= 0.001 && step_time.token_us > 0) return;
  fail("{}:{}: step_time: give a floor_ms of at least 0.001, and a token_us above 0", file.string(),
       line_of(map.Mark()));
}

/// `text` is what `text_of` gave.
std::optional<StepTime> parse_rival(std::string_view text) {
  StepTime time;
  const ModelFields fields = fields_of(time);
  const std::vector<std::string_view> numbers = split(text, ' ');
  try {
    for (size_t i = 0; i < std::min(numbers.size(), fields.size()); ++i) fields[i].set(numbers[i]);
  } catch (const Error&) {
    return std::nullopt;
  }
  return text_of(time) == text ? std::optional(time) : std::nullopt;
}

void read_rivals(const fs::path& file, const YAML::Node& list, Rivals& rivals) {
  constexpr size_t most = 32;
  const auto require = [&](bool holds) {
    if (holds) return;
    fail("{}:{}: rivals: this is not the list that `replay calibrate` wrote; restore or remove it",
         file.string(), line_of(list.Mark()));
  };
  require(list.IsNull() || (list.IsSequence() && list.size() <= most));
  for (const YAML::Node& item : list) {
    const auto rival = parse_rival(item.Scalar());
    require(rival.has_value());
    rivals.times.push_back(rival.value_or(StepTime()));
  }
}

void read_calibration(const fs::path& file, const YAML::Node& map, Model& model) {
  Calibration& calibration = model.calibration.emplace();
  const auto into = [&](std::string_view key, std::vector<std::string>& items) {
    return [&file, &items, key](const YAML::Node& list) {
      const auto require = [&](bool holds) {
        if (!holds)
          fail("{}:{}: {}: give a list of texts, or []", file.string(), line_of(list.Mark()), key);
      };
      require(list.IsNull() || list.IsSequence());
      for (const YAML::Node& item : list) {
        require(item.IsScalar());
        items.push_back(printable(item.Scalar(), 500));
      }
    };
  };
  YamlLevel{file,
            fields_of(calibration),
            {{"unidentified", into("unidentified", calibration.unidentified)},
             {"rivals", [&](const YAML::Node& list) { read_rivals(file, list, model.rivals); }},
             {"notes", into("notes", calibration.notes)}}}
      .read_part("calibration", map);
}

}  // namespace

std::string to_yaml(Model model) {
  ModelFields deployment = fields_of(model.deployment);
  // The sum would be one more line to keep right in an edit.
  if (model.deployment.is_disaggregated())
    std::erase_if(deployment, [](const ModelField& field) { return field.key == "workers"; });
  std::string text =
      "# A deployment for `replay simulate --like`. Sizes are those of one worker.\n"
      "# Edit it, or override a value with the flag of its name.\n" +
      yaml_lines(deployment, "");
  if (model.step_time) {
    ModelFields constants = fields_of(*model.step_time);
    std::erase_if(constants, [](const ModelField& field) { return field.get() == "0"; });
    text += yaml_part(step_time_key, constants);
  }
  if (auto& calibration = model.calibration) {
    std::vector<std::string> rivals(model.rivals.times.size());
    std::ranges::transform(model.rivals.times, rivals.begin(), text_of);
    text += yaml_part(calibration_key, fields_of(*calibration)) +
            yaml_list(unidentified_key, calibration->unidentified) + yaml_list(rivals_key, rivals) +
            yaml_list(notes_key, calibration->notes);
  }
  return text;
}

Model parse_model(const fs::path& file, const std::string& text) {
  constexpr std::string_view remedy = "give a run folder, or a file that `replay calibrate` wrote";
  if (text.size() > limits::model_bytes)
    fail("{} is over 64 KiB, too large for a model; {}", file.string(), remedy);
  std::vector<YAML::Node> documents;
  for (const YAML::Node& document : parse_yaml(file, text)) {
    if (!document.IsNull()) documents.push_back(document);
  }
  if (documents.size() != 1 || !documents.front().IsMap())
    fail("{} does not hold one model; {}", file.string(), remedy);
  Model model;
  YamlLevel{file,
            fields_of(model.deployment),
            {{"step_time",
              [&](const YAML::Node& map) { read_step_time(file, map, model.step_time.emplace()); }},
             {"calibration", [&](const YAML::Node& map) { read_calibration(file, map, model); }}}}
      .read(documents.front());
  if (model.deployment.kv_tokens == 0 || model.deployment.page_size == 0) {
    fail("{}: {} is missing; add the server's own value", file.string(),
         model.deployment.kv_tokens == 0 ? "kv_tokens" : "page_size");
  }
  try {
    count_workers(model.deployment, documents.front()["workers"].IsDefined());
  } catch (const Error&) {
    fail(
        "{}: prefill_workers and decode_workers must both be 0, or else both above 0 with no "
        "other number in workers; correct them",
        file.string());
  }
  if (model.is_edited()) model.rivals = {};
  return model;
}

}  // namespace replay::serving
