#include "simulate/workload/csv.h"

#include <absl/strings/str_replace.h>
#include <boost/spirit/home/x3.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "simulate/workload/number.h"

namespace gpuslice::simulate {
namespace {

constexpr std::size_t kMostRowsAboveHeader = 100;
constexpr std::size_t kMostColumns = 16384;  // A spreadsheet's.

// Splits text into rows of trimmed cells.
class Scanner {
 public:
  Scanner(std::string_view text, char separator, std::size_t line)
      : rest_(text), separator_(separator), line_(line) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] std::size_t line() const { return line_; }

  // With no empty cells at its end, so an empty row has none. The error continues "line N ...".
  Result<std::vector<std::string>> NextRow() {
    namespace x3 = boost::spirit::x3;
    std::vector<std::string> cells(1);
    const auto keep = [&](auto& match) { cells.back() += x3::_attr(match); };
    const auto count_line = [&](auto& /*match*/) { ++line_; };
    const auto next_cell = [&](auto& match) {
      x3::_pass(match) = cells.size() < kMostColumns;
      cells.emplace_back();
    };
    // RFC 4180, with any line end, spaces before a quote, and text after one.
    const auto line_end = x3::eol[count_line];
    const auto quoted = '"' >> *(('"' >> x3::char_('"')[keep]) | (line_end >> x3::attr('\n')[keep]) |
                                 (~x3::char_('"'))[keep]) >>
                        '"';
    const auto cell =
        *x3::lit(' ') >> (quoted | !x3::lit('"')) >> *((x3::char_ - x3::lit(separator_) - x3::eol)[keep]);
    const char* next = rest_.data();
    const bool is_read = x3::parse(next, rest_.data() + rest_.size(),
                                   cell >> *(x3::lit(separator_)[next_cell] >> cell) >> (line_end | x3::eoi));
    if (cells.size() > kMostColumns) return InvalidError(fmt::format("has over {} cells", kMostColumns));
    if (!is_read)
      return InvalidError(fmt::format("opens a quote in cell {} that never closes", cells.size()));
    rest_.remove_prefix(static_cast<std::size_t>(next - rest_.data()));
    for (std::string& text : cells)
      text = std::string(Trim(absl::StrReplaceAll(text, {{"\u00A0", " "}, {"\u202F", " "}})));
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
    return cells;
  }

 private:
  std::string_view rest_;
  char separator_;
  std::size_t line_;
};

struct Header {
  std::vector<std::string> names;
  std::vector<std::string> missing;
  char separator = ',';
  std::size_t line = 1;
  std::string_view body;
  std::size_t body_line = 1;
};

// The first row, by any separator, that lacks the fewest of the required columns.
Header FindHeader(std::string_view text, const std::vector<std::string>& required) {
  Header best{.missing = required};
  for (const char separator : {',', ';', '\t', '|'}) {
    Scanner scanner(text, separator, 1);
    while (scanner.line() <= kMostRowsAboveHeader && !scanner.rest().empty() && !best.missing.empty()) {
      Header row{.missing = required, .separator = separator, .line = scanner.line()};
      const auto cells = scanner.NextRow();
      if (!cells) break;
      for (const std::string& cell : *cells) {
        row.names.push_back(absl::StrReplaceAll(Lowercase(cell), {{" ", "_"}, {"-", "_"}, {"\n", "_"}}));
        std::erase(row.missing, row.names.back());
      }
      row.body = scanner.rest();
      row.body_line = scanner.line();
      if (row.missing.size() < best.missing.size()) best = std::move(row);
    }
  }
  return best;
}

}  // namespace

