#include "ingest/formats/weka.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/limits.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

constexpr std::string_view trace_fields =
    " id models block_size hash_id_scope requests tool_tokens system_tokens totals ";
constexpr std::string_view request_fields =
    " type t model in out input_length output_length hash_ids api_time think_time ttft stop "
    "input_types output_types ";
constexpr std::string_view subagent_fields =
    " type t agent_id subagent_type status models requests duration_ms total_tokens "
    "tool_use_count tool_tokens system_tokens ";

/// Where the text of a trace is not JSON. The parser does not say, and a trace may be 100 MB long.
struct Breakage {
  std::string trace_id;
  std::optional<uint32_t> request;
  std::string_view text;
};

Breakage find_breakage(std::string_view trace) {
  Breakage found{.text = trace};
  JsonParser parser;
  JsonSkimmer skimmer(trace);
  std::string_view key;
  std::string_view entry;
  uint32_t index = 0;
  for (auto token = skimmer.next(); !token.empty(); token = skimmer.next()) {
    if (token.starts_with('"') && skimmer.depth() == 1) {
      if (key == R"("id")" && !skimmer.is_before_colon())
        found.trace_id = printable(token.substr(1, token.size() - 2), 200);
      if (skimmer.is_before_colon()) key = token;
    }
    if (key != R"("requests")") continue;
    if (token == "{" && skimmer.depth() == 2) entry = token;
    if (token != "}" || skimmer.depth() != 1 || entry.empty()) continue;
    entry = {entry.begin(), token.end()};
    if (!parser.parse(entry)) return {found.trace_id, index, entry};
    ++index;
  }
  return found;
}

bool is_subagent(Json entry) {
  return entry["type"] ? entry["type"].text() == "subagent" : static_cast<bool>(entry["requests"]);
}

void sort_by_start(RecordedAgent& agent) {
  std::ranges::stable_sort(agent.requests, {}, &RecordedRequest::start);
}

}  // namespace

WekaReader::WekaReader(const ReadOptions& options, Findings& findings)
    : options_(options), findings_(findings), trees_(trace_, options.trees) {}

void WekaReader::read(Pieces bytes, std::string file) {
  file_ = std::move(file);
  if (auto fault = RowReader::open(std::move(bytes), [&](RowReader& rows) { read(rows); })) {
    fault->file = file_;
    findings_.add(std::move(*fault));
  }
}

void WekaReader::read(RowReader& rows) {
  require_format(options_, "weka_trace");
  const auto without_ids = [&](Pieces text) {
    return id_lists_.filter(std::move(text), [&](uint32_t lines) { rows.skip_lines(lines); });
  };
  bool has_trace = false;
  rows.for_each_json_object(without_ids, [&](std::string_view text) {
    line_ = rows.line();
    has_trace = true;
    read_trace(text);
    id_lists_.clear();
  });
  if (!has_trace) throw Unreadable("the file holds no trace; remove it from the folder");
}

void WekaReader::read_trace(std::string_view text) {
  trace_id_.clear();
  place_.clear();
  constexpr size_t bytes_a_row = 512;  // With its turn, its messages and its edges.
  if (trace_.rows.size() * bytes_a_row > memory_limit() / 2) throw std::bad_alloc();
  const auto object = parser_.parse(text);
  if (!object) {
    report_syntax(text);
    return;
  }
  if (!(*object)["requests"].is_array()) {
    fault("requests",
          (*object)["requests"] ? shown((*object)["requests"]) + " is no list," : "missing,",
          "so this is not a Weka trace; give it its list of requests, or keep it elsewhere");
    return;
  }
  const size_t faults_before = findings_.fault_count;
  const Recording recording = read_recording(*object);
  if (findings_.fault_count > faults_before) return;
  if (const auto found = trees_.add(recording, id_lists_.index())) {
    place_ = found->place;
    fault(found->field, "", found->message);
  }
}

void WekaReader::report_syntax(std::string_view text) {
  const Breakage broken = find_breakage(text);
  trace_id_ = broken.trace_id;
  if (broken.request) place_ = fmt::format("requests[{}]", *broken.request);
  std::string_view remedy = "look for a stray or missing comma or quote";
  if (text.starts_with("{'")) {
    remedy = "this is Python's repr, so write it with json.dump";
  } else if (std::ranges::count(text, '{') > std::ranges::count(text, '}')) {
    remedy = "it is cut short, so complete or remove it";
  }
  fault("",
        fmt::format("{} is {}: {};", broken.request ? "a request" : "the trace that begins here",
                    parser_.problem(), in_quotes(broken.text)),
        remedy);
}

