#pragma once

#include <absl/functional/function_ref.h>

#include "base/json.h"
#include "model/claim.h"

namespace gpuslice::dra {

// What one of a pod's spec.resourceClaims names, in the pod's namespace.
struct Reference {
  std::string entry;
  bool is_template = false;
  std::string name;

  [[nodiscard]] const char* Kind() const { return is_template ? "ResourceClaimTemplate" : "ResourceClaim"; }
  [[nodiscard]] const char* Resource() const {
    return is_template ? "resourceclaimtemplates" : "resourceclaims";
  }
  // Takes the object of that kind.
  [[nodiscard]] Claim Read(const Json& object) const;
};

std::vector<Reference> ReferencesOf(const Json& pod);

// As WithUnallocatedClaims takes them. `find` gives null for an object that does not exist.
std::map<std::string, Claim> ClaimsNamedBy(const Json& pod, absl::FunctionRef<Json(const Reference&)> find);

}  // namespace gpuslice::dra