Result<Csv> Csv::Open(std::string path, std::string_view text, const Columns& columns) {
  const Header header = FindHeader(text, columns.required);
  if (header.names.empty()) {
    return InvalidError(fmt::format("{} has no header row", path),
                        fmt::format("start it with {}", Join(columns.required, ",")));
  }
  if (!header.missing.empty()) {
    return InvalidError(fmt::format("{}, line {}: the header has no column {}", path, header.line,
                                    Join(header.missing, " or ")),
                        fmt::format("it needs {}", Join(columns.required, ", ")));
  }
  Csv csv;
  for (std::size_t i = 0; i < header.names.size(); ++i) {
    const std::string& name = header.names[i];
    if (!std::ranges::contains(columns.required, name) && !std::ranges::contains(columns.optional, name)) {
      if (!name.empty()) csv.unread_columns_.push_back(Shorten(name, 40));
      continue;
    }
    if (!csv.positions_.emplace(name, i).second) {
      return InvalidError(fmt::format("{}, line {}: two columns are named {}", path, header.line, name),
                          "keep one");
    }
  }
  csv.path_ = std::move(path);
  csv.body_ = header.body;
  csv.first_line_ = header.body_line;
  csv.separator_ = header.separator;
  csv.width_ = header.names.size();
  csv.FindThousandsMarks(columns.required);
  return csv;
}

void Csv::FindThousandsMarks(const std::vector<std::string>& columns) {
  // A spreadsheet that writes decimal commas separates cells with something else.
  if (separator_ == ',') thousands_marks_.insert(',');
  // Its mistakes are found again when the rows are read.
  std::ignore = ForEachRow([&](const Row& row) {
    for (const std::string& column : columns) {
      if (const auto mark = SureThousandsMarkIn(row.Text(column))) thousands_marks_.insert(*mark);
    }
  });
}

Result<> Csv::ForEachRow(const std::function<void(Row&)>& read) const {
  for (Scanner scanner(body_, separator_, first_line_); !scanner.rest().empty();) {
    const std::size_t line = scanner.line();
    auto cells = scanner.NextRow();
    if (!cells) {
      return std::unexpected(
          cells.error().Within(fmt::format("{}, line {} ", path_, line), "mend or remove it"));
    }
    if (cells->size() > width_) {
      return InvalidError(fmt::format("{}, line {}, column {}: the header has only {} columns", path_, line,
                                      cells->size(), width_),
                          "put quotes around a cell that holds the separator");
    }
    if (cells->empty()) continue;
    Row row(*this, line, std::move(*cells));
    read(row);
    if (!row.mistake_.empty()) return InvalidError(row.mistake_);
  }
  return {};
}

const std::string& Csv::Row::Text(const std::string& column) const {
  static const std::string kEmpty;
  const auto found = csv_.positions_.find(column);
  return found != csv_.positions_.end() && found->second < cells_.size() ? cells_[found->second] : kEmpty;
}

std::optional<double> Csv::Row::NumberIfAny(const std::string& column) const {
  const Result<double> number = ReadNumber(Text(column), csv_.thousands_marks_);
  return number ? std::optional(*number) : std::nullopt;
}

double Csv::Row::Number(const std::string& column) {
  const Result<double> number = ReadNumber(Text(column), csv_.thousands_marks_);
  if (!number) Refuse(column, number.error().Text());
  return number.value_or(0);
}

double Csv::Row::Price(const std::string& column) {
  std::string_view text = Text(column);
  // A currency may stand around the number. A spreadsheet's error, such as #DIV/0!, is none.
  const std::size_t first = text.find_first_of("-0123456789");
  if (first != std::string_view::npos && !text.substr(0, first).ends_with('.') && !text.starts_with('#'))
    text = text.substr(first, text.find_last_of("0123456789") + 1 - first);
  const Result<double> number = ReadNumber(text, csv_.thousands_marks_);
  if (!number) Refuse(column, number.error().Text());
  if (number.value_or(0) < 0) Refuse(column, "is below 0; write what one such node costs");
  return number.value_or(0);
}

std::int64_t Csv::Row::Count(const std::string& column, std::int64_t most) {
  const double number = Number(column);
  if (number >= 0 && number <= static_cast<double>(most) && number == std::floor(number)) {
    return static_cast<std::int64_t>(number);
  }
  Refuse(column,
         fmt::format(R"(has "{}"; write a whole number from 0 to {})", Shorten(Text(column), 40), most));
  return 0;
}

void Csv::Row::Refuse(const std::string& column, const std::string& why) {
  if (mistake_.empty()) mistake_ = fmt::format("{}, line {}, column {} {}", csv_.path_, line_, column, why);
}

}  // namespace gpuslice::simulate
