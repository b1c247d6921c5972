#include "api/dra/references.h"

#include "api/dra/claim.h"

namespace gpuslice::dra {

Claim Reference::Read(const Json& object) const {
  return is_template ? ReadClaimTemplate(object) : ReadClaim(object);
}

std::vector<Reference> ReferencesOf(const Json& pod) {
  std::vector<Reference> references;
  for (const Json& entry : ItemsOf(At(pod, "spec", "resourceClaims")) | std::views::take(kMostPodClaims)) {
    const bool is_template = !At(entry, "resourceClaimName").is_string();
    references.push_back(
        {.entry = TextAt(entry, "name"),
         .is_template = is_template,
         .name = TextAt(entry, is_template ? "resourceClaimTemplateName" : "resourceClaimName")});
  }
  return references;
}

std::map<std::string, Claim> ClaimsNamedBy(const Json& pod, absl::FunctionRef<Json(const Reference&)> find) {
  std::map<std::string, Claim> claims;
  for (const Reference& reference : ReferencesOf(pod)) {
    if (const Json object = find(reference); object.is_object())
      claims[reference.entry] = reference.Read(object);
  }
  return claims;
}

}  // namespace gpuslice::dra
