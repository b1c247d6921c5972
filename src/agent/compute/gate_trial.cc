#include "agent/compute/gate_trial.h"

#include <iostream>

#include "agent/compute/gates.h"
#include "agent/limits/share_files.h"
#include "base/text.h"

namespace gpuslice::agent {

Result<> RunGateTrial(const std::vector<std::string>& entries) {
  std::map<std::string, Gates::Terms> containers;
  for (const std::string& entry : entries) {
    std::vector<std::string> words = Split(entry, ':');
    words.resize(std::max<std::size_t>(words.size(), 3));
    const std::int64_t percent = ParseInteger(words[1]).value_or(-1);
    if (words.size() > 3 || percent < 0 || percent > 100 ||
        !(words[2].empty() || words[2] == "critical" || words[2] == "observe")) {
      return InvalidError(
          "--gate takes FOLDER:PERCENT, with :critical or :observe after it or not, and not \"" + entry +
          "\"");
    }
    if (Result<> written = WriteControlFiles(words[0]); !written) return written;
    containers[words[0]] = {.pod = words[0],
                            .mode = words[2] == "observe" ? Enforcement::kObserve : Enforcement::kEnforce,
                            .percent = percent,
                            .is_critical = words[2] == "critical"};
  }
  BlockSignals();
  Gates gates;
  gates.Set(containers);
  for (const auto& [folder, terms] : containers) {
    if (!gates.Has(folder))
      return InvalidError(folder + " has no valid limits file", "write a card's UUID and a size into one");
  }
  gates.Tick();
  std::cout << "ready\n" << std::flush;
  while (!WaitForShutdown(std::chrono::milliseconds(100))) gates.Tick();
  return {};
}

}  // namespace gpuslice::agent
