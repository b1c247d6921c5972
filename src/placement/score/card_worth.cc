#include "placement/score/card_worth.h"

#include <cmath>
#include <span>

#include "placement/score/downsample.h"

// The programme is solved in its smoothed form. Each way to fill a card, as a sequence of sizes, has a
// weight: the product of its sizes' odds, where odds = exp(price / kSoftness). The odds are then adjusted
// until the fillings, taken by weight, hold each size as often as it is asked for.
namespace gpuslice {
namespace {

// In cards. Fillings whose prices differ by less than about this count as equally good.
constexpr double kSoftness = 0.015;
constexpr int kRounds = 25;
constexpr std::size_t kMostSizes = 32;
// These two keep a filling's weight within a double: it has 100 pieces at most.
constexpr std::size_t kLeastSteps = 10;
constexpr double kMostChange = 1;

struct Piece {
  std::size_t steps = 0;
  double weight = 0;  // Its share of the demand.
  double odds = 0;
  double per_card = 0;  // How many of it a filling holds, on average.
};

using Weights = std::array<double, kSteps + 1>;

std::vector<Piece> PiecesOf(const std::map<std::size_t, double>& demand) {
  std::vector<Piece> pieces;
  double total = 0;
  for (const auto& [asked, weight] : demand) {
    const std::size_t steps = std::clamp(asked, kLeastSteps, kSteps);
    if (pieces.empty() || pieces.back().steps != steps) pieces.push_back({.steps = steps});
    pieces.back().weight += weight;
    total += weight;
  }
  pieces = Downsample(std::move(pieces), kMostSizes);
  for (Piece& piece : pieces) {
    piece.weight /= total;
    piece.odds = piece.weight * std::exp(static_cast<double>(piece.steps) / kSteps / kSoftness);
  }
  return pieces;
}

struct Fillings {
  Weights exactly{};                 // The weight of those that take exactly so many steps,
  Weights at_most{};                 // and so many or fewer.
  std::vector<std::size_t> reached;  // The steps that some filling takes.
};

Fillings Weigh(std::span<const Piece> pieces) {
  Fillings fillings;
  fillings.exactly[0] = 1;
  double sum = 0;
  for (std::size_t taken = 0; taken <= kSteps; ++taken) {
    const double weight = fillings.exactly[taken];
    fillings.at_most[taken] = sum += weight;
    if (weight == 0) continue;
    fillings.reached.push_back(taken);
    for (const Piece& piece : pieces) {
      if (taken + piece.steps > kSteps) break;
      fillings.exactly[taken + piece.steps] += weight * piece.odds;
    }
  }
  return fillings;
}

void Adjust(std::span<Piece> pieces) {
  const Fillings fillings = Weigh(pieces);
  const double total = fillings.at_most[kSteps];
  for (Piece& piece : pieces) piece.per_card = 0;
  for (const std::size_t before : fillings.reached) {
    for (Piece& piece : pieces) {
      if (before + piece.steps > kSteps) break;
      piece.per_card += fillings.exactly[before] * fillings.at_most[kSteps - before - piece.steps];
    }
  }
  double count = 0;
  double filled = 0;
  for (Piece& piece : pieces) {
    piece.per_card *= piece.odds / total;
    count += piece.per_card;
    filled += piece.per_card * static_cast<double>(piece.steps);
  }
  // A whole card must stay worth 1, so all prices then move in proportion to size.
  double missing = (1 / kSoftness) - std::log(total);
  for (Piece& piece : pieces) {
    const double change =
        std::clamp(0.7 * std::log(piece.weight * count / piece.per_card), -kMostChange, kMostChange);
    piece.odds *= std::exp(change);
    missing -= change * piece.per_card;
  }
  for (Piece& piece : pieces) piece.odds *= std::exp(missing * static_cast<double>(piece.steps) / filled);
}

}  // namespace

CardWorth WorthUnder(const std::map<std::size_t, double>& demand) {
  std::vector<Piece> pieces = PiecesOf(demand);
  for (int round = 0; round < kRounds; ++round) Adjust(pieces);
  const Weights at_most = Weigh(pieces).at_most;
  const double whole = std::log(at_most[kSteps]);
  CardWorth worth{};
  for (std::size_t free = 0; free <= kSteps; ++free) {
    worth[free] = static_cast<float>(std::log(at_most[free]) / whole);
  }
  return worth;
}

}  // namespace gpuslice
