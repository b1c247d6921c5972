#include "base/json.h"

#include <gtest/gtest.h>

namespace gpuslice {
namespace {

TEST(Json, ListsAreEmptiedOnlyUnderTheKey) {
  const auto without = [](std::string_view text) {
    return ToText(ParseJsonWithoutLists(text, "key").value());
  };
  EXPECT_EQ(without(R"({"a":[1],"key":{"x[":["]}","\"]","\\"],"y":null,"z":[[2],{"key":[]}]},"b":[3]})"),
            R"({"a":[1],"key":{"x[":[],"y":null,"z":[]},"b":[3]})");
  EXPECT_EQ(without(R"({"k\u0065y" : { "x" : [ 1, true ] }, "b": ["\u00e9\n", -1, false]})"),
            R"({"key":{"x":[]},"b":["é\n",-1,false]})");
  EXPECT_EQ(without(R"({"key":null,"b":[3]})"), R"({"key":null,"b":[3]})");
  EXPECT_FALSE(ParseJsonWithoutLists(R"({"key":{"x":[1,]}})", "key"));
  EXPECT_FALSE(ParseJsonWithoutLists("{} {}", "key"));
}

TEST(ToPrintableText, WritesPlainFractionsAndEscapesWhatIsInvisible) {
  const Json value = ParseJson(R"({"a\u202e":[96.5,"\udb40\udc41é"]})").value();
  EXPECT_EQ(ToPrintableText(value), R"({"a\u202e":[96.5,"\udb40\udc41é"]})");
}

TEST(Json, AppendedTextStaysText) {
  std::string json;
  AppendQuoted(json, "plain");
  AppendQuoted(json, "a\"\\\n");
  EXPECT_EQ(json, R"("plain""a\"\\\n")");
}

TEST(ToIndentedText, KeepsStringsWholeAndEscapesControls) {
  const Json value = ParseJson(R"({"a":[],"b":["{,:\"\\\u009b",{}]})").value();
  EXPECT_EQ(ToIndentedText(value), R"({
    "a": [],
    "b": [
        "{,:\"\\\u009b",
        {}
    ]
}
)");
}

}  // namespace
}  // namespace gpuslice
