#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "api/pod.h"
#include "base/text.h"
#include "diagnose/doctor/canary.h"
#include "diagnose/doctor/checks.h"
#include "http/openssl.h"

namespace gpuslice::diagnose {
namespace {

// Of the certificate that lasts longest, since a bundle keeps the old one through a renewal. None if it has
// none.
std::optional<std::chrono::seconds> LifeLeftIn(const std::string& bundle) {
  std::string pem;
  std::optional<std::chrono::seconds> longest;
  if (!absl::Base64Unescape(bundle, &pem)) return longest;
  for (const http::Certificate& certificate : http::ReadCertificates(pem)) {
    int days = 0;
    int seconds = 0;
    if (ASN1_TIME_diff(&days, &seconds, nullptr, X509_get0_notAfter(certificate.get())) != 1) continue;
    const std::chrono::seconds left = std::chrono::days(days) + std::chrono::seconds(seconds);
    longest = std::max(longest.value_or(left), left);
  }
  return longest;
}

std::string RenewCommand(const Json& configuration) {
  const Json& service = At(configuration, "hook", "clientConfig", "service");
  if (service.is_null())
    return "give the webhook a valid certificate, and put its authority in the configuration's caBundle";
  const std::string arguments =
      fmt::format("{} -n {}", ShellWord(TextAt(service, "name")), ShellWord(TextAt(service, "namespace")));
  if (AnnotationOf(configuration, "cert-manager.io/inject-ca-from"))
    return "kubectl describe certificate " + arguments;
  return fmt::format(R"(kubectl patch secret {} -p '{{"data": null}}')", arguments);
}

std::string ConfigurationTitle(const Json& configuration) {
  return "mutatingwebhookconfiguration " + TextAt(configuration, "metadata", "name");
}

void CheckCertificate(const Json& configuration, Check& check) {
  const auto left = LifeLeftIn(TextAt(configuration, "hook", "clientConfig", "caBundle"));
  const std::int64_t days = std::chrono::floor<std::chrono::days>(left.value_or({})).count();
  if (left && days < 0) {
    check.Fail(ConfigurationTitle(configuration),
               "its certificate has expired, so GPU pods cannot be created", RenewCommand(configuration));
  } else if (left && days < 14) {
    check.Warn(
        ConfigurationTitle(configuration),
        fmt::format("its certificate expires within {}", Counted(static_cast<std::size_t>(days) + 1, "day")),
        RenewCommand(configuration));
  } else if (left) {
    check.summary += fmt::format(", and its certificate lasts {} more days", days);
  }
}

// Only the API server knows whether it can reach and trust the webhook, so it is given a pod to try and not
// to keep.
void TryWebhook(const DoctorContext& context, const Json& configuration, Check& check) {
  const kube::Reply reply =
      context.reader.client().Do(kube::CreatePod(context.home, CanaryPod(context), true));
  const std::string error = reply ? "" : kube::Describe(reply.error());
  if (error.contains("failed calling webhook \"gpu-pods.gpuslice.io\"")) {
    const bool is_distrusted = error.contains("x509") || error.contains("tls:");
    const std::string otherwise =
        context.Own("webhook").empty()
            ? "start the webhook, or kubectl delete mutatingwebhookconfiguration " +
                  ShellWord(TextAt(configuration, "metadata", "name"))
            : "once its pods are ready, let the control plane reach their port, through any firewall and "
              "NetworkPolicy, or " +
                  context.Own("webhook").front()->Upgrade("--set webhook.hostNetwork=true,webhook.port=9443");
    check.Fail(ConfigurationTitle(configuration), "GPU pods cannot be created: " + error,
               is_distrusted ? RenewCommand(configuration) : otherwise);
  } else if (error.contains("cannot create resource")) {
    context.reader.NoteMissingRight("create pods in namespace " + context.home, "the webhook is not tried");
  } else if (reply &&
             !At(ParseJson(*reply).value_or(nullptr), "metadata", "labels", kGpuPodLabel).is_null()) {
    check.summary = "it prepares a trial pod";
  }
}

}  // namespace

Check CheckWebhook(const DoctorContext& context) {
  const auto configurations = ReadWebhooks(context.reader, "the webhook is not checked");
  if (!configurations) return Skipped();
  Check check{.summary = configurations->empty()
                             ? "there is none, so GPU pods must give their own card count and scheduler"
                             : "it is configured"};
  for (const Workload* webhook : context.Own("webhook")) {
    if (configurations->empty()) {
      check.Fail(webhook->Title(),
                 "its MutatingWebhookConfiguration is gone, so GPU pods are not prepared or routed",
                 webhook->Upgrade());
    } else if (webhook->ReadyPods() == 0) {
      check.findings.push_back(WhyDown(context, *webhook));
    }
  }
  if (!configurations->empty()) TryWebhook(context, configurations->front(), check);
  for (const Json& configuration : *configurations) CheckCertificate(configuration, check);
  return check;
}

}  // namespace gpuslice::diagnose
