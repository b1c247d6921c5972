#pragma once

#include "simulate/workload/csv.h"

// The rows of a table that add up other rows.
namespace gpuslice::simulate {

// Besides cpu_milli and memory_mib, these are its columns.
struct TableShape {
  std::string noun;  // What a row is.
  std::string name;
  std::string model;
  std::string cards;
};

struct Totals {
  std::set<std::size_t> lines;
  std::vector<std::string> notes;  // What was assumed, also of a row that is kept. Each starts with its line.
};

Totals FindTotals(const Csv& csv, const TableShape& shape);

}  // namespace gpuslice::simulate
