#include "webhook/settings.h"

#include "api/resources.h"
#include "base/text.h"

namespace gpuslice::webhook {

void AddFlags(Flags& flags, Settings& settings) {
  flags.Text("--webhook-cert", settings.certificate_file,
             "PEM file of the webhook's certificate, which is read again when it changes. With neither this "
             "nor --webhook-secret, there is no webhook.");
  flags.Text("--webhook-key", settings.key_file, "PEM file of its key.");
  flags.Text("--webhook-secret", settings.secret,
             "NAMESPACE/NAME of a Secret in which to keep a certificate of its own. It sets the caBundle of "
             "the MutatingWebhookConfiguration NAME.");
  flags.Number("--webhook-cert-lifetime", settings.lifetime_seconds, 30, 10 * 365 * 24 * 3600,
               "Seconds that such a certificate is valid for.");
  flags.Text("--webhook-address", settings.address, "IP address of the webhook.");
  flags.Number("--webhook-port", settings.port, 1, 65535, "Its port.");
  flags.Text("--spellings", settings.spellings,
             "Whose pods the webhook prepares besides ours. The extender reads every spelling.");
  flags.Text("--route-to", settings.rules.scheduler,
             "The scheduler that the webhook gives GPU pods. Default: the one they name.");
  flags.Text("--route-others-to", settings.rules.others_scheduler,
             "The scheduler that /other-pods gives pods that ask for no GPU.");
  flags.Text("--route-from", settings.routed_from, "The schedulers whose pods it routes.");
  flags.Text("--runtime-class", settings.rules.runtime_class,
             "The RuntimeClass that it gives GPU pods that name none.");
  flags.Switch("--dra", settings.reads_claims,
               "The webhook also prepares the pods whose ResourceClaims are for gpuslice's cards.");
  flags.Switch("--convert-pods", settings.rules.converts_pods,
               "With --dra, it gives containers ResourceClaims in place of their GPU resources.");
  flags.Switch("--mig-resource-names", settings.rules.serves_mig_names,
               "It gives MIG instances to the containers that ask for nvidia.com/mig-1g.10gb and the like.");
  flags.Number("--hami-default-memory", settings.rules.hami_defaults.mebibytes, 0, (1 << 20) - 1,
               "The nvidia.com/gpumem that it gives a container in HAMi's spelling that gives no memory. 0: "
               "a whole card.");
  flags.Number(
      "--hami-default-cores", settings.rules.hami_defaults.cores, 0, 100,
      "The nvidia.com/gpucores that it gives such a container with a part of a card and no compute.");
}

Result<> Complete(Settings& settings) {
  if (settings.certificate_file.empty() != settings.key_file.empty())
    return InvalidError("--webhook-cert and --webhook-key go together", "give both");
  if (!settings.secret.empty() && !settings.key_file.empty()) {
    return InvalidError("--webhook-secret and --webhook-cert each choose the certificate", "give one");
  }
  const Result<kube::Ref> secret = kube::RefInFlag("--webhook-secret", settings.secret);
  if (!secret) return std::unexpected(secret.error());
  settings.secret_ref = *secret;
  if (settings.rules.converts_pods && !settings.reads_claims)
    return InvalidError("--convert-pods needs --dra", "give both");
  settings.rules.routed_from = SplitList(settings.routed_from);
  return ParseSpellings(settings.spellings).and_then([&](Spellings spellings) -> Result<> {
    const HamiDefaults& defaults = settings.rules.hami_defaults;
    if ((defaults.mebibytes > 0 || defaults.cores > 0) && !spellings.contains(Spelling::kHami)) {
      return InvalidError("--hami-default-memory and --hami-default-cores apply only to HAMi's spelling",
                          "add hami to --spellings");
    }
    settings.rules.spellings = std::move(spellings);
    return {};
  });
}

}  // namespace gpuslice::webhook
