#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.hpp"
#include "base/json_writer.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/yaml.hpp"
#include "compat/settings.hpp"
#include "ingest/rows/values.hpp"

namespace replay {
namespace {

/// Aliases may repeat or contain each other, so the file's size does not bound the work.
constexpr size_t most_yaml_nodes = 2000;
constexpr size_t most_record_nodes = 200'000;

/// Other spellings of a key, and the keys that a map's own name stands for when it has a plain
/// value.
std::string usual_key(const std::string& key, const YAML::Node& node) {
  if (key == "models" || key == "models.items" || key == "model.name") return "model";
  if (key == "endpoint.urls") return "endpoint.url";
  if (key == "phase.concurrency_ramp.duration") return "phase.concurrency_ramp";
  if (key == "dataset.prompts.batch_size" || key == "dataset.prompts.corpus") return key;
  if (constexpr std::string_view prompts = "dataset.prompts."; key.starts_with(prompts))
    return "dataset." + key.substr(prompts.size());
  // A distribution is a number, or a map with its mean or its one value.
  for (const std::string name :
       {"dataset.isl", "dataset.osl", "dataset.turns", "dataset.turn_delay"}) {
    if (key == name + ".mean" || key == name + ".value") return name;
  }
  if (key == "sweep.parameters.phases.profiling.concurrency" ||
      key == "sweep.parameters.concurrency")
    return "phase.concurrency";
  if ((key == "server_metrics" || key == "gpu_telemetry") && !node.IsMap()) {
    const std::string word = node.IsScalar() ? json_of_word(node.Scalar()) : "";
    return key + (word == "true" || word == "false" ? ".enabled" : ".urls");
  }
  return key;
}

/// A whole group that we do not act on is known by its own name.
bool is_one_setting(const std::string& key) {
  const auto options = aiperf_options();
  const auto option = std::ranges::find(options, key, &AiperfOption::key);
  return option != options.end() && option->effect > AiperfOption::Effect::none;
}

class ScenarioReader {
 public:
  explicit ScenarioReader(fs::path file) : file_(std::move(file)) {}

  AiperfSettings read() {
    std::string text = read_file(file_);
    if (!contains(text, "\n")) std::ranges::replace(text, '\r', '\n');
    std::vector<YAML::Node> documents = parse_yaml(file_, text);
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() != 1 || !documents.front().IsMap()) {
      fail("{}: not a scenario; it should be one map, with schemaVersion and benchmark",
           file_.string());
    }
    read_map(documents.front(), "");
    return std::move(settings_);
  }

 private:
  [[nodiscard]] std::string place(const YAML::Node& node, std::string_view key) const {
    return fmt::format("{}:{}: {}", file_.string(), line_of(node.Mark()), printable(key, 100));
  }

  void count(const YAML::Node& node, std::string_view key) {
    if (key == "dataset.records") {
      if (++record_nodes_ > most_record_nodes)
        fail(
            "{}: has over 200,000 values, or an alias of itself; put the rows in a file of their "
            "own",
            place(node, key));
      return;
    }
    if (++nodes_ > most_yaml_nodes)
      fail("{}: the file has over 2,000 values, or an alias of itself; shorten it",
           place(node, key));
  }

  /// With ${NAME} and ${NAME:default} filled in.
  [[nodiscard]] std::string text_of(const YAML::Node& node, std::string_view key) const {
    if (!node.IsScalar())
      fail("{}: holds a list or a map, or nothing; give a single value", place(node, key));
    std::string_view rest = node.Scalar();
    std::string text;
    for (size_t open = 0; (open = rest.find("${")) != std::string_view::npos;) {
      const size_t close = rest.find('}', open);
      if (close == std::string_view::npos) break;
      const std::string_view inside = rest.substr(open + 2, close - open - 2);
      const size_t colon = inside.find(':');
      const std::string name(inside.substr(0, colon));
      const char* value = std::getenv(name.c_str());
      if (value == nullptr && colon == std::string_view::npos) {
        fail("{0}: the variable {1} is not set; set it, or give a default as ${{{1}:default}}",
             place(node, key), printable(name, 100));
      }
      text.append(rest.substr(0, open)).append(value != nullptr ? value : inside.substr(colon + 1));
      rest.remove_prefix(close + 1);
    }
    return text.append(rest);
  }

  void write_json(JsonWriter& json, const YAML::Node& node, std::string_view key,
                  size_t depth = 0) {
    count(node, key);
    if (depth > limits::json_depth)
      fail("{}: is nested too deep, or has an alias of itself; shorten it", place(node, key));
    if (node.IsMap()) {
      json.object([&] {
        for (const auto& field : node)
          write_json(json.key(text_of(field.first, key)), field.second, key, depth + 1);
      });
    } else if (node.IsSequence()) {
      json.array([&] {
        for (const YAML::Node& item : node) write_json(json, item, key, depth + 1);
      });
    } else if (node.IsNull()) {
      json.value(std::nullopt);
    } else {
      const bool quoted = node.Tag() == "!" && !node.Scalar().starts_with("${");
      json.raw(quoted ? json_string(text_of(node, key)) : json_of_word(text_of(node, key)));
    }
  }

