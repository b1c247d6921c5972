#include "agent/dra/claim_store.h"

#include <fmt/format.h>

#include "agent/dra/claim_record.h"
#include "agent/state/state_files.h"
#include "base/files.h"
#include "base/log.h"

namespace gpuslice::agent {

ClaimGrants ClaimStore::Load() const {
  ClaimGrants grants;
  for (const std::string& name : NamesIn(folder_)) {
    if (!name.ends_with(".json")) continue;
    if (std::optional<ClaimGrant> grant = ReadClaimRecord(ReadFile(folder_ + "/" + name, 1).value_or(""))) {
      grants[grant->claim.uid] = *grant;
    } else {
      log::Warn(fmt::format(
          "cannot read {}/{}, so its claim's share is not counted; create that claim's pods again", folder_,
          name));
    }
  }
  return grants;
}

Result<> ClaimStore::Put(const ClaimGrant& grant) const {
  if (!IsPlainName(grant.claim.uid)) return FailedError("the claim's UID cannot name a file");
  return WriteWithFolder(GrantPath(grant.claim.uid), WriteClaimRecord(grant));
}

Result<> ClaimStore::PutCdiSpec(const std::string& uid, const Json& spec) const {
  return WriteWithFolder(CdiPath(uid), ToText(spec));
}

Result<> ClaimStore::Remove(const std::string& uid) const {
  if (!IsPlainName(uid)) return {};
  for (const std::string& path : {CdiPath(uid), GrantPath(uid)}) {
    if (std::error_code error; !std::filesystem::remove(path, error) && error)
      return FailedError(fmt::format("cannot remove {} ({})", path, error.message()));
  }
  return {};
}

std::string ClaimStore::GrantPath(const std::string& uid) const {
  return fmt::format("{}/{}.json", folder_, uid);
}

std::string ClaimStore::CdiPath(const std::string& uid) const {
  return fmt::format("{}/gpuslice.io-claim-{}.json", cdi_folder_, uid);
}

}  // namespace gpuslice::agent
