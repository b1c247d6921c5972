#include "agent/resize/resize_reporter.h"

#include "base/programs.h"
#include "kube/events.h"

namespace gpuslice::agent {

using namespace std::chrono_literals;

void ResizeReporter::Report(const NodePod& seen, const ResizeStatus& status) {
  using enum ResizeStatus::State;
  const auto is_same_step = [&](const std::optional<ResizeStatus>& other) {
    return other && other->request == status.request && other->state == status.state;
  };
  Written& written = written_[seen.pod.uid];
  const std::optional<ResizeStatus>& shown = seen.resize.status;
  const bool is_as_in_spec = status.request.empty() && status.state == kDone;
  if (is_as_in_spec ? !shown : shown == status) return;
  // A message has figures that change, and is rewritten now and then.
  if (!is_as_in_spec && is_same_step(shown) && Clock::now() < written.next_rewording) return;
  if (!is_same_step(shown) && !is_same_step(written.last_event)) {
    // Taking back a request that was refused resizes nothing.
    const bool has_resized = status.state == kDone && (!shown || shown->state != kRefused || !is_as_in_spec);
    if (has_resized && !Post(seen, false, "GPUResized", "Resized: " + status.message)) return;
    if (status.state == kRefused && !Post(seen, true, "GPUResizeRefused", "Not resized: " + status.message))
      return;
    written.last_event = status;
  }
  written.next_rewording = Clock::now() + 5s;
  Annotate(seen, {{kResizeStatusAnnotation, is_as_in_spec ? Json() : Json(WriteResizeStatus(status))}});
}

void ResizeReporter::RaiseWish(const NodePod& seen, const std::string& wish) {
  Annotate(seen, {{kResizeAnnotation, wish}});
}

void ResizeReporter::WarnOfNoGrowth(const NodePod& seen, const Error& why) {
  Time& next = written_[seen.pod.uid].next_growth_warning;
  if (Clock::now() >= next &&
      Post(seen, true, "GPUResizeRefused", "The pod cannot grow by itself: " + why.Text()))
    next = Clock::now() + 10min;
}

bool ResizeReporter::Post(const NodePod& seen, bool warning, const std::string& reason,
                          const std::string& message) {
  if (Clock::now() < next_try_) return false;
  log::Info(FullName(seen.pod) + ": " + message);
  return Note(kube::PostEvent(client_, {.kind = "Pod",
                                        .object = kube::RefTo(seen.pod),
                                        .warning = warning,
                                        .reason = reason,
                                        .message = message,
                                        .component = kAgentProgram}));
}

// For this version of the pod alone, so that it overwrites no newer wish, and is no answer to one.
void ResizeReporter::Annotate(const NodePod& seen, const JsonObject& annotations) {
  std::string& patched = written_[seen.pod.uid].patched_version;
  if (patched == seen.version || Clock::now() < next_try_) return;
  const kube::Reply reply =
      client_.Do(kube::AnnotatePod(kube::RefTo(seen.pod), annotations, 10s, seen.version));
  if (Note(reply || kube::IsOutdated(reply.error()) ? Result<>()
                                                    : std::unexpected(kube::ErrorOf(reply.error()))))
    patched = seen.version;
}

bool ResizeReporter::Note(const Result<>& result) {
  if (result) {
    trouble_.Clear();
  } else {
    trouble_.Report("cannot report a resize: " + result.error().Text());
    next_try_ = Clock::now() + 2s;
  }
  return result.has_value();
}

}  // namespace gpuslice::agent
