#include "base/text.h"

#include <gmock/gmock.h>

#include "base/json.h"

namespace gpuslice {
namespace {

TEST(Text, PrintableLeavesNothingThatATerminalObeys) {
  EXPECT_EQ(Printable("a\x1b[2J\r\nb\xC2\x9B"
                      "c\x7F"),
            "a [2J  b c ");
  EXPECT_EQ(Printable("größe °"), "größe °");
}

TEST(Text, ShortenKeepsCharactersWhole) {
  EXPECT_EQ(Shorten("größe", 3), "gr...");
  EXPECT_EQ(Shorten("abc", 3), "abc");
}

TEST(Text, UrlEncodeKeepsANameInsideItsSegment) {
  EXPECT_EQ(UrlEncode("../a b?c=ö"), "..%2Fa%20b%3Fc%3D%C3%B6");
}

TEST(Text, SplitWordsTakesEverySeparatorThatPeopleType) {
  EXPECT_THAT(SplitWords("0, 1;2 3\t4\r\n5,"), testing::ElementsAre("0", "1", "2", "3", "4", "5"));
}

TEST(Text, SplitDropsBlanksAndAByteOrderMark) {
  EXPECT_THAT(Split("\xEF\xBB\xBF"
                    "a: b ::c\r\n",
                    ':'),
              testing::ElementsAre("a", "b", "c"));
}

TEST(Json, WhatIsMissingOrOfAnotherTypeReadsAsEmpty) {
  const Json value = ParseJson(R"({"a": {"b": "c"}, "n": 1})").value();
  EXPECT_EQ(TextAt(value, "a", "b"), "c");
  EXPECT_EQ(TextAt(value, "n", "b", "c"), "");
  EXPECT_TRUE(ItemsOf(At(value, "a")).empty());
  EXPECT_EQ(IntegerOf(AtAnyCase(value, "N")), 1);
}

TEST(Json, NestingIsLimitedTo128) {
  EXPECT_TRUE(ParseJson(std::string(128, '[') + std::string(128, ']')));
  EXPECT_FALSE(ParseJson(std::string(129, '[') + std::string(129, ']')));
}

TEST(QueryValue, DecodesOneWholeName) {
  EXPECT_EQ(QueryValue("nodes=x&node=a+b%2Fc%zz%4", "node"), "a b/c%zz%4");
  EXPECT_EQ(QueryValue("node", "node"), "");
}

TEST(ShellWord, QuotesAllButPlainNames) {
  EXPECT_EQ(ShellWord("gpuslice.io/enabled=true"), "gpuslice.io/enabled=true");
  EXPECT_EQ(ShellWord("it's $(x)"), R"('it'\''s $(x)')");
}

}  // namespace
}  // namespace gpuslice
