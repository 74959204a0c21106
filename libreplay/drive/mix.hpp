#pragma once

// What --for does to a run's rows: it adds kinds, and gives kinds their body fields.

#include "spec/run_spec.hpp"

namespace replay {

/// Reads the run's trace, and joins the kinds that --for adds to it. Synthetic ones get timestamps,
/// so that from here on the mix is one trace. Throws an Error for a kind that cannot be added; the
/// faults of the run's own trace are in the findings.
LoadedTrace read_mix(RunSpec& spec);

/// Gives the trace the body fields of the run and of each kind, and the shaping each kind's copies.
/// Throws an Error for a kind that no row has.
void treat_kinds(RunSpec& spec, LoadedTrace& loaded);

/// Gives each of these kinds the field for its priority, in the style of the engine that gets it.
void set_priorities(const RunSpec& spec, const std::vector<uint32_t>& kinds, PriorityStyle style,
                    Trace& trace);

/// Whether --for gives any kind a priority.
bool has_priorities(const RunSpec& spec);

}  // namespace replay
