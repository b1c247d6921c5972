#include "kube/subprocess.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/readable_pipe.hpp>
#include <boost/process/v2/environment.hpp>
#include <boost/process/v2/process.hpp>
#include <boost/process/v2/stdio.hpp>
#include <sys/wait.h>

#include <csignal>
#include <map>

#include "base/files.h"

// Boost 1.83, which the arm64 build uses, leaves this definition out of its headers.
#ifdef BOOST_PROCESS_V2_HEADER_ONLY
#include <boost/process/v2/impl/environment.ipp>
#endif

namespace gpuslice::kube {
namespace {

namespace asio = boost::asio;
namespace bp = boost::process::v2;

constexpr std::size_t kMostOutput = std::size_t{1} << 20;

// Our threads block the shutdown signals; the child must not inherit that.
struct UnblockSignals {
  // NOLINTNEXTLINE(readability-identifier-naming): Boost calls it by this name.
  static bp::error_code on_exec_setup(bp::default_process_launcher& /*launcher*/,
                                      const bp::filesystem::path& /*program*/,
                                      const char* const*& /*arguments*/) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    return {};
  }
};

Result<bp::process> Start(asio::io_context& context, const Subprocess& process, asio::readable_pipe& output) {
  const std::string& name = process.command.front();
  const auto program =
      name.contains('/') ? bp::filesystem::path(name) : bp::environment::find_executable(name);
  if (program.empty()) return FailedError("could not be started (" + ErrnoText(ENOENT) + ")");
  std::map<std::string, std::string> variables;
  for (const auto& entry : bp::environment::current())
    variables[entry.key().string()] = entry.value().string();
  for (const auto& [key, value] : process.variables) variables[key] = value;
  // Boost 1.83 closes a stream that is assigned later, and throws unless it is given an executor.
  bp::process_stdio streams = process.inherits_stdin ? bp::process_stdio{.out = output}
                                                     : bp::process_stdio{.in = nullptr, .out = output};
  bp::error_code failure;
  bp::process child =
      bp::default_process_launcher()(asio::any_io_executor(context.get_executor()), failure, program,
                                     std::vector(process.command.begin() + 1, process.command.end()), streams,
                                     bp::process_environment(variables), UnblockSignals());
  if (failure) return FailedError("could not be started (" + failure.message() + ")");
  return child;
}

}  // namespace

Result<std::string> RunForOutput(const Subprocess& process, const std::stop_token& stop) {
  const Time deadline = Clock::now() + process.timeout;
  std::string output;
  asio::io_context context;
  asio::readable_pipe pipe(context);
  Result<bp::process> child = Start(context, process, pipe);  // Its destructor kills it.
  if (!child) return std::unexpected(child.error());

  // The buffer is longer than what has been read into it.
  std::size_t size = 0;
  asio::async_read(
      pipe, asio::dynamic_buffer(output, kMostOutput + 1),
      [&](const bp::error_code& error, std::size_t so_far) {
        size = so_far;
        return asio::transfer_all()(error, so_far);
      },
      [](const bp::error_code&, std::size_t) {});
  // It waits for the process rather than the pipe's end: a browser that a login opened may keep the pipe.
  const auto keeps_running = asio::make_work_guard(context);
  bp::error_code ignored;
  while (size <= kMostOutput && child->running(ignored)) {
    if (Clock::now() >= deadline || stop.stop_requested()) return UnavailableError("did not finish in time");
    context.run_for(std::chrono::milliseconds(10));
  }
  context.poll();
  if (size > kMostOutput) return TooLargeError("printed more than 1 MiB");
  const int status = child->native_exit_code();
  if (!WIFEXITED(status)) return FailedError("was killed by signal " + std::to_string(WTERMSIG(status)));
  if (WEXITSTATUS(status) != 0)
    return FailedError("exited with status " + std::to_string(WEXITSTATUS(status)));
  return output.substr(0, size);
}

}  // namespace gpuslice::kube
