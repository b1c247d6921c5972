#include "cli/defragment.h"

#include <fmt/format.h>

#include "api/mobility.h"
#include "base/threads.h"
#include "cli/note.h"
#include "cli/pod_query.h"
#include "diagnose/explain/moves.h"
#include "kube/events.h"
#include "report/pending/move_advice.h"

namespace gpuslice::cli {
namespace {

// The request makes kube-scheduler try the pod again, after a backoff of up to 10 s.
constexpr Duration kTimeForAnswer = std::chrono::seconds(25);
constexpr Duration kPodPollInterval = std::chrono::milliseconds(250);

void Say(const std::string& line) { std::cout << Printable(line) << '\n' << std::flush; }

bool AskToConfirm() {
  std::cout << "Evict these pods, so that their controllers create them again there? [y/N] " << std::flush;
  std::string line;
  std::getline(std::cin, line);
  return EqualsIgnoreCase(Trim(line), "y") || EqualsIgnoreCase(Trim(line), "yes");
}

// The scheduler keeps the room, and the user's own rights evict.
class MoveRun {
 public:
  MoveRun(kube::Client& client, const Pod& pod, std::vector<Move> moves)
      : client_(client), pod_(pod), moves_(std::move(moves)) {}

  Result<> CarryOut(Duration timeout) {
    for (const Move& move : moves_) {
      if (Result<> tried = Evict(move.from.pod(), true); !tried) return tried;
    }
    const Result<MoveAnswer> answer = AskForRoom();
    std::ignore = Annotate({{kMoveRequestAnnotation, nullptr}, {kMoveAnswerAnnotation, nullptr}});
    if (!answer) return std::unexpected(answer.error().Within("no pod was evicted, because "));
    for (const Move& move : moves_) {
      const Pod& moved = move.from.pod();
      const std::string node = ValueOf(answer->nodes, moved.uid);
      if (node.empty()) continue;
      if (Result<> evicted = Evict(moved, false); !evicted) return evicted;
      Say(fmt::format("pod {} evicted; room on {} is kept for its replacement", FullName(moved), node));
      std::ignore = kube::PostEvent(client_, {.kind = "Pod",
                                              .object = kube::RefTo(moved),
                                              .reason = kEvictedForMoveEvent,
                                              .message = report::WhyMoved(FullName(pod_), node),
                                              .component = "kubectl-gpuslice"});
    }
    return timeout > Duration() ? AwaitNode(timeout) : Result<>();
  }

 private:
  Result<> Evict(const Pod& moved, bool is_dry_run) {
    const kube::Reply reply = client_.Do(kube::EvictPod(kube::RefTo(moved), is_dry_run));
    if (reply || reply.error().status == 404) return {};
    return std::unexpected(kube::ErrorOf(reply.error()).Within("cannot evict " + FullName(moved) + ": "));
  }

  Result<Json> Annotate(const JsonObject& annotations) {
    return kube::DocumentIn(client_.Do(kube::AnnotatePod(kube::RefTo(pod_), annotations, kPageTimeout)));
  }

  // The pod as it is when `is_done` holds, or null when the time is up.
  Result<Json> Await(Duration timeout, absl::FunctionRef<bool(const Json&)> is_done) {
    for (const Time deadline = Clock::now() + timeout; Clock::now() < deadline; Sleep({}, kPodPollInterval)) {
      Result<Json> pod = kube::DocumentIn(client_.Do(kube::GetPod(kube::RefTo(pod_), kPageTimeout)));
      if (!pod || is_done(*pod)) return pod;
    }
    return Json();
  }

  Result<MoveAnswer> AskForRoom() {
    MoveRequest request{.id = std::to_string(UnixNanoseconds())};
    for (const Move& move : moves_) request.uids.push_back(move.from.uid());
    const auto is_answered = [&](const Json& pod) {
      return ReadMoveAnswer(pod).id == request.id || !TextAt(pod, "spec", "nodeName").empty();
    };
    const Result<Json> pod =
        Annotate({{kMoveRequestAnnotation, WriteMoveRequest(request)}}).and_then([&](const Json&) {
          return Await(kTimeForAnswer, is_answered);
        });
    if (!pod) return std::unexpected(pod.error());
    if (pod->is_null()) {
      return UnavailableError(
          "gpuslice-scheduler did not keep room for the moves",
          "it does so only for a pod that it has refused and that has no other room in sight; "
          "run kubectl gpuslice explain on the pod, and kubectl gpuslice doctor");
    }
    MoveAnswer answer = ReadMoveAnswer(*pod);
    if (answer.id != request.id) return MoveAnswer();  // It has found a node meanwhile.
    if (!answer.refusal.empty())
      return UnavailableError("gpuslice-scheduler says: " + Shorten(answer.refusal, 600));
    return answer;
  }

