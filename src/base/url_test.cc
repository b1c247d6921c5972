#include "base/url.h"

#include <gtest/gtest.h>

namespace gpuslice {
namespace {

TEST(Url, EncodingKeepsANameInsideItsSegment) {
  EXPECT_EQ(UrlEncode("../a b?c=ö"), "..%2Fa%20b%3Fc%3D%C3%B6");
}

TEST(Url, AQueryGivesTheValueOfOneWholeName) {
  EXPECT_EQ(QueryValue("nodes=x%&node=a+b%2Fc|d", "node"), "a b/c|d");
  EXPECT_EQ(QueryValue("node=100%", "node"), "100%");
  EXPECT_EQ(QueryValue("node", "node"), "");
}

TEST(Url, TheHostComesWithoutBracketsOrPort) {
  EXPECT_EQ(HostOfUrl("https://[fd00::1]:8443/gpu-pods"), "fd00::1");
  EXPECT_EQ(HostOfUrl("https://hooks.test/a:b"), "hooks.test");
}

TEST(Url, OnlyALoopbackHostIsCalledOne) {
  for (const char* host : {"127.0.0.1:80", "127.1.2.3", "[::1]:80", "LocalHost:1"})
    EXPECT_TRUE(ParseAuthority(host).value_or({}).is_loopback) << host;
  for (const char* host :
       {"127.0.0.1.a.test", "localhost@a.test", "a@localhost", "[::1].a.test", "10.0.0.1", ""})
    EXPECT_FALSE(ParseAuthority(host).value_or({}).is_loopback) << host;
}

TEST(IsInNoProxy, KnowsDomainsAddressesAndRanges) {
  const char* list = "Corp.example, .svc,192.168.1.7,10.96.0.0/12,fd00::/8,/";
  for (const char* host :
       {"corp.example", "api.CORP.example", "k.svc", "192.168.1.7", "10.111.0.1", "fd12::1"})
    EXPECT_TRUE(IsInNoProxy(host, list)) << host;
  for (const char* host : {"othercorp.example", "192.168.1.70", "10.112.0.1", "fe80::1"})
    EXPECT_FALSE(IsInNoProxy(host, list)) << host;
  EXPECT_TRUE(IsInNoProxy("10.0.0.1", "*"));
}

}  // namespace
}  // namespace gpuslice
