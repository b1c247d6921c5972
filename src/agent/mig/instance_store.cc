#include "agent/mig/instance_store.h"

#include <fmt/format.h>

#include "agent/mig/instance_file.h"
#include "base/json.h"
#include "base/log.h"

namespace gpuslice::agent {

InstanceStore::InstanceStore(const std::string& state_folder, const std::string& node)
    : path_(fmt::format("{}/mig/{}.json", state_folder, node)) {
  const std::optional<std::string> text = ReadInstanceFile(path_);
  if (!text) return;
  const Json file = ParseJson(*text).value_or(nullptr);
  if (IntegerOf(At(file, "version")) != 1) {
    log::Warn("cannot read " + path_ +
              ", so the MIG instances that it lists are left on their cards; destroy them with nvidia-smi "
              "mig once their pods have ended");
    return;
  }
  for (const auto& member : MembersOf(At(file, "instances"))) {
    if (const std::optional<MigInstance> instance = ParseInstanceId(member.key())) {
      entries_[*instance] = {.pod_uid = TextAt(member.value(), "pod"),
                             .boot_id = TextAt(member.value(), "bootID"),
                             .uuid = TextAt(member.value(), "uuid"),
                             .given_uuid = TextAt(member.value(), "givenUUID")};
    }
  }
}

std::set<std::string> InstanceStore::Cards() const {
  std::set<std::string> cards;
  for (const auto& [instance, entry] : entries_) cards.insert(instance.card);
  return cards;
}

Result<> InstanceStore::Put(const MigInstance& instance, const Entry& entry) {
  std::map<MigInstance, Entry> entries = entries_;
  entries[instance] = entry;
  return Store(std::move(entries));
}

Result<> InstanceStore::Remove(const MigInstance& instance) {
  std::map<MigInstance, Entry> entries = entries_;
  entries.erase(instance);
  return Store(std::move(entries));
}

Result<> InstanceStore::Store(std::map<MigInstance, Entry> entries) {
  JsonObject instances;
  for (const auto& [instance, entry] : entries) {
    instances[InstanceId(instance)] = {{"pod", entry.pod_uid},
                                       {"bootID", entry.boot_id},
                                       {"uuid", entry.uuid},
                                       {"givenUUID", entry.given_uuid}};
  }
  return WriteInstanceFile(path_, ToText(JsonObject{{"version", 1}, {"instances", std::move(instances)}}))
      .transform([&] { entries_ = std::move(entries); });
}

}  // namespace gpuslice::agent
