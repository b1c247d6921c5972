#include "base/yaml.h"

#include <gmock/gmock.h>

#include "base/encoding.h"

namespace gpuslice {
namespace {

// Each document as JSON or as its mistake, and then the lines of its repeated keys.
std::vector<std::string> DocumentsIn(std::string_view text, const YamlOptions& options = {}) {
  std::vector<std::string> read;
  EXPECT_TRUE(ForEachYamlDocument(text, options, [&](const YamlDocument& document) {
    read.push_back(document.value ? ToPrintableText(*document.value) : document.value.error().cause);
    for (const auto& repeated : document.repeated_keys) read.back() += " " + std::to_string(repeated.line);
    return Result<>();
  }));
  return read;
}

TEST(Yaml, ScalarsHaveTheTypesThatKubectlGivesThem) {
  const char* text = "on: [2, '2', !!str 2, 0644, 0x10, 1_000, 0.5, 1e3, yes, Off, 6Gi, 1.2.3, 500m, ~]";
  EXPECT_THAT(DocumentsIn(text, {.has_types = true}),
              testing::ElementsAre(
                  R"({"on":[2,"2","2",420,16,1000,0.5,1000,true,false,"6Gi","1.2.3","500m",null]})"));
  EXPECT_THAT(DocumentsIn("[2, yes]"), testing::ElementsAre(R"(["2","yes"])"));
}

TEST(Yaml, AMistakeSpoilsOnlyItsOwnDocument) {
  EXPECT_THAT(DocumentsIn("%YAML 1.1\n---\na: b\n--- # broken\nc: }\n---\n--- {d: e}\n---\n,\n"),
              testing::ElementsAre(R"({"a":"b"})", testing::StartsWith("line 5: "), R"({"d":"e"})",
                                   testing::StartsWith("line 9: ")));
}

TEST(Yaml, ARepeatedKeyIsReportedUnlessItOverridesAMergedOne) {
  EXPECT_THAT(DocumentsIn("a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}\n---\nc: 1\nc: 2\n"),
              testing::ElementsAre(R"({"a":{"x":"1","z":"1"},"b":{"x":"2","z":"1"}})", R"({"c":"2"} 5)"));
}

TEST(Yaml, InvisibleCharactersAreWrittenAsEscapes) {
  const Json value = ParseJson(R"({"k\u202e":"a\u2066b","plain":"é"})").value();
  EXPECT_EQ(ToYaml(value), "\"k\\u202e\": \"a\\u2066b\"\nplain: \"é\"\n");
  EXPECT_EQ(ParseYaml(ToYaml(value)), value);
}

TEST(Encoding, TextIsTheSameHoweverItWasSaved) {
  using std::string_literals::operator""s;
  for (const std::string& saved : {"é€"s, "\xEF\xBB\xBFé€"s, "\xE9\x80"s, "\xFF\xFE\xE9\0\xAC\x20"s,
                                   "\xFE\xFF\0\xE9\x20\xAC"s, "\xFF\xFE\0\0\xE9\0\0\0\xAC\x20\0\0"s}) {
    EXPECT_EQ(ToUtf8(saved), "é€");
  }
  EXPECT_FALSE(ToUtf8("a\0b\0"s));
}

}  // namespace
}  // namespace gpuslice
