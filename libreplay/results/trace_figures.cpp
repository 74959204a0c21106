#include "results/trace_figures.hpp"

#include <algorithm>
#include <set>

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

std::vector<TreeFigures> tree_figures(const Trace& trace) {
  if (!trace.has_trees()) return {};
  std::vector<TreeFigures> trees(trace.sessions.size());
  std::vector<Nanos> begins(trees.size());
  std::set<std::pair<uint32_t, uint32_t>> streams;  // By tree, as is the next.
  std::set<std::pair<uint32_t, uint32_t>> subagents;
  for (const Row& row : trace.rows) {
    TreeFigures& tree = trees[row.session];
    const Stream& stream = trace.stream_of(row);
    if (tree.requests++ == 0) {
      tree.id = trace.sessions[row.session].name;
      begins[row.session] = row.time;
    }
    if (streams.emplace(row.session, stream.number).second) ++tree.streams;
    if (stream.kind == StreamKind::root) ++tree.root_turns;
    if (stream.kind == StreamKind::subagent && subagents.emplace(row.session, stream.scope).second)
      ++tree.subagents;
    tree.span = row.time - begins[row.session];
    tree.input_tokens += row.input_length;
    tree.output_tokens += row.output_length;
    tree.peak_context = std::max<uint64_t>(tree.peak_context, row.input_length + row.output_length);
    tree.ids += trace.turn_of(row).ids;
    tree.seen_ids += trace.turn_of(row).seen_ids;
  }
  std::erase_if(trees, [](const TreeFigures& tree) { return tree.requests == 0; });
  return trees;
}

}  // namespace replay
