#include "agent/devices/nvml_tasks.h"

#include "agent/devices/card_faults.h"
#include "agent/devices/nvml_links.h"
#include "agent/devices/nvml_process.h"
#include "base/threads.h"

namespace gpuslice::agent {
namespace {

Result<Json> RunTask(const DiscoveryOptions& options, const std::vector<Card>& cards, JsonObject task) {
  constexpr std::chrono::seconds kPatience(20);
  NvmlOrder order{.options = options, .task = std::move(task)};
  for (const Card& card : cards) order.cards.push_back({.index = card.index, .uuid = card.id});
  NvmlProcess process(std::move(order));
  for (const Time deadline = Clock::now() + kPatience; Clock::now() < deadline;
       Sleep({}, std::chrono::milliseconds(2))) {
    Json answer = process.Read().answer;
    if (At(answer, "cause").is_string()) {
      return std::unexpected(
          Error{.code = static_cast<Error::Code>(IntegerOf(At(answer, "code")).value_or(0)),
                .cause = TextAt(answer, "cause"),
                .remedy = TextAt(answer, "remedy")});
    }
    if (!answer.is_null()) return answer;
    if (const std::optional<Error>& error = process.error())
      return UnavailableError(error->cause, error->remedy);
  }
  return UnavailableError(kNvmlHangs, "check that nvidia-smi works on the node");
}

Result<Instances> RunMigTask(const DiscoveryOptions& options, const Card& card, JsonObject task) {
  return RunTask(options, {card}, std::move(task)).transform([](const Json& answer) {
    Instances instances;
    for (const Json& it : ItemsOf(answer)) {
      instances.push_back({.profile = TextAt(it, "profile"),
                           .start = static_cast<int>(IntegerOf(At(it, "start")).value_or(0)),
                           .slices = static_cast<SliceMask>(IntegerOf(At(it, "slices")).value_or(0))});
      if (At(it, "device").is_object()) instances.back().device = ReadMigDevice(At(it, "device"));
    }
    return instances;
  });
}

Json LinksAnswer(const Library& nvml, std::span<const nvmlDevice_t> devices) {
  JsonArray rows;
  for (const std::vector<Link>& links : QueryLinks(nvml, devices)) {
    JsonArray row;
    for (const Link link : links) row.emplace_back(ToString(link));
    rows.emplace_back(std::move(row));
  }
  return rows;
}

Result<Json> InstancesAnswer(const Library& nvml, nvmlDevice_t card) {
  const Result<Instances> instances = QueryInstances(nvml, card);
  if (!instances) return UnavailableError(instances.error().cause, instances.error().remedy);
  JsonArray answer;
  for (const auto& [profile, start, slices, device] : *instances) {
    answer.push_back({{"profile", profile},
                      {"start", start},
                      {"slices", slices},
                      {"device", device ? WriteMigDevice(*device) : Json()}});
  }
  return answer;
}

}  // namespace

Result<LinksByUuid> AskForLinks(const DiscoveryOptions& options, const std::vector<Card>& cards) {
  return RunTask(options, cards, {{"links", true}}).transform([&](const Json& rows) {
    LinksByUuid links;
    for (std::size_t a = 0; a < ItemsOf(rows).size(); ++a) {
      const std::span<const Json> row = ItemsOf(ItemsOf(rows)[a]);
      for (std::size_t b = 0; b < row.size(); ++b) {
        if (const Link link = ParseLink(TextOf(row[b])); link != Link())
          links[{cards.at(b).id, cards.at(a).id}] = link;
      }
    }
    return links;
  });
}

Result<Instances> AskForInstances(const DiscoveryOptions& options, const Card& card) {
  return RunMigTask(options, card, {});
}

Result<Instances> AskToCreate(const DiscoveryOptions& options, const Card& card,
                              const MigInstance& instance) {
  return RunMigTask(options, card, {{"create", InstanceId(instance)}});
}

Result<Instances> AskToDestroy(const DiscoveryOptions& options, const Card& card,
                               const MigInstance& instance) {
  return RunMigTask(options, card, {{"destroy", InstanceId(instance)}});
}

Result<Json> DoNvmlTask(const Library& nvml, std::span<const nvmlDevice_t> devices, const Json& task) {
  if (At(task, "links") == true) return LinksAnswer(nvml, devices);
  nvmlDevice_t card = devices.front();
  if (card == nullptr) return FailedError("the card does not answer", "check it with nvidia-smi");
  Result<> done;
  if (const auto instance = ParseInstanceId(TextAt(task, "create")))
    done = CreateInstance(nvml, card, *instance);
  if (const auto instance = ParseInstanceId(TextAt(task, "destroy")))
    done = DestroyInstance(nvml, card, *instance);
  return done.and_then([&] { return InstancesAnswer(nvml, card); });
}

}  // namespace gpuslice::agent
