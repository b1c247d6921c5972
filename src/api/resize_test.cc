#include "api/resize.h"

#include <gmock/gmock.h>

namespace gpuslice {
namespace {

Request WithContainers(const std::vector<std::string>& names) {
  Request request{.containers = {{.name = "setup", .role = Role::kInit}}};
  for (const std::string& name : names) request.containers.push_back({.name = name});
  return request;
}

TEST(ResizeWish, IsReadAsPeopleTypeIt) {
  const ResizeWish wish = {{"main", {.memory = GiB(12), .compute = 50}}};
  for (const char* text :
       {"memory=12Gi,compute=50", "compute=50; memory=12Gi;", " Memory = 12Gi\nCOMPUTE=50%\n",
        "memory: 12Gi, compute: 50", "main.memory=12288Mi main.compute=50", "memory=12 GiB, compute=50 %",
        "memory=12Gi,compute=50,memory=12Gi"}) {
    EXPECT_EQ(ReadResizeWish(text, WithContainers({"main"})), wish) << text;
  }
  EXPECT_EQ(ReadResizeWish(" ", WithContainers({"main"})), ResizeWish());
}

TEST(ResizeWish, WhatIsUnclearIsRefusedWithItsCause) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"12Gi", R"("12Gi" is not understood; write memory=12Gi)"},
           {"a.memory=12", R"("12" is not a size of at least 1Mi; write one with its unit)"},
           {"a.memory=1,5Gi", R"("1 5Gi" is not a size)"},
           {"a.memory=-1Gi", "is not a size"},
           {"a.memory=", "is not a size"},
           {"a.compute=101", "is not a percentage"},
           {"a.compute=0.5", "is not a percentage"},
           {"a.memory=1Gi,a.memory=2Gi", "is given twice"},
           {"memory=1Gi", "several containers of the pod have a GPU; name one of a"},
           {"setup.memory=1Gi", R"(no running container "setup")"},
           {"a.memory=1Gi" + std::string(9000, ' '), "is longer than 8192 bytes"}}) {
    EXPECT_THAT(ErrorText(ReadResizeWish(text, WithContainers({"a", "b"}))), testing::HasSubstr(cause));
  }
}

TEST(ResizeWish, IsWrittenExactly) {
  const Request two = WithContainers({"a", "b"});
  const ResizeWish wish = {{"a", {.memory = MiB(1536), .compute = 0}},
                           {"b", {.memory = Bytes(1'234'567'891)}}};
  EXPECT_EQ(WriteResizeWish(wish, two), "a.memory=1536Mi,a.compute=0,b.memory=1234567.891k");
  EXPECT_EQ(ReadResizeWish(WriteResizeWish(wish, two), two), wish);
  EXPECT_EQ(WriteResizeWish({{"main", {.memory = GiB(12)}}}, WithContainers({"main"})), "memory=12Gi");
}

}  // namespace
}  // namespace gpuslice
