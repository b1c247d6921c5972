#include "cli/watch.h"

#include "base/threads.h"
#include "cli/note.h"

namespace gpuslice::cli {
namespace {

void Print(const Result<Printout>& answer) {
  if (answer) std::cout << answer->text << std::flush;
  for (const std::string& note : answer ? answer->notes : std::vector{answer.error().Text()}) Note(note);
}

}  // namespace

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
    if (last && next && *last != next) std::cout << (output.format == "yaml" ? "---\n" : "\n");
    if (!last || *last != next) Print(next);
    if (!watches) return next->status;
    last = next;
    // In a large cluster, listing takes at most a fifth of the time.
    Sleep({}, std::max<Duration>(std::chrono::seconds(2),
                                 std::chrono::ceil<Duration>(4 * (Clock::now() - started))));
  }
}

}  // namespace gpuslice::cli
