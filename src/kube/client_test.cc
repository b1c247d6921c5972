#include "kube/client.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>

namespace gpuslice::kube {
namespace {

using namespace std::chrono_literals;

// Only ever reached by a test that fails.
constexpr auto kPatience = 20s;

// A server on loopback that says nothing until the test has it answer.
class ScriptedServer {
 public:
  ScriptedServer() {
    auto* const generic = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    EXPECT_EQ(bind(listener_, generic, size), 0);
    EXPECT_EQ(listen(listener_, 4), 0);
    EXPECT_EQ(getsockname(listener_, generic, &size), 0);
  }
  ScriptedServer(const ScriptedServer&) = delete;
  ScriptedServer& operator=(const ScriptedServer&) = delete;
  ~ScriptedServer() {
    close(connection_);
    close(listener_);
  }

  [[nodiscard]] std::string Url() const {
    return "http://127.0.0.1:" + std::to_string(ntohs(address_.sin_port));
  }

  std::string AwaitRequest() {
    close(connection_);
    connection_ = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC);
    std::string request;
    for (char next = 0; !request.ends_with("\r\n\r\n") && read(connection_, &next, 1) == 1;) request += next;
    return request;
  }

  void Answer() const {
    constexpr std::string_view kReply = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}";
    EXPECT_EQ(write(connection_, kReply.data(), kReply.size()), std::ssize(kReply));
  }

 private:
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int connection_ = -1;
};

std::future<Reply> Begin(Client& client, Call call) {
  const auto reply = std::make_shared<std::promise<Reply>>();
  client.Send(std::move(call), [reply](Reply result) { reply->set_value(std::move(result)); });
  return reply->get_future();
}

// The program prints what the test writes to `pipe`. Opening that returns once the program runs.
class ClientWithLoginProgram : public testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0); }
  void TearDown() override { std::filesystem::remove(pipe); }

  const std::string pipe = testing::TempDir() + "login-" + std::to_string(getpid());
  ScriptedServer server;
  Client client{std::make_shared<Login>(
      Config{.server = server.Url(), .exec = ExecPlugin{.command = "cat", .arguments = {pipe}}})};
};

TEST_F(ClientWithLoginProgram, ACallInFlightEndsWhileTheProgramRunsForAnother) {
  std::future<Reply> first = Begin(client, {.path = "/first"});
  std::ofstream(pipe) << R"({"status":{"token":"old","expirationTimestamp":"2020-01-01T00:00:00Z"}})";
  EXPECT_THAT(server.AwaitRequest(), testing::HasSubstr("Bearer old"));

  std::future<Reply> second = Begin(client, {.path = "/second"});
  std::ofstream second_login(pipe);
  server.Answer();
  ASSERT_EQ(first.wait_for(kPatience), std::future_status::ready);
  EXPECT_EQ(first.get().value_or(""), "{}");

  second_login << R"({"status":{"token":"new"}})";
  second_login.close();
  EXPECT_THAT(server.AwaitRequest(), testing::HasSubstr("Bearer new"));
  server.Answer();
  EXPECT_EQ(second.get().value_or(""), "{}");
}

TEST_F(ClientWithLoginProgram, StoppingEndsTheProgramAndFailsTheCallsThatWaitForIt) {
  std::future<Reply> waiting = Begin(client, {.path = "/"});
  const std::ofstream endless_login(pipe);
  client.Stop();
  ASSERT_EQ(waiting.wait_for(0s), std::future_status::ready);
  EXPECT_FALSE(waiting.get().error().sent);
}

TEST(Client, ASilentCallFailsLongBeforeItsTimeout) {
  const ScriptedServer server;
  Client client(std::make_shared<Login>(Config{.server = server.Url()}));
  std::future<Reply> watch = Begin(client, {.path = "/", .timeout = 1h, .most_silence = 1s});
  ASSERT_EQ(watch.wait_for(kPatience), std::future_status::ready);
  EXPECT_THAT(watch.get().error().message, testing::HasSubstr("no answer from the API server"));
}

}  // namespace
}  // namespace gpuslice::kube
