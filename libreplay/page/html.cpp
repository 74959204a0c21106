#include <array>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"
#include "page/page.hpp"
#include "page/svg.hpp"
#include "page_assets.hpp"
#include "record/folder.hpp"

namespace replay {
namespace {

std::string_view class_of(Tone tone) {
  constexpr auto names = std::to_array<std::string_view>({"", "good", "bad", "warning", "faint"});
  return names.at(static_cast<size_t>(tone));
}

std::string element(std::string_view tag, std::string_view classes, std::string_view html) {
  classes = trim(classes);
  return classes.empty() ? fmt::format("<{0}>{1}</{0}>", tag, html)
                         : fmt::format(R"(<{0} class="{1}">{2}</{0}>)", tag, classes, html);
}

std::string html_with_code(std::string_view text) {
  std::string html;
  for (bool is_code = false; const std::string_view piece : split_at_code(text)) {
    html += is_code ? element("code", "", escape_html(piece)) : escape_html(piece);
    is_code = !is_code;
  }
  return html;
}

std::string html_of(const Banner& banner) {
  return element("p", fmt::format("banner {}", class_of(banner.tone)),
                 element("b", "", escape_html(banner.word)) + ' ' +
                     element("span", "", html_with_code(banner.text)));
}

std::string html_of(const Prose& prose) {
  return element("p", "answer", html_with_code(prose.text));
}

std::string html_of(const Tiles& tiles) {
  std::string html;
  for (const auto& [label, value, unit] : tiles) {
    html += element(
        "div", "",
        element("dt", "", escape_html(label)) +
            element("dd", "", escape_html(value) + ' ' + element("small", "", escape_html(unit))));
  }
  return element("dl", "tiles", html);
}

std::string html_of(const Note& note) {
  return element("p", fmt::format("note {}", class_of(note.tone)), html_with_code(note.text));
}

std::string html_of(const Warning& warning) {
  return html_of(Note{"Warning: " + warning.text, Tone::warning});
}

std::string html_of(const Bullets& bullets) {
  std::string items;
  for (const std::string& item : bullets.items) items += element("li", "", html_with_code(item));
  return element("h3", "", escape_html(bullets.caption)) + element("ul", "note", items);
}

std::string html_of(const Code& code) { return element("pre", "", escape_html(code.text)); }

/// Long text may wrap, and on a phone so may text that is somewhat long.
const char* class_of_text(std::string_view text) {
  if (text.size() > 28) return "text long";
  return text.size() > 16 ? "text longish" : "text";
}

std::string html_of(const GridRow& row, size_t text_columns) {
  std::string html;
  for (size_t i = 0; i < row.size(); ++i) {
    const Cell& cell = row[i];
    const char* flow = i < text_columns ? class_of_text(cell.text) : "";
    const Tone tone = cell.text == "n/a" ? Tone::faint : cell.tone;
    html += element("td", fmt::format("{} {}", flow, class_of(tone)),
                    html_with_code(cell.text) + (cell.whisker ? draw_whisker(*cell.whisker) : ""));
  }
  return element("tr", "", html) + '\n';
}

std::string html_of(const Grid& grid) {
  std::string head;
  for (size_t i = 0; i < grid.heading.size(); ++i) {
    head += element("th", i < grid.text_columns ? "text" : "", escape_html(grid.heading[i]));
  }
  std::string body;
  for (const GridRow& row : grid.rows) body += html_of(row, grid.text_columns);
  const std::string table =
      element("div", "table",
              element("table", head.empty() ? "facts" : (grid.stacks ? "stacks" : ""),
                      (head.empty() ? "" : element("thead", "", element("tr", "", head))) +
                          element("tbody", "", body)));
  if (grid.collapsed)
    return element("details", "", element("summary", "", escape_html(grid.caption)) + table);
  return (grid.caption.empty() ? "" : element("h3", "", escape_html(grid.caption))) + table;
}

std::string html_of(const Charts& charts) { return element("div", "charts", draw_charts(charts)); }

std::string html_of(const Timeline& timeline) { return draw_timeline(timeline); }

/// In one pass, so that no value is ever read as a placeholder.
std::string fill_in(std::string_view pattern,
                    const std::map<std::string_view, std::string_view>& values) {
  std::string text;
  for (size_t open = 0; (open = pattern.find("{{")) != std::string_view::npos;) {
    const size_t close = pattern.find("}}", open);
    text.append(pattern.substr(0, open))
        .append(values.at(pattern.substr(open + 2, close - open - 2)));
    pattern.remove_prefix(close + 2);
  }
  return text.append(pattern);
}

}  // namespace

std::string to_html(const Page& page) {
  std::string links;
  std::string body;
  size_t number = 0;
  for (const Section& section : page.sections) {
    std::string parts;
    for (const PartContent* part : section.contents(Shown::in_files))
      parts += std::visit([](const auto& content) { return html_of(content); }, *part) + '\n';
    if (parts.empty()) continue;
    const std::string title = escape_html(section.title);
    if (section.folded) {
      body += element("details", "fold", element("summary", "", title) + parts) + '\n';
      continue;
    }
    body += fmt::format("<section id=\"part-{}\">\n{}{}</section>\n", ++number,
                        title.empty() ? "" : element("h2", "", title), parts);
    if (!title.empty()) links += fmt::format(R"(<a href="#part-{}">{}</a>)", number, title);
  }
  return fill_in(assets::page_html, {{"signature", page_signature},
                                     {"title", escape_html(page.title)},
                                     {"subtitle", escape_html(page.subtitle)},
                                     {"links", links},
                                     {"body", body},
                                     {"style", assets::page_css},
                                     {"script", assets::page_js}});
}

}  // namespace replay