Recording WekaReader::read_recording(Json object) {
  Recording recording{.line = line_};
  trace_id_ = recording.root.id = read_name(object, "id");
  if (!trace_id_.empty() && !trace_ids_.insert(trace_id_).second)
    fault("id", "", "is that of an earlier trace too; give each its own");
  note_unknown_fields(object, trace_fields);
  read_block_size(object, recording);
  const Json scope = object["hash_id_scope"];
  recording.has_global_ids = scope.text() == "global";
  if (scope && scope.text() != "local" && !recording.has_global_ids)
    fault("hash_id_scope", shown(scope), R"(is neither "local" nor "global"; give one of those)");
  if (recording.has_global_ids && !options_.trees.allows_global_ids)
    fault("hash_id_scope", "", R"("global" is refused, as in AIPerf; `replay run` takes it)");
  recording.root.system_tokens = read_system_tokens(object);
  read_list(object["requests"], recording);
  return recording;
}

void WekaReader::read_block_size(Json object, Recording& recording) {
  const Json value = object["block_size"];
  const double size = options_.block_size ? *options_.block_size : whole_number(value).value_or(0);
  if (size < 1 || size > limits::tokens) {
    fault("block_size", value ? shown(value) + " is wrong;" : "missing;",
          "give the tokens that one hash id stands for, such as 64");
    return;
  }
  if (const double own = whole_number(value).value_or(size); own != size && !block_size_) {
    findings_.warnings.push_back(fmt::format(
        "the trace states a block_size of {}, and is read with {}, which changes what its prompts "
        "share; leave out --block-size, or the lock entry's",
        own, size));
  }
  recording.block_size = static_cast<uint32_t>(size);
  block_size_ = block_size_.value_or(recording.block_size);
  if (block_size_ == recording.block_size) return;
  fault("block_size",
        fmt::format("is {}, but {} in the first trace;", size, block_size_.value_or(0)),
        "replay traces of one size together");
}

void WekaReader::read_list(Json list, Recording& recording) {
  std::set<std::string> agent_ids;
  uint32_t index = 0;
  size_t requests = 0;
  list.for_each_item([&](Json entry) {
    place_ = fmt::format("requests[{}]", index);
    if (!is_subagent(entry)) {
      recording.root.requests.push_back(read_request(entry, index++));
      ++requests;
      return;
    }
    RecordedAgent agent = read_subagent(entry, index++);
    requests += agent.requests.size();
    if (recording.root.requests.empty()) {
      ++early_subagents_;
      return;
    }
    if (!agent.id.empty() && !agent_ids.insert(agent.id).second)
      fault("agent_id", in_quotes(agent.id),
            "is that of an earlier sub-agent too; give each its own");
    recording.subagents.push_back(std::move(agent));
  });
  place_.clear();
  sort_by_start(recording.root);
  if (recording.root.requests.empty())
    fault("requests", "", "has no request of the root agent; remove the trace");
  if (requests > limits::tree_requests || recording.subagents.size() > limits::streams) {
    fault("requests", "",
          fmt::format("has more than the limit of {} requests or {} sub-agents; split the trace",
                      format_count(limits::tree_requests), format_count(limits::streams)));
  }
}

RecordedAgent WekaReader::read_subagent(Json object, uint32_t index) {
  note_unknown_fields(object, subagent_fields);
  RecordedAgent agent{.id = read_name(object, "agent_id"),
                      .system_tokens = read_system_tokens(object),
                      .index = index,
                      .start = read_start(object),
                      .duration = read_time(object, "duration_ms", 1ms)};
  if (agent.duration) agent.duration = std::max(*agent.duration, 0ns);
  if (!object["requests"].is_array())
    fault("requests", "", "is missing or no list; give the sub-agent's requests, or []");
  const std::string entry = place_;
  uint32_t inner = 0;
  object["requests"].for_each_item([&](Json item) {
    place_ = fmt::format("{}.requests[{}]", entry, inner);
    if (is_subagent(item)) {
      fault("type", "", "a sub-agent cannot have sub-agents; move this one to the trace's list");
      ++inner;
      return;
    }
    RecordedRequest& request = agent.requests.emplace_back(read_request(item, inner++));
    if (request.start + time_slack >= agent.start) return;
    request.start += agent.start;  // It counts from the sub-agent's own start.
    request.end += agent.start;
  });
  place_ = entry;
  sort_by_start(agent);
  return agent;
}

