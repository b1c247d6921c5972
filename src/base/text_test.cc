#include "base/text.h"

#include <gmock/gmock.h>

#include "base/json.h"

namespace gpuslice {
namespace {

TEST(Text, PrintableLeavesNothingThatATerminalObeys) {
  EXPECT_EQ(Printable("a\x1b[2J\r\nb\xC2\x9B"
                      "c\x7F"),
            "a [2J  b c ");
  EXPECT_EQ(Printable("größe ° שלום 🚀"), "größe ° שלום 🚀");
  EXPECT_EQ(Printable("a\x9Bz"), "a?z");
}

TEST(Text, PrintableLeavesNothingThatReordersOrHidesText) {
  // NOLINTNEXTLINE(misc-misleading-bidirectional): they are the input.
  EXPECT_EQ(Printable("a\u202Eb\u2066c\u200Bd\u2028e\uFEFFf\U000E0041g\u3164h"), "a b c d e f g h");
}

TEST(Text, ShortenKeepsCharactersWhole) {
  EXPECT_EQ(Shorten("größe", 3), "gr...");
  EXPECT_EQ(Shorten("abc", 3), "abc");
}

TEST(Text, SplitWordsTakesEverySeparatorThatPeopleType) {
  EXPECT_THAT(SplitWords("0, 1;2 3\t4\r\n5,"), testing::ElementsAre("0", "1", "2", "3", "4", "5"));
}

TEST(Text, SplitDropsBlanks) { EXPECT_THAT(Split("a: b ::c\r\n", ':'), testing::ElementsAre("a", "b", "c")); }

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

TEST(ShellWord, QuotesAllButPlainNames) {
  EXPECT_EQ(ShellWord("gpuslice.io/enabled=true"), "gpuslice.io/enabled=true");
  EXPECT_EQ(ShellWord("it's $(x)"), R"('it'\''s $(x)')");
}

}  // namespace
}  // namespace gpuslice
