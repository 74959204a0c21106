#include "prompt/length_rule.hpp"

#include <algorithm>

namespace replay {
namespace {

LengthRule rule_of(const ExtraField& field) {
  const auto& [name, json] = field;
  if (name == "max_tokens" || name == "max_completion_tokens") return LengthRule::none;
  if (json == "null" || json == "[]") return LengthRule::exact;
  if (name == "n" && json != "1") return LengthRule::none;
  // A stop string or a finished grammar ends a reply in spite of ignore_eos.
  const bool may_end_it = name.starts_with("stop") || name.starts_with("guided_") ||
                          name == "response_format" || name == "structured_outputs" ||
                          name == "tools" || (name == "ignore_eos" && json != "true");
  return may_end_it ? LengthRule::at_most : LengthRule::exact;
}

}  // namespace

LengthRule length_rule(LengthRule rule, const std::vector<ExtraField>& fields) {
  for (const ExtraField& field : fields) rule = std::max(rule, rule_of(field));
  return rule;
}

}  // namespace replay
