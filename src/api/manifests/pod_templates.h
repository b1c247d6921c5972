#pragma once

#include "api/manifests/objects.h"

// The pods that an object of any kind would make. A pod's spec is known by its list of containers, and the
// number of its copies by the counts on the way to it.
namespace gpuslice::manifests {

inline constexpr std::int64_t kMostPods = 500'000;

struct PodTemplate {
  std::string part;  // Such as "Worker". Empty for an object's only template.
  Json pod;          // With its metadata and its spec.
  std::int64_t copies = 1;
  bool is_partial = false;    // The object gives little more than resources, and its controller the rest.
  std::optional<Error> flaw;  // Why the API server would refuse it, as far as the manifest alone shows.
};

struct Pods {
  std::vector<PodTemplate> templates;
  // For what has containers or seems to ask for a GPU, but is not in `templates`: the path at which it asks,
  // or "" if it does not.
  std::optional<std::string> passed_over;
  std::vector<std::string> notes;
};

template <class Template>
std::int64_t CopiesOf(const std::vector<Template>& templates) {
  std::int64_t all = 0;
  for (const Template& made : templates) all += made.copies;
  return all;
}

// The error has no place. There are at most kMostPods.
Result<Pods> PodsOf(const Object& object);

}  // namespace gpuslice::manifests
