#include <algorithm>
#include <cctype>

#include <fmt/format.h>

#include "base/text.hpp"
#include "page/mermaid.hpp"
#include "record/folder.hpp"

namespace replay {
namespace {

std::string markdown_with_code(std::string_view text) {
  std::string markdown;
  for (bool is_code = false; const std::string_view piece : split_at_code(text)) {
    markdown += is_code ? fmt::format("`{}`", piece) : escape_markdown(piece);
    is_code = !is_code;
  }
  return markdown;
}

std::string marked(const std::string& text, Tone tone) {
  if (text.empty()) return "";
  const char* sign = tone == Tone::good
                         ? "✅ "
                         : (tone == Tone::bad ? "❌ " : (tone == Tone::warning ? "⚠️ " : ""));
  return sign + markdown_with_code(text);
}

std::string table_line(const std::vector<std::string>& cells) {
  return "| " + join(cells, " | ") + " |\n";
}

std::string markdown_of(const Banner& banner) {
  return fmt::format("**{}** {}\n", marked(banner.word, banner.tone),
                     markdown_with_code(banner.text));
}

std::string markdown_of(const Prose& prose) { return markdown_with_code(prose.text) + '\n'; }

std::string markdown_of(const Note& note) { return marked(note.text, note.tone) + '\n'; }

std::string markdown_of(const Warning& warning) {
  return markdown_of(Note{"Warning: " + warning.text, Tone::warning});
}

std::string markdown_of(const Bullets& bullets) {
  std::string text = fmt::format("### {}\n\n", escape_markdown(bullets.caption));
  for (const std::string& item : bullets.items) text += "- " + markdown_with_code(item) + '\n';
  return text;
}

/// For text inside a tag, in which some renderers still read Markdown.
std::string escape_in_tag(std::string_view text) {
  std::string html = escape_html(text);
  for (const char c : std::string_view("`|[*\\"))
    replace_all(html, {&c, 1}, fmt::format("&#{};", int{c}));
  return html;
}

std::string markdown_of(const Code& code) {
  if (code.text.find_first_of("`<>") == std::string::npos) return "```sh\n" + code.text + "\n```\n";
  return "<pre>" + escape_in_tag(code.text) + "</pre>\n";
}

std::string markdown_of(const Grid& grid) {
  // A column of drawings alone has nothing to show here.
  const std::vector<size_t> columns =
      columns_with(grid, [](const Cell& cell) { return !cell.text.empty(); });
  const auto line_of = [&](const auto& text_at) {
    std::vector<std::string> cells(columns.size());
    std::ranges::transform(columns, cells.begin(), text_at);
    return table_line(cells);
  };
  std::string table = line_of(
      [&](size_t i) { return i < grid.heading.size() ? escape_markdown(grid.heading[i]) : ""; });
  table += line_of([&](size_t i) { return i < grid.text_columns ? "---" : "--:"; });
  for (const GridRow& row : grid.rows) {
    table +=
        line_of([&](size_t i) { return i < row.size() ? marked(row[i].text, row[i].tone) : ""; });
  }
  if (grid.collapsed) {
    return fmt::format("<details><summary>{}</summary>\n\n{}\n</details>\n",
                       escape_in_tag(grid.caption), table);
  }
  return grid.caption.empty() ? table
                              : fmt::format("### {}\n\n{}", escape_markdown(grid.caption), table);
}

std::string markdown_of(const Tiles& tiles) {
  Grid grid{.rows = {{}}, .text_columns = 0};
  for (const auto& [label, value, unit] : tiles) {
    grid.heading.push_back(label);
    grid.rows.front().emplace_back(unit.empty() ? value : fmt::format("{} {}", value, unit));
  }
  return markdown_of(grid);
}

std::string markdown_of(const Timeline& /*timeline*/) { return ""; }

std::string markdown_of(const Charts& charts) {
  std::string text;
  for (const Chart& chart : charts) {
    if (chart.in_markdown) text += to_mermaid(chart);
  }
  return text;
}

}  // namespace

std::string escape_markdown(std::string_view text) {
  const auto is_alphanumeric = [&](size_t i) {
    return i < text.size() && std::isalnum(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string escaped;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '<' || c == '>' || c == '&') {
      escaped += escape_html({&c, 1});
      continue;
    }
    const bool in_word = c == '_' && is_alphanumeric(i - 1) && is_alphanumeric(i + 1);
    const bool starts_link = text.substr(i).starts_with("://") ||
                             (c == '.' && lower_case(text.substr(0, i)).ends_with("www"));
    if (starts_link || (contains("\\`*_[]|~#$@!", {&c, 1}) && !in_word)) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string to_markdown(const Page& page) {
  std::string text = fmt::format("{}\n# {}\n\n{}\n", page_signature, escape_markdown(page.title),
                                 escape_markdown(page.subtitle));
  for (const Section& section : page.sections) {
    const std::vector<const PartContent*> parts = section.contents(Shown::in_files);
    if (parts.empty()) continue;
    if (section.folded) {
      text += fmt::format("\n<details><summary>{}</summary>\n", escape_in_tag(section.title));
    } else if (!section.title.empty()) {
      text += fmt::format("\n## {}\n", escape_markdown(section.title));
    }
    for (const PartContent* part : parts) {
      const std::string block =
          std::visit([](const auto& content) { return markdown_of(content); }, *part);
      if (!block.empty()) text += '\n' + block;
    }
    if (section.folded) text += "\n</details>\n";
  }
  return text;
}

}  // namespace replay
