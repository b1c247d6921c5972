#include "cli/watch.h"

#include "base/threads.h"
#include "cli/note.h"

namespace gpuslice::cli {

void AddWatchFlag(Flags& flags, bool& watches) {
  flags.Switch("-w,--watch", watches, "Keep running, and print the answer again when it changes.");
}

int PrintAnswers(std::string_view command, const Output& output, bool watches,
                 const std::function<Result<Printout>()>& answer) {
  std::optional<Result<Printout>> last;
  while (true) {
    const Time started = Clock::now();
    const Result<Printout> next = answer();
    if (!next && !last) return Fail(command, next.error().Text());
    if (!last || *last != next) {
      if (next && last) std::cout << (output.format == "yaml" ? "---\n" : "\n");
      if (next) std::cout << next->text << std::flush;
      for (const std::string& note : next ? next->notes : std::vector{next.error().Text()}) Note(note);
    }
    if (!watches) return next->status;
    last = next;
    // In a large cluster, listing takes at most a fifth of the time.
    Sleep({}, std::max<Duration>(std::chrono::seconds(2),
                                 std::chrono::ceil<Duration>(4 * (Clock::now() - started))));
  }
}

}  // namespace gpuslice::cli
