#include "kube/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/files.h"

namespace gpuslice::kube {
namespace {

std::vector<char*> ToArgv(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> MergedEnvironment(const Subprocess& process) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const auto& [name, value] : process.variables) {
    const std::string prefix = name + "=";
    std::erase_if(entries, [&](const std::string& entry) { return entry.starts_with(prefix); });
    entries.push_back(prefix + value);
  }
  return entries;
}

Result<pid_t> Spawn(Subprocess& process, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (!process.inherits_stdin) {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  // Our threads block the shutdown signals; the child must not inherit that.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::vector<std::string> environment = MergedEnvironment(process);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, process.command.front().c_str(), &actions, &attributes,
                                 ToArgv(process.command).data(), ToArgv(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return FailedError("could not be started (" + ErrnoText(error) + ")");
  return pid;
}

// Appends what arrives within a moment, and returns whether anything did. Sets `input` to -1 at its end.
bool ReadSome(pollfd& input, std::string& output) {
  if (poll(&input, 1, 10) <= 0) return false;
  std::array<char, 4096> block{};
  const ssize_t size = read(input.fd, block.data(), block.size());
  if (size <= 0) {
    input.fd = -1;
    return false;
  }
  output.append(block.data(), static_cast<std::size_t>(size));
  return true;
}

// Waits for the process rather than the pipe's end: a browser that a login opened may keep the pipe.
Result<std::string> Collect(pid_t pid, int pipe, Duration timeout, const std::stop_token& stop) {
  const Time deadline = Clock::now() + timeout;
  pollfd input{.fd = pipe, .events = POLLIN};
  std::string output;
  int status = 0;
  for (bool exited = false; ReadSome(input, output) || !exited;) {
    exited = exited || waitpid(pid, &status, WNOHANG) != 0;
    const bool too_long = output.size() > 1 << 20;
    if (!too_long && Clock::now() < deadline && !stop.stop_requested()) continue;
    if (!exited) {
      kill(pid, SIGKILL);
      waitpid(pid, &status, 0);
    }
    return too_long ? TooLargeError("printed more than 1 MiB") : UnavailableError("did not finish in time");
  }
  if (!WIFEXITED(status)) return FailedError("was killed by signal " + std::to_string(WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0) {
    return FailedError("exited with status " + std::to_string(WEXITSTATUS(status)));
  }
  return output;
}

}  // namespace

Result<std::string> RunForOutput(Subprocess process, const std::stop_token& stop) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return FailedError("could not be started (" + ErrnoText(errno) + ")");
  }
  const Result<pid_t> pid = Spawn(process, ends[1]);
  close(ends[1]);
  auto output = pid.and_then([&](pid_t child) { return Collect(child, ends[0], process.timeout, stop); });
  close(ends[0]);
  return output;
}

}  // namespace gpuslice::kube
