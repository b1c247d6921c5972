#include "kube/events.h"

#include <fmt/format.h>

#include "base/duration.h"
#include "base/log.h"
#include "base/programs.h"
#include "base/text.h"

namespace gpuslice::kube {
namespace {

Call CreateEvent(const Event& event) {
  const Ref& object = event.object;
  const std::string now = Rfc3339(UnixSeconds());
  const std::size_t digest = std::hash<std::string>()(object.uid + event.reason + event.message);
  const JsonObject body = {{"metadata", JsonObject{{"name", fmt::format("gpuslice.{:016x}", digest)},
                                                   {"annotations", event.annotations}}},
                           {"involvedObject",
                            {{"apiVersion", "v1"},
                             {"kind", event.kind},
                             {"namespace", object.ns},
                             {"name", object.name},
                             {"uid", object.uid}}},
                           {"type", event.warning ? "Warning" : "Normal"},
                           {"reason", event.reason},
                           {"message", Shorten(event.message, 1000)},
                           {"source", JsonObject{{"component", event.component}}},
                           {"firstTimestamp", now},
                           {"lastTimestamp", now},
                           {"count", 1}};
  return {.method = "POST",
          .path = EventsPath(object.ns.empty() ? "default" : object.ns),
          .body = ToText(body),
          .timeout = std::chrono::seconds(10)};
}

Result<> OutcomeOfPost(const Reply& reply) {
  if (reply || reply.error().status == 409 || reply.error().status == 404) return {};
  return std::unexpected(ErrorOf(reply.error()).Within("cannot post an event: "));
}

}  // namespace

Event EventOnNode(const std::string& node, std::string reason, std::string message) {
  // `kubectl describe node` finds events by the node's name in place of its UID, as the kubelet posts them.
  return {.kind = "Node",
          .object = {.name = node, .uid = node},
          .reason = std::move(reason),
          .message = std::move(message),
          .component = kAgentProgram};
}

Result<> PostEvent(Client& client, const Event& event) {
  return OutcomeOfPost(client.Do(CreateEvent(event)));
}

EventPoster PosterOn(Client& client) {
  const auto trouble = std::make_shared<log::RecurringProblem>("events are posted again");
  return [&client, trouble](const Event& event) {
    client.Send(CreateEvent(event), [trouble](const Reply& reply) {
      if (const Result<> posted = OutcomeOfPost(reply)) {
        trouble->Clear();
      } else {
        trouble->Report(posted.error().Text());
      }
    });
  };
}

}  // namespace gpuslice::kube