  /// A JSON array in which each row stands on its line of the file, for the messages about it.
  std::string rows_of(const YAML::Node& list, std::string_view key) {
    if (!list.IsSequence() || list.size() == 0)
      fail("{}: is not a list of rows; give one row or more, each after a dash", place(list, key));
    std::string text = "[";
    decltype(line_of(list.Mark())) line = 1;
    for (const YAML::Node& row : list) {
      if (!row.IsMap()) fail("{}: a row is a map, as in {{input_length: 30}}", place(row, key));
      if (text.size() > 1) text += ',';
      for (; line < line_of(row.Mark()); ++line) text += '\n';
      JsonWriter json(text);
      write_json(json, row, key);
    }
    return text + ']';
  }

  /// As --seq-dist takes it.
  std::string mix_of(const YAML::Node& list, std::string_view key) {
    const auto lengths = [&](const YAML::Node& entry, const char* name) {
      const YAML::Node node = entry.IsMap() && entry[name] ? entry[name] : entry;
      if (!node.IsMap() || !node["mean"]) return text_of(node, key);
      return text_of(node["mean"], key) + '|' +
             (node["stddev"] ? text_of(node["stddev"], key) : "0");
    };
    std::string text;
    for (const YAML::Node& entry : list) {
      count(entry, key);
      text += fmt::format("{},{}:{};", lengths(entry, "isl"), lengths(entry, "osl"),
                          lengths(entry, "probability"));
    }
    return text;
  }

  void read_map(const YAML::Node& map, const std::string& prefix) {
    if (!map.IsMap())
      fail("{}: not a map; indent its keys below it",
           place(map, prefix.substr(0, prefix.size() - 1)));
    for (const auto& field : map) {
      const std::string key = prefix + canonical_name(text_of(field.first, prefix));
      count(field.first, key);
      if (!field.second.IsNull())
        read_value(field.first, usual_key(key, field.second), field.second);
    }
  }

  void read_value(const YAML::Node& name, const std::string& key, const YAML::Node& node) {
    if (key == "benchmark") {
      read_map(node, "");
    } else if (key == "datasets" || key == "phases") {
      if (node.IsMap()) read_item(key, node);
      for (const YAML::Node& item : node.IsSequence() ? node : YAML::Node()) read_item(key, item);
    } else if (key == "profiling") {
      read_map(node, "phase.");
    } else if (node.IsMap() && key != "endpoint.extra" && key != "endpoint.headers" &&
               key != "slos" && key != "dataset.records" && !is_one_setting(key)) {
      read_map(node, key == "model" ? "models." : key + '.');
    } else if (!key.ends_with(".kind") && key != "dataset.name" && key != "phase.name" &&
               key != "warmup.name" && key != "models.strategy") {
      store(name, key, node);
    }
  }

  void read_item(const std::string& list, const YAML::Node& item) {
    const auto is_warmup = [&](const char* key) {
      return item.IsMap() && item[key] && item[key].Scalar() == "warmup";
    };
    const std::string group = list == "datasets"
                                  ? "dataset"
                                  : (is_warmup("kind") || is_warmup("name") ? "warmup" : "phase");
    if (!groups_.insert(group).second) {
      fail(
          "{}: a run has one dataset, one profiling phase and at most one warm-up; make a run of "
          "each",
          place(item, list));
    }
    read_map(item, group + '.');
  }

  void store(const YAML::Node& name, const std::string& key, const YAML::Node& node) {
    AiperfSetting setting{.place = place(name, key), .from_file = true, .file = file_.string()};
    const AiperfOption* option = find_option(key);
    if (option == nullptr)
      fail(
          "{}: unknown key, or one that replay lacks; check its spelling and indentation, or "
          "remove it",
          setting.place);
    if (option->effect >= AiperfOption::Effect::none) {
      setting.values.push_back(node.IsScalar() ? node.Scalar() : "");
    } else if (key == "dataset.records") {
      setting.values.push_back(rows_of(node, key));
    } else if (key == "dataset.sequence_distribution" && node.IsSequence()) {
      setting.values.push_back(mix_of(node, key));
    } else if (node.IsMap() && key == "endpoint.extra") {
      JsonWriter json(setting.values.emplace_back());
      write_json(json, node, key);
    } else if (node.IsMap()) {
      for (const auto& field : node)
        setting.values.push_back(text_of(field.first, key) + ':' + text_of(field.second, key));
    } else if (node.IsSequence()) {
      for (const YAML::Node& item : node)
        setting.values.push_back(text_of(item.IsMap() && item["name"] ? item["name"] : item, key));
    } else {
      setting.values.push_back(text_of(node, key));
    }
    const auto [first, is_new] = settings_.try_emplace(key, setting);
    if (!is_new) fail("{}: given twice, first at {}; keep one", setting.place, first->second.place);
  }

  fs::path file_;
  AiperfSettings settings_;
  std::set<std::string> groups_;
  size_t nodes_ = 0;
  size_t record_nodes_ = 0;
};

}  // namespace

AiperfSettings read_scenario(const fs::path& file) { return ScenarioReader(file).read(); }

}  // namespace replay
