#include "base/json.h"

#include <gtest/gtest.h>

namespace gpuslice {
namespace {

TEST(Json, ListsAreEmptiedOnlyUnderTheKey) {
  EXPECT_EQ(WithListsEmptied(R"({"a":[1],"key":{"x[":["]}","\"]","\\"],"y":null,"z":[[2]]},"b":[3]})", "key"),
            R"({"a":[1],"key":{"x[":[],"y":null,"z":[]},"b":[3]})");
  EXPECT_EQ(WithListsEmptied(R"({"key":null,"b":[3]})", "key"), R"({"key":null,"b":[3]})");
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
