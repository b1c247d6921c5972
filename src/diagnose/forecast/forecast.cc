#include "diagnose/forecast/forecast.h"

#include <fmt/format.h>

#include <ranges>

#include "base/text.h"
#include "diagnose/forecast/room_trial.h"
#include "report/pending/rollout.h"

namespace gpuslice::diagnose {
namespace {

struct Entry {
  manifests::Object object;
  manifests::Pods pods;
};

struct Contents {
  std::vector<Entry> entries;  // Workloads, and objects with a mistake.
  Defined defined;
  std::vector<std::string> notes;
};

void AddEntry(manifests::Object object, Contents& contents) {
  Result<manifests::Pods> pods = object.mistake ? manifests::Pods() : manifests::PodsOf(object);
  if (!pods) object.mistake = pods.error().Within(object.place);
  if (object.IsBuiltIn()) {
    contents.defined[object.kind + "/" + object.name] =
        object.kind.starts_with("ResourceClaim") ? Detached(object.json) : Json();
  }
  if (object.Is("ResourceQuota") || object.Is("LimitRange"))
    contents.notes.push_back(fmt::format("{} {} counts only once it is applied", object.kind, object.name));
  if (pods && pods->passed_over) {
    const std::string& where = *pods->passed_over;
    contents.notes.push_back(
        fmt::format("{} {} {}is passed over, since its pods cannot be foreseen", object.kind, object.name,
                    where.empty() ? "" : fmt::format("asks for a GPU at {}, but that ", where)));
  }
  if (object.mistake || (pods && !pods->templates.empty()))
    contents.entries.push_back({.object = std::move(object), .pods = std::move(pods).value_or({})});
}

Result<Contents> ReadContents(const std::vector<std::string>& paths) {
  Contents contents;
  const auto add = [&](manifests::Object object) {
    AddEntry(std::move(object), contents);
    return Result<>();
  };
  for (const std::string& path : paths) {
    const Result<> read = manifests::ReadInput(path).and_then([&](const std::string& text) {
      return manifests::ForEachObject(path, text, /*has_types=*/true, add);
    });
    if (!read) return std::unexpected(read.error());
  }
  if (contents.entries.empty()) {
    if (!contents.notes.empty())
      return InvalidError("there is no workload to try: " + Join(contents.notes, "; "));
    return InvalidError(
        Join(paths, " and ") + " has no Pod, Deployment, Job or other object with a pod template", "add one");
  }
  const std::optional<Error>& mistake = contents.entries.front().object.mistake;
  if (mistake && contents.entries.size() == 1) return std::unexpected(*mistake);
  return contents;
}

// A count that the manifest leaves out is the live object's. Where there would be no pod at all, the question
// is about the first.
void SettleCopies(const manifests::Object& object, AdmissionTrial& admitted) {
  if (admitted.pods.empty()) return;
  const auto live_count = IntegerOf(At(admitted.live, "spec", "replicas"));
  if (live_count && object.IsBuiltIn() && At(object.json, "spec", "replicas").is_null())
    admitted.pods.front().copies = std::min(*live_count, manifests::kMostPods);
  if (manifests::CopiesOf(admitted.pods) > 0) return;
  for (AdmittedPods& pods : admitted.pods) pods.copies = 1;
  admitted.notes.emplace_back("it starts with no pod, so the answer is for its first");
}

// Returns whether the workload gets no further than admission.
bool ExplainRefusal(const AdmissionTrial& admitted, Explanation& explanation) {
  const auto flawed = std::ranges::find_if(
      admitted.pods, [](const AdmittedPods& pods) { return !pods.pending.pod.request.flaw.empty(); });
  if (admitted.flaw) {
    explanation.cause = Because(Reason::kFlawedRequest, admitted.flaw->cause, admitted.flaw->remedy);
  } else if (flawed != admitted.pods.end()) {
    explanation.cause =
        report::CauseOf(RefusalOf(Refusal::Cause::kFlawedRequest, flawed->pending.pod.request.flaw));
  } else if (admitted.refusal) {
    explanation.cause = Because(Reason::kRefused, admitted.refusal->cause, admitted.refusal->remedy);
    return true;
  } else {
    return false;
  }
  if (admitted.refusal) explanation.notes.insert(explanation.notes.begin(), admitted.refusal->cause);
  return true;
}

void ExplainLackOfRoom(const RoomTrial& room, bool is_sure, Explanation& explanation) {
  // Every pod would fit, but the old pods wait for the new ones.
  if (room.stuck == nullptr) {
    explanation.cause = Because(Reason::kRolloutBlocked,
                                "its rolling update would never finish: its old pods hold the room that a "
                                "new one needs, and wait for that one",
                                report::HowToEndOldPodsFirst());
    return;
  }
  const report::Cause next =
      room.over_quota ? Because(Reason::kOverQuota, room.over_quota->cause, room.over_quota->remedy)
                      : room.verdicts.overall;
  if (!room.over_quota) explanation.groups = room.verdicts.refusing;
  const std::string& part = room.stuck->part;
  std::string start = part.empty() ? "" : fmt::format("for {}: ", part);
  if (room.fitting > 0) {
    start = fmt::format("{} {} of its {} would start. For the next{}: ", is_sure ? "only" : "at most",
                        room.fitting, Counted(static_cast<std::size_t>(explanation.copies), "pod"),
                        part.empty() ? "" : ", of " + part);
  }
  explanation.cause =
      start.empty() ? next : Because(next.reason, start + next.advice.cause, next.advice.remedy);
}

void ExplainRoom(const RoomTrial& room, Explanation& explanation) {
  const std::string all = explanation.copies == 1 ? "it" : fmt::format("all {} pods", explanation.copies);
  std::string cause = fmt::format("there is room for {} now", all);
  if (room.replaced > 0) {
    cause = fmt::format("there is room for {} in place of the {} that it has", all,
                        Counted(room.replaced, "pod"));
  }
  if (room.keeps_its_pods)
    cause = fmt::format("it exists already and keeps its pods, and there is room for {}", all);
  explanation.state = kFitsState;
  explanation.cause = Because(Reason::kFits, cause);
  if (!room.verdicts.fitting.empty()) {
    explanation.groups.push_back(
        {.cause = Because(Reason::kFits, "has room for it"), .nodes = room.verdicts.fitting});
  }
  explanation.groups.append_range(room.verdicts.refusing);
}

class Forecaster {
 public:
  Forecaster(const ClusterState& cluster, Reader& reader, Defined defined)
      : admissions_(cluster, reader, std::move(defined)), room_(cluster, reader) {}

