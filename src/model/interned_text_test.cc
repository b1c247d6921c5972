#include "model/interned_text.h"

#include <gtest/gtest.h>

#include <thread>

namespace gpuslice {
namespace {

TEST(InternedText, EqualTextsShareOneCopy) {
  const InternedText first(std::string("app=web"));
  const InternedText second(std::string("app=web"));
  EXPECT_EQ(first, second);
  EXPECT_EQ(first.view(), "app=web");
  EXPECT_EQ(static_cast<const void*>(first.view().data()), static_cast<const void*>(second.view().data()));
  EXPECT_NE(first, InternedText("app=db"));
  EXPECT_EQ(InternedText(""), InternedText());
}

TEST(InternedText, StaysSharedWhileThreadsDropItAndMakeItAgain) {
  const auto churn = [] {
    for (int i = 0; i < 20000; ++i) {
      const InternedText text("app=web");
      ASSERT_EQ(text, InternedText("app=web"));
      ASSERT_EQ(text.view(), "app=web");
    }
  };
  const std::jthread other(churn);
  churn();
}

}  // namespace
}  // namespace gpuslice
