#include "simulate/plot.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace gpuslice::simulate {
namespace {

constexpr int kLeft = 64;
constexpr int kRight = 600;
constexpr int kTop = 20;
constexpr int kBottom = 370;
// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr auto kColours =
    std::to_array<const char*>({"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"});

// Round figures from just below `least` to just above `most`, laid between two pixels.
class Axis {
 public:
  Axis(double least, double most, int from, int to) : from_(from), to_(to) {
    const double rough = std::max(most - least, 1.0) / 8;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double times : {10, 5, 2, 1}) step_ = times * power >= rough ? times * power : step_;
    low_ = std::floor(least / step_) * step_;
    steps_ = std::max(static_cast<int>(std::ceil((most - low_) / step_)), 1);
  }

  [[nodiscard]] double PixelOf(double value) const {
    return from_ + ((to_ - from_) * (value - low_) / (step_ * steps_));
  }

  [[nodiscard]] std::vector<double> Ticks() const {
    std::vector<double> ticks;
    for (int i = 0; i <= steps_; ++i) ticks.push_back(low_ + (i * step_));
    return ticks;
  }

 private:
  double from_;
  double to_;
  double step_ = 1;
  double low_ = 0;
  int steps_ = 1;
};

// The arrivals to draw: a few hundred, evenly spaced.
std::vector<std::size_t> ShownArrivals(const Study& study) {
  const std::size_t count = study.first_demand_percent.size();
  const auto have_parted = [&](std::size_t i) {
    const auto allocated = [i](const Finding& finding) { return finding.first_run.allocated_percent[i]; };
    const auto [least, most] = std::ranges::minmax_element(study.findings, {}, allocated);
    return allocated(*most) - allocated(*least) > 0.5;
  };
  std::size_t first = 0;
  while (first < count && !have_parted(first)) ++first;
  first = first == count ? 0 : first * 9 / 10;
  std::vector<std::size_t> shown;
  for (std::size_t i = first; i + 1 < count; i += ((count - first) / 400) + 1) shown.push_back(i);
  if (count > 0) shown.push_back(count - 1);
  return shown;
}

std::string Grid(const Axis& x, const Axis& y) {
  std::string svg;
  for (const double tick : x.Ticks()) {
    svg += fmt::format(
        R"(<path d="M{0:.1f} {1}V{2}" stroke="#ddd"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4:g}</text>)"
        "\n",
        x.PixelOf(tick), kTop, kBottom, kBottom + 18, tick);
  }
  for (const double tick : y.Ticks()) {
    svg += fmt::format(
        R"(<path d="M{1} {0:.1f}H{2}" stroke="#ddd"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4:g}</text>)"
        "\n",
        y.PixelOf(tick), kLeft, kRight, kLeft - 8, tick);
  }
  return svg +
         fmt::format(
             R"svg(<text x="{}" y="{}" text-anchor="middle">GPU demand that has arrived, % of capacity</text>
<text transform="translate(20 {}) rotate(-90)" text-anchor="middle">GPU allocated, %</text>
)svg",
             (kLeft + kRight) / 2, kBottom + 40, (kTop + kBottom) / 2);
}

}  // namespace

std::string Plot(const Study& study) {
  const std::vector<std::size_t> shown = ShownArrivals(study);
  const std::vector<double>& demand = study.first_demand_percent;
  double least = shown.empty() ? 0 : 100;
  double most = 0;
  for (const Finding& finding : study.findings) {
    for (const std::size_t i : shown) {
      least = std::min(least, finding.first_run.allocated_percent[i]);
      most = std::max(most, finding.first_run.allocated_percent[i]);
    }
  }
  const Axis x(shown.empty() ? 0 : demand[shown.front()], shown.empty() ? 0 : demand.back(), kLeft, kRight);
  const Axis y(least, most, kBottom, kTop);
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="720" height="420" font-family="sans-serif" font-size="13">
<title>GPU allocation against arrivals</title>
<rect width="720" height="420" fill="white"/>
)" + Grid(x, y);
  for (std::size_t line = 0; line < study.findings.size(); ++line) {
    const Finding& finding = study.findings[line];  // Its policy is one of our names, and needs no escaping.
    const char* colour = kColours.at(line % kColours.size());
    svg += fmt::format(R"(<polyline fill="none" stroke-width="2" stroke="{}" points=")", colour);
    for (const std::size_t i : shown) {
      svg += fmt::format("{:.1f},{:.1f} ", x.PixelOf(demand[i]),
                         y.PixelOf(finding.first_run.allocated_percent[i]));
    }
    svg += "\"/>\n";
    svg += fmt::format(
        R"(<path d="M{0} {1}h20" stroke-width="3" stroke="{2}"/><text x="{3}" y="{1}" dy="4">{4}</text>)"
        "\n",
        kRight + 14, kTop + 10 + (20 * line), colour, kRight + 40, finding.policy);
  }
  return svg + "</svg>\n";
}

}  // namespace gpuslice::simulate
