#include "placement/plan/moves.h"

#include <gmock/gmock.h>

#include "model/builders.h"
#include "placement/plan/emptying.h"
#include "placement/plan/move_budget.h"
#include "placement/plan/new_nodes.h"

namespace gpuslice {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

bool Anywhere(const Pod& /*pod*/, const NodeInfo& /*info*/) { return true; }

class Moving : public testing::Test {
 protected:
  void AddNode(const std::string& name, const std::vector<int>& sizes, std::int64_t cores = 0) {
    Node node = builders::NodeOf(name, sizes);
    node.allocatable.millicores = 1000 * cores;
    cluster_.PutNode(std::move(node));
  }

  void Start(
      const std::string& name, int size, const std::string& node, int card,
      const std::function<void(Pod&)>& edit = [](Pod&) {}) {
    Pod pod = PlacedOn(builders::PodOf(name, size), node, builders::OnCard(card));
    edit(pod);
    cluster_.Add(Owner(std::move(pod)), Allocation::State::kGranted);
  }

  MovePlan PlanFor(const std::vector<Pod>& pods, NodeRule may_run_on = Anywhere) {
    GangInput input{.cluster = cluster_.Fork(), .needed = pods.size()};
    for (const Pod& pod : pods)
      input.members.push_back({.owner = Owner(pod), .nodes = cluster_.NodeNumbers()});
    return PlanMoves(
        input,
        {.policy = TightestFit(),
         .may_run_on = may_run_on,
         .protection_of = [&](const Pod& pod) { return pod.name.starts_with("web") ? &budget_ : nullptr; },
         .now = 10'000});
  }

  static std::vector<std::string> Described(const std::vector<Move>& moves) {
    std::vector<std::string> lines;
    lines.reserve(moves.size());
    for (const Move& move : moves) {
      lines.push_back(move.from.uid() + ">" + move.to.node + ":" +
                      move.to.record.value_or(Placement()).cards["main"].at(0));
    }
    return lines;
  }

  std::vector<std::string> MovesFor(int size) {
    return Described(PlanFor({builders::PodOf("large", size)}).Moves());
  }

  Snapshot cluster_;
  Protection budget_;
};

TEST_F(Moving, TakesTheNodeThatNeedsTheFewestMoves) {
  for (const char* name : {"a", "b", "c"}) AddNode(name, {16});
  Start("a1", 2, "a", 0);
  Start("a2", 2, "a", 0);
  Start("b1", 6, "b", 0);
  Start("c1", 10, "c", 0, [](Pod& pod) { pod.restraint = Restraint::kNoController; });
  EXPECT_THAT(MovesFor(16), ElementsAre("b1>c:0"));
}

TEST_F(Moving, UsesAnotherCardOfTheSameNode) {
  AddNode("a", {16, 16});
  Start("small", 4, "a", 0);
  Start("fixed", 10, "a", 1, [](Pod& pod) { pod.restraint = Restraint::kOptedOut; });
  EXPECT_THAT(MovesFor(14), ElementsAre("small>a:1"));
}

TEST_F(Moving, MovesAMigInstanceOutOfTheWayOnItsOwnCard) {
  Node node = builders::NodeOf("a", {24});
  node.cards[0].mig = {
      .kind = Mig::Kind::kOnDemand,
      .profiles = {{.name = "1g.6gb", .size = GiB(6), .compute = 25, .slices = 1, .starts = {0, 1, 2, 3}},
                   {.name = "2g.12gb", .size = GiB(12), .compute = 50, .slices = 2, .starts = {0, 2}}}};
  cluster_.PutNode(node);
  const auto naming = [](const char* name, const char* profile) {
    Pod pod = builders::PodOf(name, 0);
    ContainerRequest& container = pod.request.containers.front();
    container.memory = {};
    container.mig_profile = InternedText(profile);
    container.is_isolated = pod.request.is_exclusive = true;
    return pod;
  };
  Pod fixed = PlacedOn(naming("fixed", "1g.6gb"), "a", {.cards = {{"main", {"0/1g.6gb@0"}}}});
  fixed.restraint = Restraint::kOptedOut;
  cluster_.Add(Owner(fixed), Allocation::State::kGranted);
  cluster_.Add(Owner(PlacedOn(naming("small", "1g.6gb"), "a", {.cards = {{"main", {"0/1g.6gb@2"}}}})),
               Allocation::State::kGranted);
  EXPECT_THAT(Described(PlanFor({naming("large", "2g.12gb")}).Moves()), ElementsAre("small>a:0/1g.6gb@1"));
}

TEST_F(Moving, SaysWhyPodsStay) {
  const std::vector<std::pair<std::function<void(Pod&)>, Restraint>> cases = {
      {[](Pod& pod) { pod.restraint = Restraint::kJob; }, Restraint::kJob},
      {[](Pod& pod) { pod.priority = 1; }, Restraint::kMoreImportant},
      {[](Pod& pod) { pod.moved_at = 10'000 - 3599; }, Restraint::kJustMoved},
      {[](Pod& pod) { pod.name = "web"; }, Restraint::kBudget},
      {[](Pod& pod) { pod.request.host.millicores = 2000; }, Restraint::kNoRoom}};
  for (const auto& [edit, restraint] : cases) {
    cluster_ = {};
    AddNode("a", {16}, 2);
    AddNode("small", {8}, 1);
    Start("p", 8, "a", 0, edit);
    const MovePlan plan = PlanFor({builders::PodOf("large", 16)});
    EXPECT_THAT(plan.steps, IsEmpty());
    EXPECT_THAT(plan.staying, ElementsAre(Pair(restraint, 1)));
  }
}

TEST_F(Moving, ABudgetCountsAllTheMovesTogether) {
  AddNode("a", {16});
  AddNode("small", {8});
  Start("web1", 4, "a", 0);
  Start("web2", 4, "a", 0);
  budget_.evictions_allowed = 1;
  EXPECT_THAT(MovesFor(16), IsEmpty());
  EXPECT_EQ(MovesFor(12).size(), 1);
  budget_.evictions_allowed = 2;
  EXPECT_THAT(MovesFor(16), ElementsAre("web1>small:0", "web2>small:0"));
}

TEST_F(Moving, TwoPodsDoNotCountOnOneGap) {
  AddNode("a", {16});
  AddNode("small", {6});
  Start("p", 4, "a", 0);
  Start("q", 4, "a", 0);
  EXPECT_THAT(MovesFor(16), IsEmpty());
}

TEST_F(Moving, FreesCpuAsWellAsACard) {
  AddNode("a", {16, 16}, 4);
  AddNode("small", {8}, 4);
  Start("busy", 4, "a", 0, [](Pod& pod) { pod.request.host.millicores = 3000; });
  Pod large = builders::PodOf("large", 16);
  large.request.host.millicores = 2000;
  EXPECT_THAT(Described(PlanFor({large}).Moves()), ElementsAre("busy>small:0"));
}

TEST_F(Moving, HeedsKubeSchedulersRules) {
  AddNode("a", {16});
  AddNode("tainted", {8});
  AddNode("wide", {12});
  Start("p", 8, "a", 0);
  const auto rule = [](const Pod&, const NodeInfo& info) { return info.node.name != "tainted"; };
  EXPECT_THAT(Described(PlanFor({builders::PodOf("large", 16)}, rule).Moves()), ElementsAre("p>wide:0"));
}

TEST_F(Moving, MovesNobodyForRoomThatIsAboutToBeFree) {
  for (const char* name : {"a", "b", "c"}) AddNode(name, {16});
  Start("p", 4, "a", 0);
  Start("q", 4, "b", 0);
  Start("ending", 16, "c", 0, [](Pod& pod) { pod.is_ending = true; });
  EXPECT_TRUE(PlanFor({builders::PodOf("large", 16)}).needs_no_move);
}

TEST_F(Moving, MakesRoomForAWholeGangOrForNone) {
  for (const char* name : {"a", "b", "c"}) {
    AddNode(name, {16});
    Start(std::string("on-") + name, 5, name, 0);
  }
  std::vector<Pod> gang = {builders::PodOf("g0", 16), builders::PodOf("g1", 16)};
  const MovePlan plan = PlanFor(gang);
  EXPECT_EQ(plan.steps.size(), 2);
  EXPECT_EQ(plan.Moves().size(), 2);
  gang.push_back(builders::PodOf("g2", 16));
  EXPECT_THAT(PlanFor(gang).steps, IsEmpty());
}

TEST_F(Moving, ALowBudgetIsSavedForLargePods) {
  AddNode("a", {16});
  MoveBudget budget;
  const auto most_for = [&](int size) {
    return budget.MostMovesFor(std::array{builders::PodOf("p", size)}, cluster_);
  };
  EXPECT_EQ(most_for(2), 16);
  budget.Spend(12);
  EXPECT_EQ(most_for(2), 0);
  EXPECT_EQ(most_for(16), 1);
  budget.Refill(1000);
  EXPECT_EQ(most_for(2), 16);
}

TEST_F(Moving, ANodeIsEmptiedOnlyOntoSingleCardsOfNodesInUse) {
  AddNode("a", {16});
  AddNode("b", {16, 16});
  AddNode("empty", {16});
  Start("p", 8, "a", 0);
  Start("q", 10, "b", 0);
  Start("r", 10, "b", 1);
  EXPECT_FALSE(Emptying(cluster_, TightestFit(), Anywhere).Plan(0));
  cluster_.Remove("b", [](const Allocation& it) { return it.owner.uid() == "r"; });
  EXPECT_THAT(Described(Emptying(cluster_, TightestFit(), Anywhere).Plan(0).value_or(std::vector<Move>())),
              ElementsAre("p>b:1"));
}

class NewNodes : public Moving {
 protected:
  using Verdict = NewNodesPlan::Verdict;

  // Each applicant is a list of sizes. Its pods are named by their sizes and positions.
  NewNodesPlan Plan(const std::vector<std::vector<int>>& sizes, const std::vector<std::vector<int>>& types,
                    std::size_t most_of_first = 100) {
    NewNodesInput input{.cluster = cluster_.Fork(), .most = 100};
    int serial = 0;
    for (const std::vector<int>& each : sizes) {
      Applicant& applicant = input.applicants.emplace_back();
      for (const int size : each) applicant.emplace_back(builders::PodOf(std::to_string(serial++), size));
    }
    for (const std::vector<int>& cards : types) {
      input.most_by_pool.push_back(input.types.empty() ? most_of_first : 100);
      input.types.push_back({.node = builders::NodeOf("", cards), .pool = input.types.size()});
    }
    return PlanNewNodes(std::move(input),
                        {.policy = TightestFit(),
                         .may_run_on = Anywhere,
                         .agreement_of = [](const Pod&, std::size_t, const Pod*) { return Agreement::kSure; },
                         .may_join = Anywhere});
  }

  static std::vector<std::size_t> TypesIn(const NewNodesPlan& plan) {
    return {std::from_range, plan.nodes | std::views::transform(&NewNode::type)};
  }
};

TEST_F(NewNodes, AreCountedCardByCard) {
  EXPECT_EQ(Plan({{6}, {6}, {10}, {10}}, {{16}}).nodes.size(), 2);
  EXPECT_EQ(Plan({{10}, {10}, {10}}, {{16, 16}}).nodes.size(), 2);
}

TEST_F(NewNodes, AreNotAskedForWhereThereIsRoomOrNoneWouldHelp) {
  AddNode("a", {8});
  const NewNodesPlan plan = Plan({{8}, {40}, {8}}, {{16}});
  EXPECT_THAT(plan.verdicts, ElementsAre(Pair("0", Verdict::kFitsNow), Pair("1", Verdict::kTooLarge),
                                         Pair("2", Verdict::kGetsNode)));
  EXPECT_EQ(plan.nodes.size(), 1);
}

TEST_F(NewNodes, ComeFromTheFirstPoolThatHoldsThePodAndIsNotFull) {
  EXPECT_THAT(TypesIn(Plan({{16}, {16}, {70}}, {{16}, {80}}, 1)), ElementsAre(1, 0, 1));
}

TEST_F(NewNodes, OfAnUnknownTypeAreAskedForOneAtATime) {
  EXPECT_EQ(Plan({{16}, {16}, {70}}, {{}}).nodes.size(), 1);
}

TEST_F(NewNodes, AreAskedForAWholeGangOrNotAtAll) {
  EXPECT_THAT(Plan({{16, 16, 16}}, {{16}}, 2).nodes, IsEmpty());
}

TEST_F(NewNodes, AreNotAskedForPastAQuota) {
  cluster_.SetQuotas(
      {{"ns", {.ns = "ns", .limits = {{.hard = GiB(32).count(), .borrow_limit = GiB(64).count()}}}}});
  const NewNodesPlan plan = Plan({{16}, {16}, {16}}, {{16}});
  EXPECT_EQ(plan.nodes.size(), 2);
  EXPECT_EQ(plan.verdicts.at("2"), Verdict::kOverQuota);
}

}  // namespace
}  // namespace gpuslice
