#include "results/trace_figures.hpp"

namespace replay {

TraceFigures trace_figures(const Trace& trace, Timing timing) {
  const bool is_timed = timing != Timing::closed_loop && trace.has_timestamps;
  TraceFigures figures{
      .whole = select_rows(trace, {.timing = is_timed ? Timing::timestamps : Timing::closed_loop})};
  std::vector<double> inputs;
  std::vector<double> outputs;
  std::vector<KindShare> shares(trace.kinds.size());
  for (const Row& row : trace.rows) {
    inputs.push_back(row.prompt_length());
    if (row.output_length > 0) outputs.push_back(row.output_length);
    ++shares[row.kind].rows;
    shares[row.kind].input_tokens += row.prompt_length();
  }
  figures.input = distribution_of(std::move(inputs));
  figures.output = distribution_of(std::move(outputs));
  if (trace.kinds == std::vector<std::string>{""}) return figures;
  for (size_t i = 0; i < shares.size(); ++i) {
    shares[i].share_of_tokens = static_cast<double>(shares[i].input_tokens) /
                                static_cast<double>(figures.whole.input_tokens);
    if (shares[i].rows > 0) figures.kinds.emplace(kind_label(trace.kinds[i]), shares[i]);
  }
  return figures;
}

}  // namespace replay
