#include "protocol/priority.hpp"

#include <array>

#include "base/json_reader.hpp"
#include "protocol/body.hpp"

namespace replay {

ExtraField priority_field(PriorityStyle style, Priority priority,
                          const std::vector<ExtraField>& fields) {
  // SGLang preempts only across a difference of over 10, and Dynamo takes a negative value for 0.
  const auto among = [&](const char* high, const char* normal, const char* low) {
    return std::array{high, normal, low}.at(static_cast<size_t>(priority));
  };
  switch (style) {
    case PriorityStyle::vllm: return {"priority", among("-100", "0", "100")};
    case PriorityStyle::sglang: return {"priority", among("200", "100", "0")};
    case PriorityStyle::sglang_low_first: return {"priority", among("0", "100", "200")};
    case PriorityStyle::trtllm: return {"priority", among("1.0", "0.5", "0.0")};
    case PriorityStyle::dynamo: break;
  }
  const std::string_view given = field_named(fields, "nvext");
  JsonParser parser;
  const Json hints = parser.parse(given).value_or(Json())["agent_hints"];
  return {"nvext", with_member(given, "agent_hints",
                               with_member(hints ? hints.dump() : "", "priority",
                                           among("200", "100", "0")))};
}

}  // namespace replay
