#include "kube/config.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "kube/login.h"
#include "kube/subprocess.h"

namespace gpuslice::kube {
namespace {

using testing::HasSubstr;

constexpr std::string_view kClean = R"(current-context: c
contexts:
- name: c
  context: {cluster: k, user: u}
clusters:
- name: k
  cluster:
    server: https://example.test:6443
users:
- name: u
  user:
    token: secret
)";

std::string Replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result(text);
  for (std::size_t at = result.find(from); at != std::string::npos; at = result.find(from, at + to.size())) {
    result.replace(at, from.size(), to);
  }
  return result;
}

class Kubeconfig : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder); }
  void TearDown() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] std::string Save(const std::string& name, std::string_view text) const {
    std::ofstream(folder + name, std::ios::binary) << text;
    return folder + name;
  }

  // "SERVER AUTHORIZATION", or the error.
  [[nodiscard]] static std::string Summary(const ConfigSources& sources) {
    const auto config = LoadConfig(sources);
    if (!config) return config.error().Text();
    const auto credentials = Login(*config).Current({});
    return credentials ? config->server + " " + credentials->authorization : credentials.error().Text();
  }

  [[nodiscard]] std::string Read(std::string_view text) const {
    return Summary({.file = Save("config", text)});
  }

  std::string folder = testing::TempDir() + "gpuslice-kubeconfig-" + std::to_string(getpid()) + "/";
};

TEST_F(Kubeconfig, ReadsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xFF\xFE";
  for (const char c : kClean) utf16 += {c, '\0'};
  const std::string clean(kClean);
  for (const std::string& text :
       {clean, "\xEF\xBB\xBF" + clean, utf16, Replaced(clean, "\n", "\r\n"), Replaced(clean, "\n", "\r"),
        "# Mine\n\n---\n" + clean + "---\n", Replaced(clean, "server:", "Server:"),
        Replaced(clean, ":6443", ":6443/ "), Replaced(clean, "https://", ""),
        "shared: &login {token: secret}\n" + Replaced(clean, "token: secret", "<<: *login")}) {
    EXPECT_EQ(Read(text), "https://example.test:6443 Bearer secret") << text;
  }
}

