#pragma once

#include <string>
#include <vector>

namespace gpuslice::cli {

using Row = std::vector<std::string>;

// Lays rows out as Go's tabwriter does: every cell but a row's last is padded to the widest of its column,
// plus two spaces. End a row with "" to have its last real cell padded too. Cells are made safe for a
// terminal.
std::string Columns(const std::vector<Row>& rows);

}  // namespace gpuslice::cli
