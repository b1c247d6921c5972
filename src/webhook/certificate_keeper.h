#pragma once

#include "base/json.h"
#include "kube/client.h"
#include "webhook/certificate.h"

namespace gpuslice::webhook {

// Keeps a self-signed certificate in a Secret, which all replicas share, and in the caBundle of the
// MutatingWebhookConfiguration of the same name. It is renewed when a third of its life is left.
//
// No call fails over a renewal: the bundle then has the old certificate and the new, and the new one is
// served only once the bundle has been seen to have it.
class CertificateKeeper {
 public:
  CertificateKeeper(kube::Client& client, std::string ns, std::string name, std::chrono::seconds lifetime)
      : client_(client), ns_(std::move(ns)), name_(std::move(name)), lifetime_(lifetime) {}

  // Takes one step, and returns the pair to serve, or none if that step has only just changed something.
  // Call it regularly. It blocks on the API server.
  Result<std::optional<KeyPair>> Tick();

 private:
  Result<Json> Read(const std::string& path);
  // Fails quietly if another replica has changed `object` first.
  Result<std::optional<KeyPair>> Change(const std::string& path, const Json& object, JsonObject patch);

  kube::Client& client_;
  const std::string ns_;
  const std::string name_;
  const std::chrono::seconds lifetime_;
};

}  // namespace gpuslice::webhook
