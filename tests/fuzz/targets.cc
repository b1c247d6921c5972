// A libFuzzer target for each parser that we wrote. FUZZ_TARGET names the one to run, and its first input is
// the file of that name in seeds/.
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <source_location>

#include "agent/deviceplugin/messages/checkpoint.h"
#include "api/card_list.h"
#include "api/dra/claim.h"
#include "api/idle_timeout.h"
#include "api/node.h"
#include "api/pod.h"
#include "api/records.h"
#include "api/resize.h"
#include "api/usage.h"
#include "base/encoding.h"
#include "base/text.h"
#include "limiter/format/usage_file.h"
#include "model/quantity.h"
#include "placement/fit/place.h"
#include "placement/score/policies.h"
#include "simulate/workload/trace.h"

namespace gpuslice {
namespace {

void Require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::cerr << where.file_name() << ":" << where.line() << " does not hold\n";
  std::abort();
}

void Quantities(std::string_view text) {
  const auto whole = ParseQuantity(text);
  const auto thousandths = ParseThousandths(text);
  Require(whole.has_value() == thousandths.has_value());
  if (whole && thousandths) {
    Require(*whole >= 0 && ParseQuantity(std::to_string(*whole)) == whole);
    if (*whole < INT64_MAX / 2000) Require((*thousandths + 999) / 1000 == *whole);
  }
  if (const auto size = ParseSize(text); size && whole) Require(*size == Bytes(*whole));
}

Node ThreeCards() {
  Node node{.name = "n",
            .has_agent = true,
            .spellings = {Spelling::kGpuslice, Spelling::kGpushare, Spelling::kVolcano,
                          Spelling::kVolcanoVgpu, Spelling::kHami}};
  for (int i = 0; i < 3; ++i) {
    node.cards.push_back(
        {.id = "GPU-" + std::to_string(i), .index = i, .minor = 2 - i, .model = "Tesla T4", .size = GiB(16)});
  }
  return node;
}

// Each line is "+RESOURCE=AMOUNT" for the latest container, "init" or "app" for a new one, or
// "ANNOTATION=VALUE".
JsonObject PodFrom(std::string_view text) {
  JsonObject annotations;
  JsonObject spec = {{"nodeName", "n"}, {"initContainers", JsonArray()}, {"containers", JsonArray()}};
  JsonObject* limits = nullptr;
  int containers = 0;
  for (const std::string& line : Split(text, '\n')) {
    const std::string key = line.substr(0, line.find('='));
    const std::string value = line.substr(std::min(key.size() + 1, line.size()));
    if (line == "init" || line == "app") {
      JsonArray& list = spec[line == "init" ? "initContainers" : "containers"].as_array();
      JsonObject& container =
          list.emplace_back(JsonObject{{"name", "c" + std::to_string(containers++)}}).as_object();
      limits = &container["resources"].emplace_object()["limits"].emplace_object();
    } else if (key.starts_with('+') && limits != nullptr) {
      (*limits)[key.substr(1)] = value;
    } else {
      annotations[key] = value;
    }
  }
  return {{"metadata", JsonObject{{"uid", "u"}, {"annotations", annotations}}}, {"spec", spec}};
}

// No annotation books a pod for less than it asks, and what we write for a pod is what we read back.
void PodAnnotations(std::string_view text) {
  static const Node kNode = ThreeCards();
  JsonObject object = PodFrom(text);
  const Pod pod = ReadPod(object);
  const Loads charge = ChargeOf(pod, kNode);
  const Units units = BelievedPlacement(pod, kNode).units.value_or(kNode.units);
  for (const ContainerRequest& container : pod.request.containers) {
    const Bytes each = Resolve(container.memory, GiB(16), units);
    const auto cards = std::ranges::count_if(charge, [&](Load load) { return load.memory >= each; });
    Require(std::cmp_greater_equal(cards, std::min(container.cards, charge.size())));
  }
  if (!AsksForGpu(pod) || !pod.request.flaw.empty()) return;
  SearchBudget budget;
  const auto fit = Place(pod.request, kNode, WithheldOn(kNode), TightestFit(), budget);
  if (!fit) {
    Require(!Describe(fit.error()).empty());
    return;
  }
  JsonObject& annotations = object["metadata"].at("annotations").as_object();
  for (const auto& [key, value] : PlacementAnnotations(pod, fit->placement, kNode, Stage::kBooked))
    annotations[key] = value;
  const Loads booked = ChargeOf(ReadPod(object), kNode);
  Require(booked == ChargeOf(pod.request, fit->placement, kNode));
  for (const Load load : booked) Require(Holds(kNode.cards[0], load));
  for (const ContainerRequest& container : pod.request.containers)
    ContainerVariables(container, fit->placement, kNode);
}

// Whatever a claim asks for or is allocated, a pod with it is placed or refused, and never booked past a
// card.
void ResourceClaim(std::string_view text) {
  static const Node kNode = ThreeCards();
  const Claim claim = dra::ReadClaim(ParseJson(text).value_or(nullptr));
  const PodClaims named{.entries = {{.name = "gpu", .claim = "c"}}};
  Pod pod{.claims = std::make_shared<const PodClaims>(named)};
  const auto view_of = [&](const PodClaim&) { return ClaimView{.claim = &claim}; };
  SearchBudget budget;
  const auto fit = Place(JoinClaims(pod, view_of, text.size() % 4).request, kNode, WithheldOn(kNode),
                         TightestFit(), budget);
  Require(fit ? std::ranges::all_of(fit->charge, [](Load load) { return Holds(kNode.cards[0], load); })
              : !Describe(fit.error()).empty());
  pod.node = claim.node;
  Require(ChargeOf(JoinClaims(pod, view_of), kNode).size() == kNode.cards.size());
}

void ResizeAnnotation(std::string_view text) {
  const Request request{.containers = {{.name = "a"}, {.name = "b"}}};
  if (const Result<ResizeWish> wish = ReadResizeWish(text, request))
    Require(ReadResizeWish(WriteResizeWish(*wish, request), request) == *wish);
}

void IdleTimeout(std::string_view text) {
  if (const auto seconds = ParseIdleTimeout(text))
    Require(ParseIdleTimeout(std::to_string(*seconds) + "s") == seconds);
}

void CardsRecord(std::string_view text) {
  Node node;
  ReadCardsRecord(text, node);
  Node again;
  ReadCardsRecord(WriteCardsRecord(node), again);
  Require(std::ranges::equal(node.cards, again.cards, {}, &Card::id, &Card::id));
  Require(std::ranges::equal(node.cards, again.cards, {}, &Card::size, &Card::size) &&
          node.units == again.units);
  Cordon(node, text);
  SearchBudget budget;
  const auto fit = Place({.containers = {{.name = "c"}}}, node, WithheldOn(node), TightestFit(), budget);
  Require(fit || !Describe(fit.error()).empty());
}

void UsageReport(std::string_view text) {
  if (const auto use = ReadUse(text, "n")) Require(ReadUse(WriteUse(*use), "n").has_value());
}

// The reader skips the lists of devices, and must still agree with a parser that skips nothing.
void Checkpoint(std::string_view text) {
  const Result<agent::Checkpoint> read = agent::ParseCheckpoint(text);
  const Result<Json> whole = ParseJson(text);
  Require(read.has_value() == (whole && At(*whole, "Data").is_object()));
  if (!read) return;
  Require(read->registered.size() == MembersOf(At(*whole, "Data", "RegisteredDevices")).size());
  Require(read->replies.size() <= ItemsOf(At(*whole, "Data", "PodDeviceEntries")).size());
}

void LimitsFile(std::string_view text) {
  share::Limits limits;
  if (share::ParseLimits(text, limits).what != nullptr) return;
  Require(limits.count <= share::kMostCards && limits.context_bytes <= share::kMostBytes);
  for (std::size_t card = 0; card < limits.count; ++card)
    Require(limits.cards[card].bytes <= share::kMostBytes);
}

// A process of the container overwrites the ledger's start, which the limiter has mapped and the agent reads.
void UsageLayout(std::string_view text) {
  static std::string path = std::filesystem::temp_directory_path() / "ledger-XXXXXX";
  static const int kFile = mkstemp(path.data());
  static share::UsageFile ledger;
  if (!ledger.IsOpen()) {
    Require(ftruncate(kFile, sizeof(share::UsageLayout)) == 0 && ledger.Open(path.c_str()) == nullptr &&
            ledger.Claim(1) == nullptr);
  }
  std::string start(text);
  start.resize(8192);
  Require(pwrite(kFile, start.data(), start.size(), 0) == std::ssize(start));
  ledger.Hold(0, share::kMiB);
  ledger.Sweep(0);
  ledger.NotePeak(0);
  Require(ledger.Slots() <= share::UsageLayout::kSlots &&
          (ledger.Slots() == 0 || ledger.Sum(0) >= share::kMiB));
  std::array<share::Usage, share::kMostCards> usage{};
  if (!share::ReadUsage(path.c_str(), usage)) return;
  for (const share::Usage& card : usage)
    Require(std::max({card.used, card.peak, card.first_refused}) <= Bytes::kMost);
}

void Tables(std::string_view bytes) {
  const Result<std::string> text = ToUtf8(std::string(bytes));
  if (!text) return;
  simulate::Workload workload;
  for (const Result<>& read : {simulate::AddNodeTable("t.csv", *text, workload),
                               simulate::AddPodTable("t.csv", *text, bytes.size() % 2 == 0, workload)}) {
    Require(read || read.error().cause.contains("t.csv"));
  }
}

}  // namespace
}  // namespace gpuslice

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace gpuslice;
  static const std::map<std::string_view, void (*)(std::string_view)> kTargets = {
      {"quantities", Quantities},    {"gpuslice", PodAnnotations},     {"gpushare", PodAnnotations},
      {"volcano", PodAnnotations},   {"volcano-vgpu", PodAnnotations}, {"hami", PodAnnotations},
      {"cards-record", CardsRecord}, {"usage", UsageReport},           {"checkpoint", Checkpoint},
      {"limits-file", LimitsFile},   {"ledger-file", UsageLayout},     {"csv", Tables},
      {"resize", ResizeAnnotation},  {"idle-timeout", IdleTimeout},    {"claim", ResourceClaim}};
  static const char* const kName = std::getenv("FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe)
  kTargets.at(kName != nullptr ? kName : "")({data, size});
  return 0;
}
