#include "calibrate/curve.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/limits.hpp"
#include "base/log.hpp"
#include "base/random.hpp"
#include "base/text.hpp"
#include "ingest/rows/reader.hpp"

namespace replay {
namespace {

constexpr std::string_view needed_columns =
    "a curve has the columns input_tokens, output_tokens, concurrency or rate, ttft_ms and tpot_ms";

/// By the key of each spelling, the name of its column.
std::map<std::string, std::string> known_columns() {
  std::map<std::string, std::string> names;
  for (const char* name : {"input_tokens", "output_tokens", "concurrency", "rate", "requests",
                           "ttft_ms", "tpot_ms", "ttft_p50_ms", "output_tokens_per_s"})
    names[column_key(name)] = name;
  for (const auto& [other, name] : {std::pair("ttft_mean_ms", "ttft_ms"),
                                    {"mean_ttft_ms", "ttft_ms"},
                                    {"tpot_mean_ms", "tpot_ms"},
                                    {"mean_tpot_ms", "tpot_ms"},
                                    {"replicas", "workers"}})
    names[column_key(other)] = name;
  serving::Deployment unused;
  for (const serving::ModelField& field : fields_of(unused))
    names[column_key(field.key)] = field.key;
  return names;
}

/// Turns the cells of a table's rows into CurveRows.
class CurveColumns {
 public:
  /// Throws an Error if a column is missing, or is there twice.
  CurveColumns(const fs::path& file, const Heading& heading) : file_(file), heading_(heading) {
    const std::map<std::string, std::string> known = known_columns();
    for (size_t place = 0; place < heading.names.size(); ++place) {
      const auto name = known.find(column_key(heading.names[place]));
      if (name == known.end()) {
        if (!trim(heading.names[place]).empty())
          ignored_.push_back(printable(heading.names[place], 40));
      } else if (!places_.emplace(name->second, place).second) {
        fail("{}: two columns give {}; keep one", file.string(), name->second);
      }
    }
    for (const char* name : {"input_tokens", "output_tokens", "ttft_ms", "tpot_ms"}) {
      if (!places_.contains(name))
        fail("{}: the column {} is missing; {}", file.string(), name, needed_columns);
    }
  }

  [[nodiscard]] const std::vector<std::string>& ignored() const { return ignored_; }