  Explanation Explain(const Entry& entry, const std::string& ns) {
    const manifests::Object& object = entry.object;
    Explanation explanation{
        .kind = object.kind, .ns = ns, .name = object.name, .state = kDoesNotFitState, .notes = object.notes};
    if (object.mistake) {
      explanation.state = kUnreadableState;
      explanation.cause = Because(Reason::kUnreadable, object.mistake->cause, object.mistake->remedy);
      return explanation;
    }
    AdmissionTrial admitted = admissions_.Try(object, entry.pods, ns);
    SettleCopies(object, admitted);
    explanation.notes.append_range(entry.pods.notes);
    explanation.notes.append_range(admitted.notes);
    if (ExplainRefusal(admitted, explanation)) {
      explanation.copies = std::max<std::int64_t>(manifests::CopiesOf(entry.pods.templates), 1);
      return explanation;
    }
    std::vector<Error> doubts = room_.DoubtsIn(ns);
    doubts.append_range(admitted.doubts);
    const RoomTrial room = room_.Try(object, admitted, ns);
    explanation.copies = manifests::CopiesOf(admitted.pods);
    explanation.copies_fitting = room.fitting;
    if (room.would_block_next_rollout) {
      explanation.notes.push_back(
          fmt::format("no room is left for one more pod, so its next rolling update would never finish; {}",
                      report::HowToEndOldPodsFirst()));
    }
    // What cannot be seen can only take room away, so a lack of room is sure.
    if (room.fitting < explanation.copies) {
      ExplainLackOfRoom(room, doubts.empty(), explanation);
    } else if (doubts.empty()) {
      ExplainRoom(room, explanation);
    } else {
      ExplainDoubt(doubts, explanation);
    }
    for (const Error& doubt : std::views::reverse(doubts))
      explanation.notes.insert(explanation.notes.begin(), doubt.Text());
    return explanation;
  }

 private:
  // Takes the first of `doubts`.
  static void ExplainDoubt(std::vector<Error>& doubts, Explanation& explanation) {
    explanation.state = kUnknownState;
    explanation.cause = Because(
        Reason::kCannotKnow,
        fmt::format("{}. Nothing that could be checked stands in the way of its {}", doubts.front().cause,
                    explanation.copies == 1 ? "pod" : fmt::format("{} pods", explanation.copies)),
        doubts.front().remedy);
    doubts.erase(doubts.begin());
  }

  Admissions admissions_;
  Room room_;
};

}  // namespace

Result<std::vector<Explanation>> Forecast(const ClusterState& cluster, Reader& reader,
                                          const std::vector<std::string>& paths, const std::string& home) {
  if (!cluster.knows_nodes) return ForbiddenError(Join(reader.Gaps(), "; "));
  const Result<Contents> contents = ReadContents(paths);
  if (!contents) return std::unexpected(contents.error());
  for (const std::string& note : contents->notes) reader.NoteGap(note);
  Forecaster forecaster(cluster, reader, contents->defined);
  std::vector<Explanation> explanations;
  explanations.reserve(contents->entries.size());
  for (const Entry& entry : contents->entries)
    explanations.push_back(forecaster.Explain(entry, FirstOf({entry.object.ns, home})));
  return explanations;
}

}  // namespace gpuslice::diagnose
