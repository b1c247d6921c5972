#pragma once

#include "api/dra/references.h"
#include "base/log.h"
#include "http/server.h"
#include "kube/watcher.h"
#include "model/quota.h"
#include "webhook/certificate_keeper.h"
#include "webhook/mutation/card_kinds.h"
#include "webhook/settings.h"

namespace gpuslice::webhook {

// The admission webhook, with all that it needs kept up to date.
class Webhook {
 public:
  Webhook(Settings settings, const std::shared_ptr<kube::Login>& login);
  Webhook(const Webhook&) = delete;
  Webhook& operator=(const Webhook&) = delete;
  ~Webhook();

  // Stop the server before this is destroyed.
  Result<std::unique_ptr<http::Server>> Listen();

  [[nodiscard]] std::string WhyNotReady() const;

 private:
  using Claims = std::map<std::string, Claim>;

  void Handle(const http::Request& request, const http::Respond& respond);
  void ReadClaims(const std::string& ns, std::vector<dra::Reference> references, Claims claims,
                  std::function<void(Claims)> then);
  [[nodiscard]] http::Response Answer(const std::string& route, const Result<Json>& review,
                                      const std::optional<Claims>& claims) const;
  [[nodiscard]] std::set<std::string> StatusOnlyAnywhere() const;
  [[nodiscard]] NamespaceRules RulesOf(const std::string& ns) const;
  [[nodiscard]] std::string WhyNotLoaded() const;
  kube::Subscriber NodeSubscriber();
  kube::Subscriber QuotaSubscriber();
  kube::Subscriber NamespaceSubscriber();
  Result<std::optional<KeyPair>> FindCertificate();
  void RefreshCertificate();

  const Settings settings_;
  mutable std::mutex mutex_;
  std::map<std::string, std::set<std::string>> nodes_by_status_only_resource_;
  CardKinds card_kinds_;
  Quotas quotas_by_namespace_;
  TextMap default_memory_by_namespace_;
  std::string why_no_certificate_ = "the webhook has no certificate yet";
  http::TlsIdentity identity_;
  KeyPair served_;
  KeyPair candidate_;
  Time next_refresh_;
  log::RecurringProblem trouble_{"the webhook's certificate is up to date again"};
  kube::Client client_;
  std::optional<CertificateKeeper> keeper_;
  kube::Watcher nodes_;
  kube::Watcher quotas_;
  kube::Watcher namespaces_;
  Thread refresher_;
};

}  // namespace gpuslice::webhook
