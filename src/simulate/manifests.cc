#include "simulate/manifests.h"

#include <format>

#include "api/admission.h"
#include "api/fields/host.h"
#include "api/node.h"
#include "base/text.h"
#include "base/yaml.h"

namespace gpuslice::simulate {
namespace {

// Each object of the file, lists opened.
Result<> ForEachObject(const std::string& path, const std::string& text,
                       const std::function<Result<>(const std::string& kind, const Json& object)>& read) {
  const auto documents = ParseYamlDocuments(text);
  if (!documents) return std::unexpected(documents.error().Within(path + ", ", "mend the YAML there"));
  for (const Json& document : *documents) {
    const std::string outer = TextAt(document, "kind");
    const bool is_list = outer.ends_with("List");
    for (const Json& object : is_list ? ItemsOf(At(document, "items")) : std::span(&document, 1)) {
      std::string kind = TextAt(object, "kind");
      if (kind.empty() && is_list) kind = outer.substr(0, outer.size() - 4);
      if (kind.empty())
        return InvalidError(path + " has an object with no kind", "give each one, as in kind: Pod");
      if (const Result<> done = read(kind, object); !done) {
        return std::unexpected(done.error().Within(std::format(
            "{}, {} {}: ", path, Shorten(kind, 63), Shorten(TextAt(object, "metadata", "name"), 253))));
      }
    }
  }
  return {};
}

Result<std::int64_t> CountAt(const Json& spec, const char* field, std::int64_t otherwise) {
  const Json& value = At(spec, field);
  const auto count = value.is_string() ? ParseInteger(TextOf(value)) : IntegerOf(value);
  if (value.is_null() || count >= 0) return count.value_or(otherwise);
  return InvalidError(std::format("{} is {}", field, Shorten(ToText(value), 40)), "write a whole number");
}

Result<Template> TemplateOf(const std::string& kind, const Json& object) {
  if (kind == "Pod") return Template{.pod = &object};
  const Json& spec = kind == "CronJob" ? At(object, "spec", "jobTemplate", "spec") : At(object, "spec");
  const auto of = [&](std::int64_t copies) {
    return Template{.pod = &At(spec, "template"), .copies = copies};
  };
  if (kind == "Job" || kind == "CronJob") {
    return CountAt(spec, "parallelism", 1).and_then([&](std::int64_t at_once) {
      return CountAt(spec, "completions", at_once).transform([&](std::int64_t all) {
        return of(std::min(at_once, all));
      });
    });
  }
  if (kind == "Deployment" || kind == "StatefulSet" || kind == "ReplicaSet" ||
      kind == "ReplicationController") {
    return CountAt(spec, "replicas", 1).transform(of);
  }
  return Template{};
}

Result<> CheckPod(const Json& pod) {
  const Json& spec = At(pod, "spec");
  if (ItemsOf(At(spec, "containers")).empty())
    return InvalidError("it has no containers", "check its indentation");
  const Host host = HostRequestOf(spec);
  if (host.millicores == Host::kMostMillicores || host.memory.count() == Bytes::kMost)
    return InvalidError("its cpu or memory is not a quantity", "write one such as 500m or 4Gi");
  return {};
}

Result<> AddCopies(const Template& made, const std::set<std::string>& status_only, Workload& workload) {
  const std::string& name = made.name;
  const Json& spec = At(*made.pod, "spec");
  const auto request = std::make_shared<Request>(AdmitEverySpelling(*made.pod, status_only).request);
  if (!request->flaw.empty()) return InvalidError(request->flaw.Text());
  if (std::cmp_greater(made.copies, kMostPods - workload.jobs.size())) {
    return TooLargeError(std::format("that is past the limit of {} pods", kMostPods), "ask for fewer");
  }
  if (DependsOnOtherPods(spec))
    workload.notes.push_back(name + ": pod affinity and topology spread are not simulated");
  for (const std::string& warning : request->warnings)
    workload.notes.push_back(std::format("{}: {}", name, warning));
  const auto shared_spec = std::make_shared<Json>(spec, boost::json::storage_ptr());
  for (std::int64_t copy = 0; copy < made.copies; ++copy) {
    workload.jobs.push_back({.name = made.kind == "Pod" ? name : std::format("{}-{}", name, copy),
                             .request = request,
                             .spec = shared_spec});
  }
  return {};
}

}  // namespace

Machine ReadMachine(const Json& node) { return {.node = ReadNode(node), .traits = ReadTraits(node)}; }

Result<> AddNodeManifests(const std::string& path, const std::string& text, Workload& workload) {
  std::set<std::string> names;
  for (const Machine& machine : workload.machines) names.insert(machine.node.name);
  return ForEachObject(path, text, [&](const std::string& kind, const Json& object) -> Result<> {
    if (kind != "Node") return {};
    const std::string& name = workload.machines.emplace_back(ReadMachine(object)).node.name;
    if (name.empty() || !names.insert(name).second) return InvalidError("give each node a name of its own");
    if (names.size() > kMostNodes)
      return TooLargeError(std::format("it is past the limit of {} nodes", kMostNodes));
    return {};
  });
}

Result<> ForEachTemplate(const std::string& path, const std::string& text,
                         const std::function<Result<>(const Template&)>& use) {
  return ForEachObject(path, text, [&](const std::string& kind, const Json& object) {
    return TemplateOf(kind, object).and_then([&](Template made) -> Result<> {
      made.kind = Shorten(kind, 63);
      made.name = Shorten(FirstOf({TextAt(object, "metadata", "name"),
                                   TextAt(object, "metadata", "generateName"), "unnamed"}),
                          253);
      made.ns = Shorten(TextAt(object, "metadata", "namespace"), 63);
      if (made.pod != nullptr) return CheckPod(*made.pod).and_then([&] { return use(made); });
      return ToText(object).contains(R"("containers":)") ? use(made) : Result<>();
    });
  });
}

Result<> AddPodManifests(const std::string& path, const std::string& text, Workload& workload) {
  std::set<std::string> status_only;
  for (const Machine& machine : workload.machines) status_only.insert_range(machine.node.status_only);
  return ForEachTemplate(path, text, [&](const Template& made) -> Result<> {
    if (made.pod != nullptr) return AddCopies(made, status_only, workload);
    workload.notes.push_back(std::format("{}: the pods of a {} are not simulated", made.name, made.kind));
    return {};
  });
}

}  // namespace gpuslice::simulate
