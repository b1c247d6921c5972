#include "limiter/format/limits.h"

#include <algorithm>

namespace gpuslice::share {
namespace {

// The text up to the first of `ends`, which is taken too. Unlike substr, nothing here can throw.
std::string_view TakeUntil(std::string_view& text, std::string_view ends) {
  const std::string_view taken(text.begin(), std::ranges::find_first_of(text, ends));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

std::string_view TakeWord(std::string_view& line) {
  std::string_view word;
  while (word.empty() && !line.empty()) word = TakeUntil(line, " \t\r");
  return word;
}

// 0 if it is not a size.
std::uint64_t ReadSize(std::string_view text) {
  std::uint64_t size = 0;
  for (; !text.empty() && text[0] >= '0' && text[0] <= '9' && size <= kMostBytes; text.remove_prefix(1)) {
    size = (size * 10) + static_cast<std::uint64_t>(text[0] - '0');
  }
  int shift = 0;
  for (const std::string_view suffix : {"", "Ki", "Mi", "Gi", "Ti"}) {
    if (text == suffix) return size <= (kMostBytes >> shift) ? size << shift : 0;
    shift += 10;
  }
  return 0;
}

const char* ReadChoice(std::string_view value, std::string_view yes, std::string_view no, bool& choice,
                       const char* mistake) {
  choice = value == yes;
  return choice || value == no ? nullptr : mistake;
}

const char* ReadLine(std::string_view key, std::string_view value, Limits& limits) {
  constexpr const char* kNotASize =
      "the size is not a whole number above 0 of bytes, Ki, Mi, Gi or Ti, up to 16Ti";
  if (key == "version") return value == "1" ? nullptr : "the version is not 1";
  if (key == "mode")
    return ReadChoice(value, "enforce", "observe", limits.enforces, "the mode is not enforce or observe");
  if (key == "total")
    return ReadChoice(value, "share", "card", limits.reports_share, "the total is not share or card");
  if (key == "managed")
    return ReadChoice(value, "charge", "ignore", limits.charges_managed, "managed is not charge or ignore");
  if (key == "context") {
    limits.context_bytes = ReadSize(value);
    return limits.context_bytes > 0U || value == "0" ? nullptr : kNotASize;
  }
  const Limits::Card card{.uuid = ReadUuid(key), .bytes = ReadSize(value)};
  if (!IsUuid(key)) return "it starts with none of version, mode, total, managed, context and a card's UUID";
  if (card.bytes == 0) return kNotASize;
  if (FindCard(limits, card.uuid) != kMostCards) return "the card is given twice";
  if (limits.count == kMostCards) return "there are over 64 cards";
  limits.cards[limits.count++] = card;
  return nullptr;
}

}  // namespace

Uuid ReadUuid(std::string_view text) {
  Uuid uuid{};
  std::size_t digits = 0;
  for (std::size_t i = text.size(); i-- > 0 && digits < 2 * uuid.size();) {
    const std::size_t value = std::string_view("0123456789abcdef0123456789ABCDEF").find(text[i]);
    if (value == std::string_view::npos) continue;
    uuid[uuid.size() - 1 - (digits / 2)] |= static_cast<unsigned char>((value % 16) << (4 * (digits % 2)));
    ++digits;
  }
  return uuid;
}

std::size_t FindCard(const Limits& limits, const Uuid& uuid) {
  for (std::size_t card = 0; card < limits.count; ++card) {
    if (limits.cards[card].uuid == uuid) return card;
  }
  return kMostCards;
}

Mistake ParseLimits(std::string_view text, Limits& limits, CardNames* names) {
  limits = {};
  if (text.size() > kLongestLimitsFile) return {.what = "it is over 16 KiB", .line = 1};
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  int number = 0;
  while (!text.empty()) {
    std::string_view line = TakeUntil(text, "\n");
    ++number;
    const std::string_view key = TakeWord(line);
    if (key.empty() || key.starts_with('#')) continue;
    const std::string_view value = TakeWord(line);
    const std::size_t next_card = limits.count;
    const char* mistake =
        TakeWord(line).empty() ? ReadLine(key, value, limits) : "it has more than two words";
    if (mistake != nullptr) return {.what = mistake, .line = number};
    if (names != nullptr && limits.count > next_card) (*names)[next_card] = key;
  }
  return limits.count > 0 ? Mistake{}
                          : Mistake{.what = "the file names no card", .line = std::max(number, 1)};
}

}  // namespace gpuslice::share