  CurveRow read(const Cells& cells, uint32_t line) {
    cells_ = &cells;
    line_ = line;
    if (const auto misfit = heading_.misfit(cells))
      fail("{}:{}: {} {}", file_.string(), line, *misfit, remedy_for_misfit);
    CurveRow row{
        .line = line,
        .input_tokens = count(required("input_tokens", 1, limits::tokens)),
        .output_tokens = count(required("output_tokens", 2, limits::tokens)),
        .concurrency = count(number("concurrency", 1, 10'000).value_or(0)),
        .rate = number("rate", 0.001, 10'000).value_or(0),
        .measured = {required("ttft_ms", 1, 1e8), required("tpot_ms", 0.1, 1e6),
                     number("ttft_p50_ms", 1, 1e8), number("output_tokens_per_s", 0.001, 1e9)},
        .settings = settings()};
    if ((row.concurrency > 0) == (row.rate > 0))
      refuse("concurrency", "a row has either this or a rate; give one of the two");
    // What `vllm bench serve` and its kin are usually run with.
    const double usual =
        row.concurrency > 0 ? 10.0 * row.concurrency : std::clamp(60 * row.rate, 200.0, 1000.0);
    row.requests = count(
        number("requests", std::max(row.concurrency, 1U), limits::curve_requests).value_or(usual));
    return row;
  }

 private:
  static uint32_t count(double value) { return static_cast<uint32_t>(std::lround(value)); }

  [[noreturn]] void refuse(std::string_view column, std::string_view problem) const {
    fail("{}:{}: {}: {}", file_.string(), line_, column, problem);
  }

  [[nodiscard]] std::optional<std::string> cell(std::string_view name, bool is_count) const {
    const auto place = places_.find(name);
    if (place == places_.end() || is_blank((*cells_)[place->second])) return std::nullopt;
    return plain_cell((*cells_)[place->second], heading_.separator, is_count);
  }

  [[nodiscard]] std::optional<double> number(std::string_view name, double min, double max) const {
    const bool is_count = name.ends_with("tokens") || name == "concurrency" || name == "requests";
    const auto text = cell(name, is_count);
    if (!text) return std::nullopt;
    const auto value = to_number(trim(*text));
    if (value >= min && value <= max) return value;
    refuse(name,
           fmt::format("{} is not a number from {} to {}; {}", in_quotes(*text), format_plain(min),
                       format_count(static_cast<uint64_t>(max)),
                       name.ends_with("_ms") ? "give milliseconds, with no unit" : "correct it"));
  }

  [[nodiscard]] double required(std::string_view name, double min, double max) const {
    const auto value = number(name, min, max);
    if (!value) refuse(name, "missing; fill it in, or remove the row");
    return *value;
  }

  [[nodiscard]] serving::Overrides settings() const {
    serving::Overrides given;
    serving::Deployment checked;
    for (const serving::ModelField& field : fields_of(checked)) {
      const auto text = cell(field.key, field.value != "X");
      if (!text) continue;
      try {
        field.set(*text);
      } catch (const Error& error) {
        refuse(field.key, error.what());
      }
      given.emplace(field.key, field.get());
    }
    return given;
  }

  const fs::path& file_;
  const Heading& heading_;
  std::map<std::string, size_t, std::less<>> places_;
  std::vector<std::string> ignored_;
  const Cells* cells_ = nullptr;  // Of the current row, as is the line.
  uint32_t line_ = 0;
};

/// Refuses a row that makes the curve too large to fit, or that is of another deployment.
void check_last_row(const fs::path& file, const std::vector<CurveRow>& rows) {
  const CurveRow& last = rows.back();
  uint64_t requests = 0;
  uint64_t tokens = 0;
  uint64_t output = 0;
  for (const CurveRow& row : rows) {
    requests += row.requests;
    tokens += uint64_t{row.requests} * (row.input_tokens + row.output_tokens);
    output += uint64_t{row.requests} * row.output_tokens;
    const bool is_twin = row.describe() == last.describe() && row.requests == last.requests;
    if (!is_twin || std::abs(std::log(row.measured.tpot_ms / last.measured.tpot_ms)) < 0.2)
      continue;
    fail(
        "{}:{}: tpot_ms: line {} has the same load and a quite different TPOT; keep the rows of "
        "one model on one kind of GPU",
        file.string(), last.line, row.line);
  }
  if (rows.size() <= limits::measurements && requests <= limits::curve_requests &&
      tokens <= limits::curve_tokens && output <= limits::curve_output_tokens)
    return;
  fail(
      "{}:{}: a curve may have {} rows, which stand for {} requests with {} tokens, {} of them "
      "output; leave out the heaviest rows, or give them fewer `requests`",
      file.string(), last.line, limits::measurements, format_count(limits::curve_requests),
      format_count(limits::curve_tokens), format_count(limits::curve_output_tokens));
}

/// `count` numbers that lie evenly between 0 and 1, in a random order. Their mean is exact, which
/// that of a few random draws would not be.
std::vector<double> even_shares(uint32_t count, Random& random) {
  std::vector<double> shares(count);
  for (uint32_t i = 0; i < count; ++i) {
    shares[i] = (i + 0.5) / count;
    std::swap(shares[i], shares[random.below(i + 1)]);
  }
  return shares;
}

}  // namespace

std::string CurveRow::describe() const {
  std::string text = fmt::format(
      "{} in, {} out, {}", format_count(input_tokens), format_count(output_tokens),
      concurrency > 0 ? format_count(concurrency) + " at a time" : format_plain(rate) + " req/s");
  for (const auto& [key, value] : settings) {
    if (value != "0") text += fmt::format(", {} {}", key, value);
  }
  return text;
}

std::vector<CurveRow> read_curve(const fs::path& file) {
  std::vector<std::string> keys;
  for (const auto& column : known_columns()) keys.push_back(column.first);
  std::vector<CurveRow> rows;
  std::string bytes = read_file(file);
  if (bytes.size() > limits::curve_bytes)
    fail(
        "{} is over 1 MiB, too large for a curve; give a run's folder, or a CSV with a row for "
        "each load",
        file.string());
  const auto whole = [rest = std::string_view(bytes)]() mutable { return std::exchange(rest, {}); };
  const auto fault = RowReader::open(whole, [&](RowReader& reader) {
    const auto heading = reader.heading(keys);
    if (!heading) fail("{} is neither a run's folder nor a CSV; {}", file.string(), needed_columns);
    CurveColumns columns(file, *heading);
    Findings findings;
    reader.for_each_table_row(*heading, findings, [&](const Cells& cells) {
      rows.push_back(columns.read(cells, reader.line()));
      check_last_row(file, rows);
    });
    findings.log_remarks();
    if (!columns.ignored().empty())
      log::notice(fmt::format("{}: these columns are not used: {}", file.string(),
                              printable(join(columns.ignored(), ", "), 300)));
  });
  if (fault) throw Error(fault->located_in(file.string()));
  if (rows.empty()) fail("{} has no row below its heading; add one for each load", file.string());
  return rows;
}

PastRun past_run_of(const CurveRow& row, double spread) {
  PastRun run{.is_closed_loop = row.concurrency > 0, .means = row.measured};
  Random random(row.requests);
  const std::vector<double> inputs = even_shares(row.requests, random);
  const std::vector<double> outputs = even_shares(row.requests, random);
  const std::vector<double> gaps = even_shares(row.requests, random);
  const auto length = [&](uint32_t mean, double share, long least) {
    return static_cast<uint32_t>(
        std::max(std::lround(mean * (1 + (spread * ((2 * share) - 1)))), least));
  };
  Nanos time{};
  for (uint32_t i = 0; i < row.requests; ++i) {
    PastRequest& request = run.requests.emplace_back(
        PastRequest{.start = time,
                    .end = time,
                    .prompt_tokens = length(row.input_tokens, inputs[i], 1),
                    .output_tokens = length(row.output_tokens, outputs[i], 2),
                    .tokens = serving::Tokens::unshared(i + 1),
                    .session = i});
    if (run.is_closed_loop) {
      request.ended_before = i - std::min(i, row.concurrency - 1);
    } else {
      time += from_ms(-std::log(gaps[i]) * 1000 / row.rate);
    }
  }
  return run;
}

}  // namespace replay
