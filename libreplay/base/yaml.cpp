#include "base/yaml.hpp"

#include <sstream>

#include <yaml-cpp/eventhandler.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace replay {
namespace {

/// Names the invisible causes, which the parser's own message does not.
std::string_view yaml_remedy(const std::string& text) {
  if (contains(text, "\n\t")) return "indent with spaces, not tabs";
  if (contains(text, "\u00A0")) return "replace its no-break spaces with plain ones";
  if (contains(text, "\r") && !contains(text, "\n")) return "end its lines with LF, not CR alone";
  return "correct the syntax there";
}

/// yaml-cpp does not move past a comma between documents, and finds empty ones there without end.
class EndlessDocumentGuard : public YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(Mark mark) override {
    if (mark.pos == last_start_) throw YAML::ParserException(mark, "text outside any value");
    last_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, Style) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

void refuse_endless_documents(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  EndlessDocumentGuard guard;
  while (parser.HandleNextDocument(guard)) {
  }
}

}  // namespace

uint32_t line_of(const YAML::Mark& mark) { return static_cast<uint32_t>(mark.line + 1); }

std::vector<YAML::Node> parse_yaml(const fs::path& file, const std::string& text) {
  try {
    refuse_endless_documents(text);
    return YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    fail("{}:{}: not valid YAML ({}); {}", file.string(), line_of(error.mark), printable(error.msg),
         yaml_remedy(text));
  }
}

}  // namespace replay
