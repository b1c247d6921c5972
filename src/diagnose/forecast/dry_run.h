#pragma once

#include <map>

#include "api/manifests/objects.h"
#include "kube/api.h"

namespace gpuslice::diagnose {

// What the API server says to a write that it does not store.
struct DryRun {
  enum class Verdict : std::uint8_t {
    kAccepted,
    kInvalid,
    kDenied,  // By admission: a webhook, a LimitRange, Pod Security and the like.
    kOverQuota,
    kNoNamespace,
    kUnknown,
  };

  Verdict verdict = Verdict::kUnknown;
  Json stored;  // If it is accepted: the object with its defaults, as the webhooks leave it.
  Error why;    // If it is not.
  Json live;    // The object of that name that exists, or null.

  [[nodiscard]] bool IsAccepted() const { return verdict == Verdict::kAccepted; }
  [[nodiscard]] bool IsRefused() const { return !IsAccepted() && verdict != Verdict::kUnknown; }
};

class DryRunner {
 public:
  explicit DryRunner(kube::Client& client) : client_(client) {}

  // As kubectl apply would: it creates the object or changes the one that exists, and knows every member.
  DryRun Apply(const manifests::Object& object, const std::string& ns);

  // As a controller would, which drops the members that a pod does not have.
  DryRun CreatePod(const Json& pod, const std::string& ns);

 private:
  struct Resource {
    std::string group;
    std::string name;
    std::string ns;
    std::string path;  // Of its collection.
  };

  std::expected<Resource, DryRun> ResourceOf(const manifests::Object& object, const std::string& ns);
  DryRun Change(const manifests::Object& object, const Resource& resource, JsonObject wanted,
                const Json& live);
  DryRun Write(const Resource& resource, const std::string& verb, const kube::Call& call);
  bool May(const Resource& resource, const std::string& verb);
  kube::Reply Do(const kube::Call& call);

  kube::Client& client_;
  std::map<std::string, Result<Json>> discovered_;  // By apiVersion.
  std::optional<kube::Failure> no_answer_;          // After one, nothing more is asked.
};

}  // namespace gpuslice::diagnose
