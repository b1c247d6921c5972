#include "cli/dashboard.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/files.h"
#include "base/threads.h"
#include "cli/cluster_status.h"
#include "cli/note.h"
#include "diagnose/state/own_objects.h"
#include "diagnose/state/own_pods.h"
#include "report/web/page.h"
#include "report/web/usage_client.h"

namespace gpuslice::cli {
namespace {

using namespace std::chrono_literals;

void Announce(const std::string& source, int port) {
  std::cout << fmt::format("The status page of {} is at http://127.0.0.1:{}/ until Ctrl-C.\n",
                           Printable(source), port)
            << std::flush;
}

bool MayForward(kube::Client& client, const Json& pod) {
  const JsonObject attributes = {{"verb", "create"},
                                 {"resource", "pods"},
                                 {"subresource", "portforward"},
                                 {"namespace", TextAt(pod, "metadata", "namespace")},
                                 {"name", TextAt(pod, "metadata", "name")}};
  return kube::IsAllowed(client.Do(kube::ReviewOwnAccess(attributes)));
}

// It returns, with the reason, only if it cannot become kubectl.
std::string Forward(const ClusterChoice& cluster, kube::Client& client, int port) {
  const auto ready = [](const Json& pod) {
    return diagnose::ComponentOf(pod) == "scheduler" && diagnose::IsReady(pod) ? std::optional(Detached(pod))
                                                                               : std::nullopt;
  };
  const auto pods = kube::ListAs<Json>(
      client,
      {.resource = "pods",
       .label_selector = std::string(diagnose::kOwnSelector) + ",app.kubernetes.io/component=scheduler"},
      kPageTimeout, ready);
  if (!pods) return kube::Describe(pods.error());
  if (pods->empty()) return "no scheduler pod of the chart's is ready";
  const Json& pod = pods->front();
  const std::string ns = TextAt(pod, "metadata", "namespace");
  const std::string remote = diagnose::FlagIn(At(pod, "spec"), "--status-port");
  if (remote.empty() || remote == "0") return "the scheduler's page is turned off";
  if (!MayForward(client, pod)) return "you lack the right to create pods/portforward in namespace " + ns;
  // kubectl would choose a free port too, but not tell us which.
  const auto probe =
      http::Server::Start({.address = "127.0.0.1", .port = port}, {}).transform([](const auto& server) {
        return server->Port();
      });
  if (!probe) return probe.error().Text();

  std::vector<std::string> words = {"kubectl",
                                    "port-forward",
                                    "--address=127.0.0.1",
                                    "--namespace=" + ns,
                                    "pod/" + TextAt(pod, "metadata", "name"),
                                    fmt::format("{}:{}", *probe, remote)};
  for (const auto& [flag, value] :
       TextMap{{"kubeconfig", cluster.kubeconfig}, {"context", cluster.context}, {"as", cluster.as_user}}) {
    if (!value.empty()) words.push_back(fmt::format("--{}={}", flag, value));
  }
  for (const std::string& group : cluster.as_groups) words.push_back("--as-group=" + group);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  Announce("pod " + diagnose::NameOf(pod), *probe);
  execvp(arguments.front(), arguments.data());
  return "kubectl cannot be run (" + ErrnoText(errno) + ")";
}

// The last cluster state, for a page that is served from here.
class LocalSource {
 public:
  explicit LocalSource(const Connection& connection) : connection_(connection) {}

  Result<> Refresh() {
    const Time started = Clock::now();
    overdue_at_ = started + patience_;
    diagnose::Reader reader(*connection_.client);
    const auto view =
        diagnose::ReadClusterState(reader, connection_.home).transform([&](diagnose::ClusterState cluster) {
          return std::make_shared<const View>(View{.waiters = WaitersIn(cluster),
                                                   .agent_paths = diagnose::AgentPaths(cluster),
                                                   .gaps = reader.Gaps(),
                                                   .knows_all_pods = cluster.knows_all_pods,
                                                   .ledger = std::move(cluster.ledger)});
        });
    const std::scoped_lock lock(mutex_);
    view_ = view;
    is_wanted_ = false;
    overdue_at_ = Time::max();
    if (view) patience_ = 5s + 2 * (Clock::now() - started);
    return view.transform([](const auto&) {});
  }

  // Nobody's API server is listed over and over for a page that nobody looks at.
  [[nodiscard]] bool IsWanted() const { return is_wanted_; }

  void Report(const report::Selection& selection, std::function<void(Result<report::Status>)> done) {
    std::unique_lock lock(mutex_);
    const auto view = view_;
    is_wanted_ = true;
    lock.unlock();
    if (Clock::now() > overdue_at_.load()) {
      done(UnavailableError("the API server does not answer"));
      return;
    }
    if (!view) {
      done(std::unexpected(view.error()));
      return;
    }
    report::Status status = report::StatusOf((*view)->ledger, (*view)->waiters, selection);
    status.notes = (*view)->gaps;
    status.knows_all_pods = (*view)->knows_all_pods;
    if (!status.knows_all_pods && selection.ns != connection_.home) status.booked_by_namespace.reset();
    const auto path_of = [&](const report::NodeView& node) {
      return ValueOf((*view)->agent_paths, node.name);
    };
    report::AddUse(*connection_.client, std::move(status), path_of, 2s, std::move(done));
  }

 private:
  struct View {
    std::vector<report::Waiter> waiters;
    TextMap agent_paths;
    std::vector<std::string> gaps;
    bool knows_all_pods = false;
    Ledger ledger;
  };

  const Connection& connection_;
  std::mutex mutex_;
  Result<std::shared_ptr<const View>> view_;
  std::atomic<bool> is_wanted_ = false;
  Clock::duration patience_ = 5s;
  std::atomic<Time> overdue_at_ = Time::max();  // For the refresh that is under way.
};

int ServeHere(const ClusterChoice& cluster, int port) {
  BlockSignals();
  const Result<Connection> connection = Connect(cluster);
  if (!connection) return Fail("dashboard", connection.error().Text());
  LocalSource source(*connection);
  Time started = Clock::now();
  if (const Result<> read = source.Refresh(); !read) return Fail("dashboard", read.error().Text());
  // In a large cluster, listing takes at most a fifth of the time.
  const auto next_turn = [&] {
    return Clock::now() + std::max<Clock::duration>(3s, 4 * (Clock::now() - started));
  };
  const auto server = report::ServePage("127.0.0.1", port, std::bind_front(&LocalSource::Report, &source));
  if (!server) return Fail("dashboard", server.error().Text() + "; give another --port");
  Announce("this cluster", (*server)->Port());
  for (Time turn = next_turn(); !WaitForShutdown(100ms);) {
    if (Clock::now() < turn || !source.IsWanted()) continue;
    started = Clock::now();
    if (const Result<> read = source.Refresh(); !read) Note(read.error().Text());
    turn = next_turn();
  }
  (*server)->Stop();
  connection->client->Stop();
  return 0;
}

}  // namespace

void AddDashboardFlags(Flags& flags, DashboardOptions& options) {
  flags.Number("--port", options.port, 0, 65535, "The port on this machine. 0 takes a free one.");
}

int RunDashboard(const ClusterChoice& cluster, const DashboardOptions& options) {
  // This connection's thread must end before signals are blocked, which only later threads inherit.
  const Result<std::string> why_not = Connect(cluster).transform(
      [&](const Connection& connection) { return Forward(cluster, *connection.client, options.port); });
  if (!why_not) return Fail("dashboard", why_not.error().Text());
  Note("the page is served from this machine, because " + *why_not);
  return ServeHere(cluster, options.port);
}

}  // namespace gpuslice::cli