  Result<> AwaitNode(Duration timeout) {
    const auto node_of = [](const Json& pod) { return TextAt(pod, "spec", "nodeName"); };
    return Await(timeout, [&](const Json& pod) { return !node_of(pod).empty(); })
        .and_then([&](const Json& pod) -> Result<> {
          if (pod.is_null()) {
            return UnavailableError(
                "the time is up, and " + FullName(pod_) + " has no node yet",
                "its room stays reserved while the evicted pods end; kubectl gpuslice explain says more");
          }
          Say(fmt::format("pod {} is bound to {}", FullName(pod_), node_of(pod)));
          return {};
        });
  }

  kube::Client& client_;
  const Pod& pod_;
  const std::vector<Move> moves_;
};

Result<> Defragment(const Connection& connection, bool in_all_namespaces, const DefragmentOptions& options) {
  const Result<std::vector<Json>> found = FindPods({.target = options.pod}, connection, in_all_namespaces);
  if (!found) return std::unexpected(found.error());
  diagnose::Reader reader(*connection.client);
  const Result<diagnose::ClusterState> state = diagnose::ReadClusterState(reader, connection.home);
  if (!state) return std::unexpected(state.error());
  if (!state->knows_all_pods || !state->knows_nodes) return ForbiddenError(Join(reader.Gaps(), "; "));
  const auto waiting = std::ranges::find_if(state->waiting, [&](const diagnose::PendingPod& it) {
    return std::ranges::contains(*found, it.pod.uid,
                                 [](const Json& pod) { return TextAt(pod, "metadata", "uid"); });
  });
  if (waiting == state->waiting.end()) {
    return InvalidError(options.pod + " does not wait for a GPU",
                        "name a GPU pod that is Pending and has no node");
  }
  const Pod& pod = waiting->pod;
  const MovePlan plan = diagnose::PlanMovesFor(*state, reader, pod);
  for (const std::string& gap : reader.Gaps()) Note(gap);
  if (plan.steps.empty()) {
    return DoesNotFitError(FullName(pod) + ": " + report::WhyNoMoves(plan),
                           "kubectl gpuslice explain says why it waits");
  }
  const std::string outcome = plan.steps.size() > 1
                                  ? "the group of " + FullName(pod) + " can start"
                                  : FullName(pod) + " can start on " + plan.steps.front().placed.node;
  Say(fmt::format("{} after {}:", outcome, Counted(plan.Moves().size(), "move")));
  for (const Move& move : plan.Moves()) Say("  " + report::DescribeMove(move, state->ledger.snapshot()));
  if (options.is_dry_run) return {};
  if (!options.is_confirmed && !AskToConfirm())
    return FailedError("no pod was evicted", "answer y, or give --yes");
  return MoveRun(*connection.client, pod, plan.Moves()).CarryOut(options.timeout);
}

}  // namespace

void AddDefragmentFlags(Flags& flags, DefragmentOptions& options) {
  flags.Text("pod", options.pod, "A pod that waits, or a workload such as deploy/NAME that has one.");
  flags.Switch("-y,--yes", options.is_confirmed, "Move the pods without asking.");
  flags.Switch("--dry-run", options.is_dry_run, "Only show the moves.");
  flags.Length("--timeout", options.timeout,
               "How long to wait for the pod to get its node. 0 does not wait.");
}

int RunDefragment(const ClusterChoice& cluster, const DefragmentOptions& options) {
  constexpr const char* kCommand = "kubectl gpuslice defragment";
  if (options.pod.empty()) return RefuseSettings(kCommand, "name the pod that waits");
  const Result<> done = Connect(cluster).and_then(
      [&](const Connection& connection) { return Defragment(connection, cluster.all_namespaces, options); });
  return done ? 0 : Fail("defragment", done.error().Text());
}

}  // namespace gpuslice::cli
