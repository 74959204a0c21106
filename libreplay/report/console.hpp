#pragma once

#include <string>

#include "base/terminal.hpp"
#include "page/page.hpp"
#include "results/summary.hpp"

namespace replay {

/// The verdict, then the main figures, overall and by kind.
std::string console_report(const RunData& run, const Summary& summary, Palette palette);

// Phrases that the report has too.
std::string verdict_word(const RunData& run, const Verdict& verdict);
/// A valid run is not shown as good if it had slow episodes, unless it met objectives all the same.
Tone verdict_tone(const Summary& summary);
/// Sentences for a sound run that missed an objective, and otherwise "".
std::string describe_miss(const RunData& run, const Verdict& verdict);
/// "96 of 100 rows succeeded, 4 failed".
std::string describe_rows(const RowCounts& rows);
/// The same, "in 29.7 s".
std::string describe_rows_and_time(const RunData& run, const RowCounts& rows);
/// "" unless the run is simulated.
std::string describe_prefill_rounds(const Summary& summary);
/// A sentence, or "" if there are no such rows.
std::string describe_never_due(const Delivery& delivery);
/// "1.0 of 8 slots at work, on average".
std::string describe_slots(const RunInfo& info, const SlotUse& slots);
/// "http_status 500".
std::string describe_cause(const Failure& failure);
std::string describe_goodput(const Summary& summary);
std::string describe_merge(const Merged& merged);
std::vector<std::string> describe_shortfalls(const std::optional<Shortfalls>& shortfalls);
/// For cache hits that the replies do not tell.
std::string describe_unreported(const RunData& run);

}  // namespace replay
