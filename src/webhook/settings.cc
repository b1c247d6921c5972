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
}

Result<> Complete(Settings& settings) {
  if (settings.certificate_file.empty() != settings.key_file.empty())
    return InvalidError("--webhook-cert and --webhook-key go together", "give both");
  if (!settings.secret.empty() && !settings.key_file.empty()) {
    return InvalidError("--webhook-secret and --webhook-cert each choose the certificate", "give one");
  }
  if (!settings.secret.empty() && Split(settings.secret, '/').size() != 2) {
    return InvalidError("--webhook-secret takes NAMESPACE/NAME, not \"" + settings.secret + "\"");
  }
  settings.rules.routed_from = SplitList(settings.routed_from);
  return ParseSpellings(settings.spellings).transform([&](Spellings spellings) {
    settings.rules.spellings = std::move(spellings);
  });
}

}  // namespace gpuslice::webhook
