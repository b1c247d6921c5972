#include "api/quota.h"

#include <gmock/gmock.h>

namespace gpuslice {
namespace {

Json QuotaWith(const std::string& key, const std::string& amount, bool is_scoped = false) {
  return JsonObject{{"spec", JsonObject{{"hard", JsonObject{{key, amount}}},
                                        {"scopes", is_scoped ? JsonArray{"Terminating"} : JsonArray()}}}};
}

TEST(QuotaKeys, EachIsEnforcedOrNamedOrTheApiServersOwn) {
  // The key, its amount, whether the quota has scopes, whether we enforce the key, and what doctor says.
  const std::vector<std::tuple<std::string, std::string, bool, bool, std::string>> cases = {
      {"requests.gpuslice.io/memory", "10Gi", false, true, ""},
      {"limits.nvidia.com/gpumem", "2k", false, true, ""},
      {"limits.nvidia.com/gpumem", "20Gi", false, true, "takes a plain count"},
      {"limits.nvidia.com/gpu", "2", false, true, "no node serves the hami spelling"},
      {"requests.nvidia.com/gpu", "2", false, true, ""},
      {"limits.gpuslice.io/mem", "10Gi", false, false, "does nothing"},
      {"requests.gpuslice.io/Memory", "10Gi", false, false, "does nothing"},
      {"limit.gpuslice.io/memory", "10Gi", false, false, "does nothing"},
      {"limits.nvidia.com/gpumem-percentage", "50", false, false, "does nothing"},
      {"limits.nvidia.com/mig-1g.10gb", "1", false, false, "does nothing"},
      {"requests.nvidia.com/mig-1g.10gb", "1", false, false, ""},
      {"gpu.nvidia.com.deviceclass.resource.k8s.io/devices", "1", false, false, ""},
      {"limits.memory", "10Gi", false, false, ""},
      {"limits.gpuslice.io/memory", "10Gi", true, true, "covers all the pods"},
      {"requests.gpuslice.io/memory", "10Gi", true, false, "counts only the pods"},
  };
  for (const auto& [key, amount, is_scoped, is_enforced, problem] : cases) {
    SCOPED_TRACE(key);
    const Json quota = QuotaWith(key, amount, is_scoped);
    EXPECT_EQ(ReadQuota(quota).has_value(), is_enforced);
    const std::vector<QuotaKeyFault> faults = FaultsOfQuota(quota, false);
    ASSERT_EQ(faults.size(), problem.empty() ? 0 : 1);
    for (const QuotaKeyFault& fault : faults) EXPECT_THAT(fault.problem, testing::HasSubstr(problem));
  }
}

TEST(BorrowLimit, IsReadAsPeopleTypeItOrNamed) {
  // The annotation, the MiB and the cards that it lends, and what doctor says.
  const std::vector<std::tuple<std::string, int, int, std::string>> cases = {
      {"8Gi", 8192, 0, ""},
      {" 8 GiB ", 8192, 0, ""},
      {"0", 0, 0, ""},
      {"Memory: 512Mi; gpus: 2", 512, 2, ""},
      {"limits.gpuslice.io/gpus=3,", 0, 3, ""},
      {"8", 0, 0, "is no amount"},
      {"-8Gi", 0, 0, "is no amount"},
      {"8Gi,compute=50", 0, 0, "is no amount"},
      {"8Gi,memory=4Gi", 0, 0, "two amounts"},
  };
  for (const auto& [typed, mebibytes, cards, problem] : cases) {
    SCOPED_TRACE(typed);
    Json quota = QuotaWith("limits.gpuslice.io/memory", "10Gi");
    quota.set_at_pointer("/spec/hard/limits.gpuslice.io~1gpus", "4");
    quota.set_at_pointer("/metadata/annotations/gpuslice.io~1borrow-limit", Json(typed));
    const Quota read = ReadQuota(quota).value_or(Quota());
    EXPECT_THAT(read.limits,
                testing::ElementsAre(testing::Field(&QuotaLimit::borrow_limit, MiB(mebibytes).count()),
                                     testing::Field(&QuotaLimit::borrow_limit, cards)));
    const std::vector<QuotaKeyFault> faults = FaultsOfQuota(quota, false);
    ASSERT_EQ(faults.size(), problem.empty() ? 0 : 1);
    for (const QuotaKeyFault& fault : faults) EXPECT_THAT(fault.problem, testing::HasSubstr(problem));
  }
}

}  // namespace
}  // namespace gpuslice
