#include "simulate/workload/totals.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace gpuslice::simulate {
namespace {

using Amounts = std::array<std::optional<double>, 3>;  // CPU, memory and cards.

struct Figured {
  std::size_t line = 0;
  std::string name;
  bool names_a_model = false;
  Amounts amounts;
};

struct Sum {
  std::size_t rows = 0;
  std::array<double, 3> amounts{};

  void Add(const Figured& row) {
    ++rows;
    for (std::size_t i = 0; i < amounts.size(); ++i) amounts[i] += row.amounts[i].value_or(0);
  }

  // In how many columns the row has this sum and that is not 0, and in how many another number.
  [[nodiscard]] std::pair<int, int> Compare(const Figured& row) const {
    std::pair<int, int> counts;
    for (std::size_t i = 0; i < amounts.size(); ++i) {
      counts.first += row.amounts[i] == amounts[i] && amounts[i] > 0 ? 1 : 0;
      counts.second += row.amounts[i].value_or(amounts[i]) != amounts[i] ? 1 : 0;
    }
    return counts;
  }
  [[nodiscard]] bool IsPartlyIn(const Figured& row) const { return Compare(row).first > 0; }
  [[nodiscard]] bool IsWhollyIn(const Figured& row) const {
    return IsPartlyIn(row) && Compare(row).second == 0;
  }
};

bool HasDigit(std::string_view text) { return text.find_first_of("0123456789") != std::string_view::npos; }

std::string StemOf(const std::string& name) { return name.substr(0, name.find_first_of("-_ .")); }

bool IsCalledTotal(const Figured& row) {
  const std::string name = Lowercase(row.name);
  return name.empty() || name.contains("total") || name.starts_with("sum") || name == "all" ||
         name.starts_with("all ");
}

// Two small nodes and one of twice their size add up too. A real row has a model, or is named as rows are.
bool LooksLikeAnEntry(const Figured& row, const std::vector<Figured>& rows) {
  return row.names_a_model || HasDigit(row.name) || row.name.size() == 1 ||
         std::ranges::count(rows, StemOf(row.name), [](const Figured& it) { return StemOf(it.name); }) > 1;
}

std::vector<Figured> FiguredRowsOf(const Csv& csv, const TableShape& shape) {
  std::vector<Figured> rows;
  // Its mistakes are found again when the rows are read.
  std::ignore = csv.ForEachRow([&](const Csv::Row& row) {
    rows.push_back({.line = row.line(),
                    .name = Shorten(row.Text(shape.name), 40),
                    .names_a_model = HasDigit(row.Text(shape.model)),
                    .amounts = {row.NumberIfAny("cpu_milli"), row.NumberIfAny("memory_mib"),
                                row.NumberIfAny(shape.cards)}});
  });
  return rows;
}

}  // namespace

Totals FindTotals(const Csv& csv, const TableShape& shape) {
  const std::vector<Figured> rows = FiguredRowsOf(csv, shape);
  Sum below_first;
  for (std::size_t i = 1; i < rows.size(); ++i) below_first.Add(rows[i]);
  Totals totals;
  Sum above;
  Sum group;  // Since the last row of totals.
  for (const Figured& row : rows) {
    const bool is_first = &row == &rows.front();
    const Sum& others = is_first ? below_first : above;
    const bool adds_up = (is_first || &row == &rows.back()) && others.rows >= 2 && others.IsWhollyIn(row);
    const auto start = [&] { return fmt::format(R"(line {}: the row "{}")", row.line, row.name); };
    const bool is_called_so =
        IsCalledTotal(row) && (is_first ? adds_up : above.IsPartlyIn(row) || group.IsPartlyIn(row));
    if ((is_called_so && (!row.names_a_model || adds_up)) ||
        (adds_up && others.rows > 2 && !LooksLikeAnEntry(row, rows))) {
      totals.lines.insert(row.line);
      totals.notes.push_back(
          fmt::format("{} adds up those {} it, and is left out", start(), is_first ? "below" : "above"));
      group = {};
      continue;
    }
    if (adds_up || EqualsIgnoreCase(row.name, "total") || EqualsIgnoreCase(row.name, "all")) {
      totals.notes.push_back(
          fmt::format("{} is taken for a {}; remove it if it is a total", start(), shape.noun));
    }
    above.Add(row);
    group.Add(row);
  }
  return totals;
}

}  // namespace gpuslice::simulate
