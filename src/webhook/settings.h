#pragma once

#include "base/flags.h"
#include "kube/api.h"
#include "webhook/mutation/mutation.h"

namespace gpuslice::webhook {

struct Settings {
  std::string address = "::";
  int port = 8443;
  std::string certificate_file;
  std::string key_file;
  std::string secret;    // NAMESPACE/NAME.
  kube::Ref secret_ref;  // Complete reads it from that.
  int lifetime_seconds = 365 * 24 * 3600;
  std::string spellings = "aliyun";
  std::string routed_from = kDefaultScheduler;
  bool reads_claims = false;
  Rules rules;  // Complete fills in its spellings and the schedulers that it routes from.
};

void AddFlags(Flags& flags, Settings& settings);

// Call it once the flags are parsed.
Result<> Complete(Settings& settings);

inline bool IsOn(const Settings& settings) {
  return !settings.certificate_file.empty() || !settings.secret.empty();
}

}  // namespace gpuslice::webhook