TEST_F(Kubeconfig, ReadsJsonWithItsEscapesAndBooleans) {
  const auto config = LoadConfig({.file = Save("config", R"({"current-context": "\ud83d\ude80",
      "contexts": [{"name": "🚀", "context": {"cluster": "k"}}],
      "clusters": [{"name": "k", "cluster": {"server": "https://a.test", "insecure-skip-tls-verify": true}}]})")});
  EXPECT_TRUE(config.value().insecure);
}

TEST_F(Kubeconfig, TheFirstFileToSetAThingWins) {
  const std::string first = Save("first", "users: [{name: u, user: {tokenFile: token}}]");
  EXPECT_EQ(Save("token", "\xEF\xBB\xBFrotated\r\n"), folder + "token");
  const std::string last = Save("last", "current-context: other");
  EXPECT_EQ(
      Summary({.file_list = Save("empty", "") + ":" + first + ":" + Save("clean", kClean) + ":" + last}),
      "https://example.test:6443 Bearer rotated");
}

TEST_F(Kubeconfig, TakesOtherKindsOfLogin) {
  EXPECT_THAT(Read(Replaced(kClean, "token: secret", "{username: a, password: b}")), HasSubstr("Basic YTpi"));
  EXPECT_THAT(Read(Replaced(kClean, "token: secret", "auth-provider: {name: oidc, config: {id-token: t}}")),
              HasSubstr("Bearer t"));
}

TEST_F(Kubeconfig, AMistakeIsNamed) {
  const auto user = [&](std::string_view fields) { return Read(Replaced(kClean, "token: secret", fields)); };
  EXPECT_THAT(Read("a: [\nb: }"), HasSubstr("as YAML (line 2"));
  EXPECT_THAT(Read("just words"), HasSubstr("is not a kubeconfig"));
  EXPECT_THAT(Read(Replaced(kClean, "current-context: c", "")), HasSubstr("use-context (choose from c)"));
  EXPECT_THAT(Read(Replaced(kClean, "user: u", "user: v")), HasSubstr("has no user \"v\"; choose from u"));
  EXPECT_THAT(user("client-key-data: '!!'"), HasSubstr("is not base64"));
  EXPECT_THAT(user("client-key: gone.key"), HasSubstr("cannot read " + folder + "gone.key"));
  EXPECT_THAT(user("auth-provider: {name: gcp}"), HasSubstr("switch to an exec plugin"));
  EXPECT_THAT(user(R"(token: "a\r\nX-Other: b")"), HasSubstr("keep it on one line"));
  EXPECT_THAT(user("exec: {command: no-such-login, installHint: Install it.}"), HasSubstr("Install it."));
  EXPECT_THAT(user("exec: {command: 'false'}"), HasSubstr("exited with status 1"));
  EXPECT_THAT(user("exec: {command: echo, args: [hello]}"), HasSubstr("printed no ExecCredential"));
  EXPECT_THAT(user("exec: {command: 'yes'}"), HasSubstr("printed more than 1 MiB"));
}

TEST_F(Kubeconfig, InputPastALimitIsRefused) {
  EXPECT_THAT(Summary({.file = "/dev/zero"}), HasSubstr("larger than the limit of 16 MiB"));
  EXPECT_THAT(Read("a: " + std::string(40, '[') + std::string(40, ']')),
              HasSubstr("nested more than 32 deep"));
  EXPECT_THAT(Read("a: &a [*a]"), HasSubstr("nested more than 32 deep"));
  std::string laughs = "l0: &l0 " + std::string(10'000, 'x') + "\n";
  for (int i = 1; i < 30; ++i) {
    laughs += Replaced(Replaced("lN: &lN [*lM, *lM]\n", "N", std::to_string(i)), "M", std::to_string(i - 1));
  }
  EXPECT_THAT(Read(laughs), HasSubstr("expand to more than 64 MiB"));
}

TEST_F(Kubeconfig, APluginsLoginIsKeptUntilItExpires) {
  const auto runs_for_two_calls = [&](const std::string& expiry) {
    const std::string counter = Save("runs", "");
    const std::string script = "echo >>" + counter +
                               R"(; echo '{"status": {"token": "t", "expirationTimestamp": ")" + expiry +
                               "\"}}'";
    Login login({.exec = ExecPlugin{.command = "sh", .arguments = {"-c", script}}});
    EXPECT_TRUE(login.Current({}) && login.Current({}));
    return std::filesystem::file_size(counter);
  };
  EXPECT_EQ(runs_for_two_calls("2200-01-01T00:00:00Z"), 1);
  EXPECT_EQ(runs_for_two_calls("2001-01-01T00:00:00Z"), 2);
}

std::string OutcomeOf(const std::string& script) {
  const Result<std::string> output = RunForOutput(
      {.command = {"sh", "-c", script}, .variables = {{"HOME", "a=b"}}, .timeout = std::chrono::minutes(1)},
      {});
  return output ? *output : output.error().Text();
}

TEST(Subprocess, GivesItsOutputOrHowItEnded) {
  EXPECT_EQ(OutcomeOf("cat; echo $HOME"), "a=b\n");
  EXPECT_EQ(OutcomeOf("head -c 1048576 /dev/zero"), std::string(1 << 20, '\0'));
  EXPECT_EQ(OutcomeOf("exec yes"), "printed more than 1 MiB");
  EXPECT_EQ(OutcomeOf("exit 3"), "exited with status 3");
  EXPECT_EQ(OutcomeOf("kill -9 $$"), "was killed by signal 9");
  for (const char* missing : {"gpuslice-no-such-login", "/no/such/login"}) {
    EXPECT_EQ(ErrorText(RunForOutput({.command = {missing}}, {})),
              "could not be started (No such file or directory)");
  }
}

TEST(Subprocess, DoesNotWaitForAChildThatKeepsItsOutputOpen) {
  const std::string browser = OutcomeOf("sleep 999 2>/dev/null & echo $!");
  EXPECT_EQ(kill(std::stoi(browser), SIGKILL), 0);
}

TEST(Subprocess, OneThatHangsIsEnded) {
  EXPECT_EQ(ErrorText(RunForOutput({.command = {"sleep", "999"}, .timeout = Duration(1)}, {})),
            "did not finish in time");
}

}  // namespace
}  // namespace gpuslice::kube
