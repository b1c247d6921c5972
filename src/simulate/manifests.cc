#include "simulate/manifests.h"

#include <fmt/format.h>

#include "api/admission.h"
#include "api/dra/references.h"
#include "api/manifests/mentions.h"
#include "api/manifests/pod_templates.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/quota.h"
#include "api/resource_names.h"
#include "base/text.h"
#include "simulate/workload/number.h"
#include "webhook/mutation/mutation.h"

namespace gpuslice::simulate {
namespace {

// An error of `read` is a mistake of that object, unless the input is too large.
Result<> ForEachReadable(const std::string& path, const std::string& text, Workload& workload,
                         const std::function<Result<>(const manifests::Object&)>& read) {
  // A label such as "gpu: true" means the text, whether or not it has the quotes that the API server wants.
  return manifests::ForEachObject(
      path, text, /*has_types=*/false, [&](const manifests::Object& object) -> Result<> {
        workload.notes.append_range(object.notes);
        const Result<> done =
            object.mistake
                ? Result<>(std::unexpect, *object.mistake)
                : read(object).transform_error([&](const Error& why) { return why.Within(object.place); });
        if (done || done.error().code == Error::Code::kTooLarge) return done;
        workload.mistakes.push_back(done.error());
        return {};
      });
}

std::vector<std::string> WhatIsNotSimulated(const Json& pod) {
  std::vector<std::string> notes;
  if (DependsOnOtherPods(At(pod, "spec")))
    notes.emplace_back("pod affinity and topology spread are not simulated");
  for (const Json* container : ContainersOf(pod)) {
    for (const auto& limit : MembersOf(At(*container, "resources", "limits"))) {
      if (!manifests::LooksLikeGpuResource(limit.key()) || IsGpuResource(limit.key())) continue;
      notes.push_back(fmt::format("it asks for {}, which is not simulated, so it is placed as if it did not",
                                  Shorten(limit.key(), 80)));
    }
  }
  return notes;
}

std::string NamespaceOf(const manifests::Object& object) {
  return FirstOf({Lowercase(TextAt(object.json, "metadata", "namespace")), "default"});
}

std::string KeyOfClaim(const std::string& ns, const std::string& kind, const std::string& name) {
  return fmt::format("{}/{}/{}", ns, kind, name);
}

// A ResourceClaim is counted once, for the first pod that names it, and so leaves `objects`.
Pod WithClaimsIn(std::map<std::string, Json>& objects, const Json& pod, const std::string& ns,
                 std::set<std::string>& notes) {
  const auto find = [&](const dra::Reference& it) {
    const auto found = objects.find(KeyOfClaim(ns, it.Kind(), it.name));
    if (found == objects.end()) {
      notes.insert(
          fmt::format("its {} {} is not in this file or an earlier one, so it is placed as if it had none",
                      it.Kind(), it.name));
      return Json();
    }
    if (!it.is_template) {
      notes.insert(fmt::format(
          "the ResourceClaim {} is counted once, and its other pods are placed as if they had no GPU",
          it.name));
    }
    if (found->second.is_object() && !IsForeseeable(it.Read(found->second))) {
      notes.insert(fmt::format("of its {} {}, only the amounts for gpuslice's cards are simulated", it.Kind(),
                               it.name));
    }
    return it.is_template ? found->second : std::exchange(found->second, nullptr);
  };
  Pod joined = WithUnallocatedClaims(ReadPod(pod), dra::ClaimsNamedBy(pod, find));
  if (joined.variants > 1) notes.insert("only the first entry of each prioritized list is simulated");
  return joined;
}

// As the API server fills it in.
void SetPriority(const Json& spec, const Workload& workload, Job& job, std::set<std::string>& notes) {
  const std::string name = TextAt(spec, "priorityClassName");
  const Json& given = At(spec, "priority");
  if (const auto value = IntegerOf(given).or_else([&] { return ParseInteger(TextOf(given)); })) {
    job.priority = static_cast<std::int32_t>(*value);
  } else if (const auto found = workload.priority_classes.find(name);
             found != workload.priority_classes.end()) {
    job.priority = found->second.value;
    job.may_preempt = found->second.may_preempt;
  } else if (!name.empty()) {
    notes.insert(fmt::format(
        "its PriorityClass {} is not in this file or an earlier one, so its priority is taken as 0",
        Shorten(name, 80)));
  }
}

// With no name.
Result<Job> JobOf(const manifests::PodTemplate& made, const manifests::Object& object,
                  const std::set<std::string>& status_only, Workload& workload,
                  std::set<std::string>& notes) {
  const std::string ns = NamespaceOf(object);
  if (made.flaw) return std::unexpected(*made.flaw);
  const webhook::Outcome outcome =
      webhook::PrepareGpuPod(made.pod, {.spellings = EverySpelling()}, status_only);
  if (!outcome.refusal.empty()) return InvalidError(outcome.refusal);
  Json pod = outcome.pod.is_null() ? made.pod : outcome.pod;
  if (!object.Is("Pod")) {
    pod.set_at_pointer("/metadata/ownerReferences",
                       JsonArray(1, JsonObject{{"kind", object.kind}, {"controller", true}}));
  }
  notes.insert_range(outcome.warnings);
  notes.insert_range(WhatIsNotSimulated(pod));
  if (made.copies == 0) notes.insert(fmt::format("{} starts with no pod", FirstOf({made.part, "it"})));
  const Pod read = WithClaimsIn(workload.claims, pod, ns, notes);
  if (HasClaimForGpu(read) && !read.request.flaw.empty()) return InvalidError(read.request.flaw.Text());
  const bool is_member = read.member && AsksForGpu(read);
  Job job = JobLike(read);
  job.spec = std::make_shared<Json>(At(pod, "spec"), boost::json::storage_ptr());
  job.ns = ns;
  job.member = nullptr;
  if (!TextAt(pod, "spec", "nodeName").empty()) job.restraint = Restraint::kBoundToNode;
  SetPriority(*job.spec, workload, job, notes);
  if (is_member) {
    job.member =
        std::make_shared<const Membership>(ns + read.member->gang.substr(read.member->gang.find('/')), 0);
  }
  return job;
}

std::set<std::string> NotesOn(const manifests::Pods& pods, const manifests::Object& object) {
  std::set<std::string> notes(std::from_range, pods.notes);
  if (const std::optional<std::string>& where = pods.passed_over) {
    notes.insert(pods.templates.empty()
                     ? fmt::format("the pods of a {} are not simulated{}", object.kind,
                                   where->empty() ? "" : ", although it asks for a GPU at " + *where)
                     : fmt::format("what it asks for at {} is not simulated", *where));
  }
  return notes;
}

Result<> AddPodsOf(const manifests::Object& object, const std::set<std::string>& status_only,
                   Workload& workload) {
  const Result<manifests::Pods> pods = manifests::PodsOf(object);
  if (!pods) return std::unexpected(pods.error());
  if (std::cmp_greater(manifests::CopiesOf(pods->templates), kMostPods - workload.jobs.size()))
    return TooLargeError(fmt::format("that is past the limit of {} pods", kMostPods), "ask for fewer");
  std::set<std::string> notes = NotesOn(*pods, object);
  std::vector<Job> jobs;
  for (const manifests::PodTemplate& made : pods->templates) {
    const auto job_of = [&] { return JobOf(made, object, status_only, workload, notes); };
    const Result<Job> first = job_of();
    const Result<Job> later = made.copies > 1 && !dra::ReferencesOf(made.pod).empty() ? job_of() : first;
    if (!first || !later) return std::unexpected((first ? later : first).error());
    const std::string name =
        made.part.empty() ? object.name : fmt::format("{}-{}", object.name, Lowercase(made.part));
    for (std::int64_t copy = 0; copy < made.copies; ++copy) {
      jobs.emplace_back(copy == 0 ? *first : *later).name =
          object.Is("Pod") ? name : fmt::format("{}-{}", name, copy);
    }
  }
  workload.jobs.append_range(jobs);
  for (const std::string& note : notes) workload.notes.push_back(fmt::format("{}: {}", object.name, note));
  return {};
}

}  // namespace

Machine ReadMachine(const Json& node) { return {.node = ReadNode(node), .traits = ReadTraits(node)}; }

void AddPriorityClass(const Json& object, Workload& workload) {
  const Workload::PriorityClass read{
      .value = static_cast<std::int32_t>(IntegerOf(At(object, "value")).value_or(0)),
      .may_preempt = At(object, "preemptionPolicy") != "Never"};
  workload.priority_classes[TextAt(object, "metadata", "name")] = read;
  if (At(object, "globalDefault") == true) workload.priority_classes[""] = read;
}

Job JobLike(const Pod& pod) {
  return {.name = FullName(pod),
          .request = std::make_shared<Request>(pod.request),
          .spec = std::make_shared<Json>(Detached(ParseJson(pod.node_rules.view()).value_or(nullptr))),
          .priority = pod.priority,
          .may_preempt = pod.may_preempt,
          .restraint = pod.restraint,
          .has_opaque_rules = pod.has_opaque_rules || !pod.volume_claims.empty(),
          .ns = pod.ns,
          .member = pod.member};
}

Result<> AddNodeManifests(const std::string& path, const std::string& text, std::vector<Machine>& machines,
                          Workload& workload) {
  std::set<std::string> names;
  for (const Machine& machine : machines) names.insert(machine.node.name);
  std::vector<std::string> asking;
  Result<> read = ForEachReadable(path, text, workload, [&](const manifests::Object& object) -> Result<> {
    if (!object.Is("Node")) {
      if (!manifests::FindGpuMention(At(object.json, "spec")).empty())
        asking.push_back(object.kind + " " + object.name);
      return {};
    }
    Machine machine = ReadMachine(object.json);
    if (machine.node.name.empty() || !names.insert(machine.node.name).second)
      return InvalidError("give each node a name of its own");
    if (names.size() > kMostNodes)
      return TooLargeError(fmt::format("it is past the limit of {} nodes", kMostNodes));
    if (const auto price = AnnotationOf(object.json, "gpuslice.io/price")) {
      const Result<double> number = ReadNumber(*price, {});
      if (number.value_or(-1) < 0)
        return InvalidError("its annotation gpuslice.io/price is no price", "write it as in 3.06");
      machine.price = *number;
    }
    machines.push_back(std::move(machine));
    return {};
  });
  if (!asking.empty()) {
    workload.notes.push_back(fmt::format("{}: --nodes reads only Nodes, and not {}; pods go with --pods",
                                         path, FirstFew(asking, 3)));
  }
  return read;
}

Result<> AddQuotaManifests(const std::string& path, const std::string& text, Workload& workload) {
  return ForEachReadable(path, text, workload, [&](const manifests::Object& object) -> Result<> {
    if (!object.Is("ResourceQuota")) return {};
    for (const QuotaKeyFault& fault : FaultsOfQuota(object.json, true)) {
      workload.notes.push_back(
          fmt::format("{}: the key {} {}; {}", object.name, fault.key, fault.problem, fault.remedy));
    }
    if (std::optional<Quota> quota = ReadQuota(object.json))
      workload.quotas.emplace_back(std::move(*quota)).ns = NamespaceOf(object);
    return {};
  });
}

Result<> AddPodManifests(const std::string& path, const std::string& text, Workload& workload) {
  std::set<std::string> status_only;
  for (const Machine& machine : workload.machines) status_only.insert_range(machine.node.status_only);
  const auto keep_named = [&](const manifests::Object& object) -> Result<> {
    if (object.Is("ResourceClaim") || object.Is("ResourceClaimTemplate"))
      workload.claims[KeyOfClaim(NamespaceOf(object), object.kind, object.name)] = Detached(object.json);
    if (object.Is("PriorityClass")) AddPriorityClass(object.json, workload);
    return {};
  };
  // A pod may come before its claim or its class. With types, since a count is a number.
  if (text.contains("ResourceClaim") || text.contains("PriorityClass")) {
    if (Result<> read = manifests::ForEachObject(path, text, /*has_types=*/true, keep_named); !read)
      return read;
  }
  return ForEachReadable(path, text, workload, [&](const manifests::Object& object) {
    return AddPodsOf(object, status_only, workload);
  });
}

}  // namespace gpuslice::simulate
