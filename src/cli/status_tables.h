#pragma once

#include "cli/columns.h"
#include "report/status.h"
#include "report/top.h"

// `kubectl gpuslice status` for a terminal.
namespace gpuslice::cli {

// What a line stands for.
enum class Detail : std::uint8_t { kModels, kCards, kPods };

// The most that stays readable.
Detail DetailFor(const report::Status& status);

std::string CardTables(const report::Status& status, Detail detail);

std::string WaitingTable(const report::Status& status, bool is_wide);

// For the columns BUSY, GPU TIME and IDLE.
std::vector<std::string> GpuTimeCells(const std::optional<GpuTime>& time);

// In tenths of a GiB, or "-".
std::string UsedCell(const std::optional<Bytes>& used);

// What a namespace has of each of its quotas, and a line with that for each namespace that has any.
std::string QuotaText(const report::Team& team);
std::string QuotaLines(const report::Status& status);

// What a pod or a namespace has booked and uses.
Row FigureTitles();
Row FigureCells(const report::Consumer& it);
std::string PodTable(const std::vector<report::Consumer>& pods);

}  // namespace gpuslice::cli
