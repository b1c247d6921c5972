#include "agent/devices/nvml_process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>

#include "agent/devices/nvml_helper.h"
#include "base/files.h"
#include "base/programs.h"

namespace gpuslice::agent {
namespace {

constexpr std::chrono::seconds kStartDeadline(30);

// A process that is stuck in the driver outlives SIGKILL. Such processes are counted by their order, so that
// they do not pile up.
class KilledProcesses {
 public:
  static KilledProcesses& Get() {
    static auto* const kKilled = new KilledProcesses;  // Its threads can outlive main.
    return *kKilled;
  }

  void Kill(pid_t pid, const std::string& order) {
    kill(pid, SIGKILL);
    const std::scoped_lock lock(mutex_);
    std::thread([this, pid, entry = orders_.insert(order)] {
      waitpid(pid, nullptr, 0);
      const std::scoped_lock reaped(mutex_);
      orders_.erase(entry);
    }).detach();
  }

  bool AreStuck(const std::string& order) {
    const std::scoped_lock lock(mutex_);
    return orders_.count(order) >= 3;
  }

 private:
  std::mutex mutex_;
  std::multiset<std::string> orders_;
};

std::string WriteNvmlOrder(const NvmlOrder& order) {
  JsonArray cards;
  for (const CardName& card : order.cards) cards.push_back({{"index", card.index}, {"uuid", card.uuid}});
  return ToText(JsonObject{{"library", order.options.library},
                           {"driverRoot", order.options.driver_root},
                           {"attachesAll", order.attaches_all},
                           {"cards", cards},
                           {"task", order.task}});
}

// Returns an errno.
int SpawnHelper(const std::string& program, std::string order, int socket, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, socket, STDOUT_FILENO);
  std::string name = kAgentProgram;
  std::string flag(kNvmlHelperFlag);
  std::array<char*, 4> arguments = {name.data(), flag.data(), order.data(), nullptr};
  const int error = posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

NvmlOrder ReadNvmlOrder(std::string_view text) {
  const Json json = ParseJson(text).value_or(nullptr);
  NvmlOrder order{.options = {.library = TextAt(json, "library"), .driver_root = TextAt(json, "driverRoot")},
                  .attaches_all = At(json, "attachesAll") == true,
                  .task = Detached(At(json, "task"))};
  for (const Json& card : ItemsOf(At(json, "cards"))) {
    order.cards.push_back(
        {.index = static_cast<int>(IntegerOf(At(card, "index")).value_or(0)), .uuid = TextAt(card, "uuid")});
  }
  return order;
}

NvmlProcess::NvmlProcess(NvmlOrder order) : order_(std::move(order)), order_text_(WriteNvmlOrder(order_)) {
  if (KilledProcesses::Get().AreStuck(order_text_)) {
    error_ = Error{.cause = "earlier calls are stuck in the driver", .remedy = "reboot the node"};
    return;
  }
  std::array<int, 2> ends{};
  int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    socket_ = ends[0];
    error = SpawnHelper(order_.options.helper, order_text_, ends[1], pid_);
    close(ends[1]);
  }
  if (error == 0) return;
  pid_ = 0;
  error_ = Error{.cause = "the agent cannot start its NVML helper (" + ErrnoText(error) + ")",
                 .remedy = "raise its limits on memory and processes"};
}

NvmlProcess::~NvmlProcess() {
  if (socket_ >= 0) close(socket_);
  if (pid_ > 0) KilledProcesses::Get().Kill(pid_, order_text_);
}

NvmlProcess::News NvmlProcess::Read() {
  read_at_ = Clock::now();
  News news;
  std::array<char, 4096> block{};
  while (!error_) {
    const ssize_t size = recv(socket_, block.data(), block.size(), MSG_DONTWAIT);
    if (size == 0) {
      error_ = Error{.cause = "the agent's NVML helper has crashed",
                     .remedy = "check that nvidia-smi works on the node"};
    }
    if (size <= 0) break;
    unread_.append(block.data(), static_cast<std::size_t>(size));
    for (std::size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1))
      Take(ParseJson(std::string_view(unread_).substr(0, end)).value_or(nullptr), news);
  }
  return news;
}

void NvmlProcess::Take(const Json& message, News& news) {
  const int index = static_cast<int>(IntegerOf(At(message, "index")).value_or(0));
  if (At(message, "error").is_string()) {
    error_ = Error{.code = At(message, "notFound") == true ? Error::Code::kNotFound : Error::Code::kFailed,
                   .cause = TextAt(message, "error"),
                   .remedy = TextAt(message, "remedy")};
  }
  if (At(message, "warning").is_string()) news.why_no_xids[index] = TextAt(message, "warning");
  if (const auto xid = IntegerOf(At(message, "xid"))) {
    news.xids.push_back({.index = index, .number = static_cast<std::uint64_t>(*xid)});
    if (const auto instance = IntegerOf(At(message, "gpuInstance")); instance && *instance <= UINT16_MAX)
      news.xids.back().gpu_instance = static_cast<int>(*instance);
  }
  if (!At(message, "answer").is_null()) news.answer = Detached(At(message, "answer"));
  if (const auto count = IntegerOf(At(message, "count"))) {
    count_ = static_cast<int>(*count);
    progressed_at_ = read_at_;
  }
  if (!At(message, "report").is_object()) return;
  const CardReport& report = news.reports.emplace_back(ReadCardReport(At(message, "report")));
  if (heard_.insert_or_assign(report.index, read_at_).second) progressed_at_ = read_at_;
}

bool NvmlProcess::IsLate(int index, Duration deadline) const {
  if (error_) return true;
  if (!count_) return read_at_ - progressed_at_ > kStartDeadline;
  return read_at_ - (HasReported(index) ? heard_.at(index) : progressed_at_) > deadline;
}

}  // namespace gpuslice::agent
