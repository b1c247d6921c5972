#include "cli/resize.h"

#include <fmt/format.h>

#include <thread>

#include "api/pod.h"
#include "api/resize.h"
#include "cli/note.h"

namespace gpuslice::cli {
namespace {

using ResizeState = ResizeStatus::State;

// The user's annotation before and after the command has changed it.
struct WishChange {
  kube::Ref pod;
  std::string before;
  std::string after;
};

Result<WishedShare> ReadWishedShare(const ResizeOptions& options) {
  WishedShare share;
  const auto read = [](const std::string& flag, const std::string& text, auto parse,
                       auto& field) -> Result<> {
    if (text.empty()) return {};
    return parse(text).transform([&](auto value) { field = value; }).transform_error([&](const Error& error) {
      return error.Within(flag + ": ");
    });
  };
  if (options.pod.target.empty() || (options.memory.empty() && options.compute.empty()))
    return InvalidError("give a pod and its new share, as in resize notebook --memory 12Gi or --compute 50");
  return read("--memory", options.memory, ReadMemoryShare, share.memory)
      .and_then([&] { return read("--compute", options.compute, ReadComputeShare, share.compute); })
      .transform([&] { return share; });
}

// What the annotation says of other containers, and of the amount that is not given, stays.
Result<std::string> WishWith(const Json& object, const std::string& container, const WishedShare& share) {
  const Pod pod = ReadPod(object);
  if (pod.claims && !AsksForGpu(pod)) {
    return InvalidError(FullName(pod) + " has a ResourceClaim, whose amounts cannot change",
                        "create it again with the new amount");
  }
  if (pod.phase != Phase::kStarted) {
    return InvalidError(FullName(pod) + " is not running",
                        "create it again with the new amount in its resources.limits");
  }
  return ContainerToResize(container, pod.request).transform([&](const std::string& name) {
    ResizeWish wish = ReadResizeWish(ResizeRequestOf(object), pod.request).value_or(ResizeWish());
    if (share.memory) wish[name].memory = share.memory;
    if (share.compute) wish[name].compute = share.compute;
    return WriteResizeWish(wish, pod.request);
  });
}

Result<Json> PodNow(kube::Client& client, const kube::Ref& pod) {
  Result<Json> object = kube::DocumentIn(client.Do(kube::GetPod(pod, kPageTimeout)));
  if (object && TextAt(*object, "metadata", "uid") != pod.uid)
    return NotFoundError("the pod has been deleted");
  return object;
}

// `wish_for` gives the annotation for the pod as it is. The status goes, since it may be of an earlier try.
Result<WishChange> ChangeWish(kube::Client& client, const kube::Ref& pod,
                              const std::function<Result<std::string>(const Json&)>& wish_for) {
  for (int tries = 1;; ++tries) {
    const Result<Json> object = PodNow(client, pod);
    const Result<std::string> wish = object.and_then(wish_for);
    if (!wish) return std::unexpected(wish.error());
    const JsonObject annotations = {{kResizeAnnotation, wish->empty() ? Json() : Json(*wish)},
                                    {kResizeStatusAnnotation, nullptr}};
    const kube::Reply written = client.Do(
        kube::AnnotatePod(pod, annotations, kPageTimeout, TextAt(*object, "metadata", "resourceVersion")));
    if (written) return WishChange{.pod = pod, .before = ResizeRequestOf(*object), .after = *wish};
    if (written.error().status != 409 || tries == 10) return std::unexpected(kube::ErrorOf(written.error()));
  }
}

// The last status when the time is up, or none if the agent has given none. Polling needs no right to watch.
Result<std::optional<ResizeStatus>> AwaitOutcome(kube::Client& client, const WishChange& change,
                                                 Duration patience) {
  const Time deadline = Clock::now() + patience;
  // NVML's figure, which must bear a shrink out, comes up to three seconds later.
  std::optional<Time> shrinking_until;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
    const Result<Json> object = PodNow(client, change.pod);
    if (!object) return std::unexpected(object.error());
    if (ResizeRequestOf(*object) != change.after) {
      return FailedError(fmt::format("its {} has been changed meanwhile, to \"{}\"", kResizeAnnotation,
                                     ResizeRequestOf(*object)));
    }
    std::optional<ResizeStatus> status = ReadResizeStatus(*object);
    if (status && status->request != change.after) status.reset();
    const ResizeState state = status ? status->state : ResizeState::kBooking;
    if (state == ResizeState::kShrinking && !shrinking_until)
      shrinking_until = Clock::now() + std::chrono::seconds(4);
    if (state == ResizeState::kDone || state == ResizeState::kRefused ||
        Clock::now() >= std::min(deadline, shrinking_until.value_or(deadline)))
      return status;
  }
}

Result<> Conclude(kube::Client& client, const WishChange& change, const std::optional<ResizeStatus>& status) {
  const std::string name = change.pod.ns + "/" + change.pod.name;
  if (status && status->state == ResizeState::kRefused) {
    // A request that stayed would be carried out later, when nobody expects it.
    const Result<WishChange> undone =
        ChangeWish(client, change.pod, [&](const Json& object) -> Result<std::string> {
          const std::string now = ResizeRequestOf(object);
          return now == change.after ? change.before : now;
        });
    if (!undone) {
      Note("the request could not be taken back, so it is carried out when it fits: " +
           undone.error().Text());
    }
    return DoesNotFitError(name + " is not resized: " + status->message);
  }
  if (status && status->state != ResizeState::kBooking) {
    std::cout << Printable(fmt::format("{} {}: {}", name,
                                       status->state == ResizeState::kDone ? "resized" : "is shrinking",
                                       status->message))
              << '\n';
    return {};
  }
  return UnavailableError(
      fmt::format(
          "{} is not resized yet, because {} has not answered; it may be down or of an earlier release", name,
          status ? "gpuslice-scheduler" : "the gpuslice-agent of its node"),
      fmt::format(
          "the request stays in the pod's annotation {}, and kubectl gpuslice doctor checks the installation",
          kResizeAnnotation));
}

Result<> ResizePod(const Connection& connection, const ResizeOptions& options, const WishedShare& share) {
  const Result<std::vector<Json>> pods = FindPods(options.pod, connection, false);
  if (!pods) return std::unexpected(pods.error());
  if (pods->size() > 1)
    return InvalidError(fmt::format("{} has {} pods", options.pod.target, pods->size()), "name one of them");
  kube::Client& client = *connection.client;
  const Result<WishChange> change =
      ChangeWish(client, kube::RefTo(ReadPod(pods->front())),
                 [&](const Json& object) { return WishWith(object, options.container, share); });
  if (!change) return std::unexpected(change.error());
  if (options.timeout_seconds == 0) {
    std::cout << Printable(fmt::format("{}/{} has {}: {}", change->pod.ns, change->pod.name,
                                       kResizeAnnotation, change->after))
              << '\n';
    return {};
  }
  return AwaitOutcome(client, *change, std::chrono::seconds(options.timeout_seconds))
      .and_then([&](const std::optional<ResizeStatus>& status) { return Conclude(client, *change, status); });
}

}  // namespace

void AddResizeFlags(Flags& flags, ResizeOptions& options) {
  flags.Text("pod", options.pod.target, "The pod.");
  flags.Text("-c,--container", options.container, "Its container, where several have a GPU.");
  flags.Text("--memory", options.memory, "The new share of each of its cards, such as 12Gi.");
  flags.Text("--compute", options.compute, "The new share of their time, in percent. 0 names none.");
  flags.Number("--timeout", options.timeout_seconds, 0, 3600,
               "Seconds to wait for the outcome. 0 only asks.");
}

int RunResize(const ClusterChoice& cluster, const ResizeOptions& options) {
  const Result<WishedShare> share = ReadWishedShare(options);
  if (!share) return RefuseSettings("kubectl gpuslice resize", share.error().Text());
  const Result<> done = Connect(cluster).and_then(
      [&](const Connection& connection) { return ResizePod(connection, options, *share); });
  return done ? 0 : Fail("resize", done.error().Text());
}

}  // namespace gpuslice::cli
