#include "cli/inspect.h"

#include <fmt/format.h>

#include <iostream>

#include "base/text.h"
#include "cli/inspect_tables.h"
#include "cli/note.h"
#include "report/status.h"

namespace gpuslice::cli {
namespace {

// gpushare leaves such nodes out in silence, and its users are left to guess why pods wait.
void NoteWhatIsMissing(const std::vector<const Node*>& nodes) {
  bool explained = false;
  for (const Node* node : nodes) {
    explained = explained || !node->fault.empty() || !node->cards.empty();
    if (const std::string problem = report::ProblemOf(*node); !problem.empty())
      Note(node->name + " is left out: " + problem);
    for (const Card& card : node->cards) {
      for (const std::string& remark : report::RemarksOn(card))
        Note(fmt::format("GPU{} of {}: {}", card.minor, node->name, remark));
    }
  }
  if (!explained) Note("no shared GPUs were found; run gpuslice-agent on each node that has cards");
}

}  // namespace

void AddInspectFlags(Flags& flags, InspectOptions& options) {
  flags.Switch("-d,--details", options.details, "List each node's pods.");
  flags.Text("node", options.node, "Show this node alone.");
}

int RunInspect(const ClusterChoice& cluster, const InspectOptions& options) {
  const Result<Ledger> ledger = ReadLedger(cluster, options.node);
  if (!ledger) {
    // On stdout and with no newline, as gpushare's is. The terminal still gets its line ended.
    std::cout << "Failed due to " << Printable(ledger.error().Text()) << std::flush;
    std::cerr << '\n';
    return 1;
  }
  std::vector<const Node*> shown = ledger->Nodes();
  std::erase_if(shown, [](const Node* node) { return !IsServing(*node); });
  // One header names the unit, so a cluster that has both is shown in the finer.
  const MemoryUnit unit =
      std::ranges::contains(shown, MemoryUnit::kMiB, [](const Node* node) { return node->units.gpushare; })
          ? MemoryUnit::kMiB
          : MemoryUnit::kGiB;
  std::vector<InspectedNode> nodes;
  nodes.reserve(shown.size());
  for (const Node* node : shown) nodes.push_back(Inspect(*ledger, *node, unit));
  std::cout << (options.details ? DetailTables(nodes) : SummaryTable(nodes)) << std::flush;
  NoteWhatIsMissing(ledger->Nodes());
  return 0;
}

}  // namespace gpuslice::cli