RecordedRequest WekaReader::read_request(Json object, uint32_t index) {
  RecordedRequest request{.index = index};
  if (!object.is_object()) {
    fault("requests", shown(object), "is not a request; write it as an object with t, in and out");
    return request;
  }
  note_unknown_fields(object, request_fields);
  if (const Json type = object["type"]; type && type.text() != "n" && type.text() != "s")
    fault("type", shown(type), R"(is unknown; use "n", "s" or "subagent")");
  request.start = read_start(object);
  request.end = request.start + std::max(read_time(object, "api_time").value_or(0ns), 0ns);
  request.think_time = read_time(object, "think_time");
  request.model =
      models_.try_emplace(std::string(object["model"].text()), models_.size()).first->second;
  request.input_length = read_tokens("in", object["in"] ? object["in"] : object["input_length"]);
  request.output_length =
      read_tokens("out", object["out"] ? object["out"] : object["output_length"]);
  if (request.output_length == 0) ++empty_outputs_;
  if (request.input_length == 0) ++empty_prompts_;
  request.input_length = std::max(request.input_length, 1U);

  const Json ids = object["hash_ids"];
  if (const IdLists::List* list = id_lists_.find(ids)) {
    request.ids = list->ids;
    if (list->bad_item) fault("hash_ids", *list->bad_item, "is not an exact id; use integers");
  } else if (ids) {
    fault("hash_ids", shown(ids), "is not a list; write it as [1, 2, 3]");
  }
  return request;
}

std::string WekaReader::read_name(Json object, std::string_view field) {
  constexpr size_t longest = 200;
  const Json value = object[field];
  const std::string name = value.integer() ? value.dump() : printable(value.text());
  if (name.empty() || name.size() > longest) {
    fault(field, value ? shown(value) + " is wrong;" : "missing;", "give a name of 1 to 200 bytes");
  }
  return printable(name, longest);
}

uint32_t WekaReader::read_tokens(std::string_view field, Json value) {
  const auto [count, problem] = token_count(number_in(value));
  if (problem.empty()) return count;
  if (value) {
    fault(field, shown(value), problem);
  } else {
    fault(field, "missing;", "give the length in tokens");
  }
  return 1;
}

uint32_t WekaReader::read_system_tokens(Json object) {
  uint32_t tokens = 0;
  for (const char* field : {"tool_tokens", "system_tokens"})
    tokens += object[field] ? read_tokens(field, object[field]) : 0;
  return tokens;
}

std::optional<Nanos> WekaReader::read_time(Json object, std::string_view field, Nanos unit) {
  const Json value = object[field];
  if (!value) return std::nullopt;
  const auto number = number_in(value);
  // With a sub-agent's start and a duration added, a time is still within `longest_time`.
  if (number && std::abs(*number) * to_seconds(unit) <= to_seconds(longest_time / 5))
    return scaled(unit, *number);
  fault(field, shown(value),
        fmt::format("is not a time; give {}, up to 10 years{}",
                    unit == 1s ? "seconds" : "milliseconds",
                    field == "t" ? ", from the start of the trace" : ""));
  return std::nullopt;
}

Nanos WekaReader::read_start(Json object) {
  if (!object["t"]) fault("t", "missing;", "give the seconds from the start of the trace");
  return read_time(object, "t").value_or(0ns);
}

void WekaReader::note_unknown_fields(Json object, std::string_view known) {
  object.for_each_field([&](std::string_view name, Json value) {
    if (value && !contains(known, fmt::format(" {} ", name))) unknown_fields_.add(name);
  });
}

void WekaReader::fault(std::string_view field, std::string_view found, std::string_view rule) {
  std::vector<std::string> where;
  if (!trace_id_.empty()) where.push_back("trace " + in_quotes(trace_id_));
  if (!place_.empty()) where.push_back(place_);
  std::string message(trim(fmt::format("{} {}", found, rule)));
  if (!where.empty()) message += fmt::format(" ({})", join(where, ", "));
  findings_.add({line_, std::string(field), std::move(message), std::string(rule), file_});
}

Trace WekaReader::finish() {
  const auto note = [&](uint64_t count, std::string_view noun, std::string_view text) {
    if (count > 0) findings_.notices.push_back(fmt::format("{} {}", count_of(count, noun), text));
  };
  note(empty_outputs_, "request", "with an out of 0: sent with a limit of 1 token");
  note(empty_prompts_, "request", "with an in of 0: sent with a prompt of 1 token");
  note(early_subagents_, "sub-agent",
       "listed before the root's first request: left out, as nothing could spawn one there");
  unknown_fields_.report(findings_);
  trees_.finish();
  return std::move(trace_);
}

}  // namespace replay
