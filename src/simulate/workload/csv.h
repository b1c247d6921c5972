#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"

namespace gpuslice::simulate {

// A table as spreadsheets save it: with commas, semicolons, tabs or bars, any line ends, quotes, empty rows,
// and a title above the header. Columns are found by name, in any letter case, and unknown ones are passed
// over.
class Csv {
 public:
  struct Columns {
    std::vector<std::string> required;
    std::vector<std::string> optional;
  };

  // One row. The first cell that cannot be read ends the reading, with its file, line and column.
  class Row {
   public:
    // "" where the cell is empty or the file lacks the column.
    [[nodiscard]] const std::string& Text(const std::string& column) const;
    [[nodiscard]] std::size_t line() const { return line_; }
    // None where the cell has no number, which is no mistake.
    [[nodiscard]] std::optional<double> NumberIfAny(const std::string& column) const;
    // These return 0 after a mistake.
    std::int64_t Count(const std::string& column, std::int64_t most);
    double Number(const std::string& column);
    double Price(const std::string& column);  // A number that may have a currency.
    // `why` continues the sentence "column NAME ...".
    void Refuse(const std::string& column, const std::string& why);

   private:
    friend Csv;
    Row(const Csv& csv, std::size_t line, std::vector<std::string> cells)
        : csv_(csv), line_(line), cells_(std::move(cells)) {}

    const Csv& csv_;
    std::size_t line_;
    std::vector<std::string> cells_;
    std::string mistake_;
  };

  // `text` is UTF-8, and outlives the table. `path` is for messages.
  static Result<Csv> Open(std::string path, std::string_view text, const Columns& columns);

  [[nodiscard]] bool Has(const std::string& column) const { return positions_.contains(column); }

  [[nodiscard]] const std::vector<std::string>& unread_columns() const { return unread_columns_; }

  Result<> ForEachRow(const std::function<void(Row&)>& read) const;

 private:
  Csv() = default;
  void FindThousandsMarks(const std::vector<std::string>& columns);

  std::string path_;
  std::string_view body_;
  std::size_t first_line_ = 1;
  char separator_ = ',';
  std::size_t width_ = 0;
  std::map<std::string, std::size_t> positions_;
  std::vector<std::string> unread_columns_;
  std::set<char> thousands_marks_;  // Those that some cell uses beyond doubt.
};

}  // namespace gpuslice::simulate
