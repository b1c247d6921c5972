#include "api/resource_names.h"

#include <gmock/gmock.h>

#include "api/compat/gpushare.h"
#include "api/compat/hami.h"
#include "api/compat/volcano_vgpu.h"
#include "api/resources.h"
#include "base/files.h"
#include "base/yaml.h"

namespace gpuslice {
namespace {

std::string ChartFile(const std::string& path) { return ReadFile(CHART_FOLDER "/" + path, 1).value_or(""); }

TEST(ResourceNames, AreThoseThatKubeSchedulerSendsToTheExtender) {
  const Json config = ParseYaml(ChartFile("files/kube-scheduler-extender.yaml")).value_or(nullptr);
  std::map<std::string, bool> managed;
  for (const Json& extender : ItemsOf(At(config, "extenders"))) {
    for (const Json& entry : ItemsOf(At(extender, "managedResources"))) {
      const Json& is_ignored = At(entry, "ignoredByScheduler");
      managed[TextAt(entry, "name")] = is_ignored == true || is_ignored == "true";
    }
  }
  std::map<std::string, bool> expected;
  for (const GpuResource& resource : GpuResources())
    expected[std::string(resource.name)] = IsAmount(resource.name);
  expected.erase(gpushare::kCount);  // It asks for nothing by itself.
  expected.erase(hami::kCards);      // The chart adds it only where agents serve HAMi's names.
  EXPECT_EQ(managed, expected);
}

TEST(ResourceNames, ThatAskForACardAreThoseThatTheApiServerSendsToTheWebhook) {
  const std::string conditions = ChartFile("templates/_webhook-conditions.tpl");
  for (const GpuResource& resource : GpuResources()) {
    // Ours are matched by their domain. Volcano's cores ask for nothing by themselves.
    const bool is_listed =
        resource.kind != GpuResource::Kind::kOther && resource.name != volcano_vgpu::kCores &&
        (resource.spelling != Spelling::kGpuslice || resource.kind == GpuResource::Kind::kCount);
    EXPECT_EQ(conditions.contains('"' + std::string(resource.name) + '"'), is_listed) << resource.name;
  }
}

}  // namespace
}  // namespace gpuslice
