#include "cli/drain.h"

#include <fmt/format.h>

#include <ranges>

#include "api/fields/node_rules.h"
#include "api/pod.h"
#include "base/threads.h"
#include "cli/note.h"
#include "cluster/ledger_sources.h"

namespace gpuslice::cli {
namespace {

class Drain {
 public:
  Drain(kube::Client& client, NamedCards cordoned) : client_(client), cordoned_(std::move(cordoned)) {}

  // Evicts what it can, and returns the pods that are still on the cards.
  Result<std::vector<Pod>> Step() {
    Ledger ledger;
    ledger.PutNode(cordoned_.node);
    cluster::LedgerSource source = cluster::PodSource(cluster::Unguarded(ledger));
    source.collection = kube::PodsOnNode(cordoned_.node.name);
    const auto loaded = cluster::Load(client_, source, kPageTimeout).and_then([&] {
      return cluster::LoadClaimsIfNamed(client_, ledger, kPageTimeout);
    });
    if (!loaded) return std::unexpected(kube::ErrorOf(loaded.error()));
    std::vector<Pod> pods;
    for (const Pod* pod : ledger.PodsOn(cordoned_.node.name)) {
      if (IsOnTheCards(*pod)) pods.push_back(*pod);
    }
    std::ranges::sort(pods, {}, FullName);
    for (const Pod& pod : pods) {
      if (const Result<> evicted = pod.is_ending ? Result<>() : Evict(pod); !evicted)
        return std::unexpected(evicted.error());
    }
    return pods;
  }

 private:
  // A pod whose card is not known counts as being on every card.
  [[nodiscard]] bool IsOnTheCards(const Pod& pod) const {
    if (!HoldsBooking(pod)) return false;
    const Loads charge = ChargeOf(OurPartOf(pod, cordoned_.node), cordoned_.node);
    return std::ranges::any_of(cordoned_.cards, [&](std::size_t card) { return charge[card] != Load{}; });
  }

  // It fails only if the user's login is refused. Any other refusal is noted once, and the next step tries
  // again.
  Result<> Evict(const Pod& pod) {
    const kube::Reply reply = client_.Do(kube::EvictPod(kube::RefTo(pod), false));
    if (reply) {
      std::cout << Printable(fmt::format(
                       "pod {} evicted{}", FullName(pod),
                       pod.owner == Controller::kNone ? "; it has no controller to create it again" : ""))
                << '\n'
                << std::flush;
      return {};
    }
    const int status = reply.error().status;
    if (status == 401) return std::unexpected(kube::ErrorOf(reply.error()));
    if (status != 404 && status != 409 && told_.insert(pod.uid).second) {
      Note(fmt::format("cannot evict {} yet, and trying again: {}", FullName(pod),
                       kube::Describe(reply.error())));
    }
    return {};
  }

  kube::Client& client_;
  const NamedCards cordoned_;
  std::set<std::string> told_;
};

Result<> DrainCards(kube::Client& client, const NamedCards& cordoned, Duration timeout) {
  constexpr Duration kPause = std::chrono::seconds(1);
  Drain drain(client, cordoned);
  // The first look may miss a pod that was being bound as the cordon was written.
  for (const Time started = Clock::now();; Sleep({}, kPause)) {
    const Duration waited = std::chrono::floor<Duration>(Clock::now() - started);
    const Result<std::vector<Pod>> left = drain.Step();
    if (!left) return std::unexpected(left.error());
    if (left->empty() && waited >= kPause) return {};
    if (left->empty() || waited < timeout) continue;
    const auto name = [](const Pod& pod) { return FullName(pod) + (pod.is_ending ? " (ending)" : ""); };
    return InvalidError(
        fmt::format("the time is up, and the card stays cordoned with {} on it",
                    FirstFew({std::from_range, std::views::transform(*left, name)}, 5)),
        "see to what is noted above, such as a disruption budget, or run this again with a longer --timeout");
  }
}

}  // namespace

void AddDrainFlags(Flags& flags, DrainOptions& options) {
  AddCordonFlags(flags, options.cordon);
  flags.Length("--timeout", options.timeout,
               "How long to wait for the pods to go, such as 30s or 10m. 0 waits for ever.");
}

int RunDrain(const ClusterChoice& cluster, const DrainOptions& options) {
  const Duration timeout = options.timeout == Duration() ? Duration::max() : options.timeout;
  return WithCordon(cluster, options.cordon, "drain", [&](kube::Client& client, const NamedCards& cordoned) {
    return DrainCards(client, cordoned, timeout).transform([&] { PrintCards(cordoned, "drained"); });
  });
}

}  // namespace gpuslice::cli
