#include "cli/complete.h"

#include <iostream>

#include "api/fields/fields.h"
#include "base/text.h"
#include "cli/cluster.h"

namespace gpuslice::cli {
namespace {

// A shell waits for this, so whatever fails gives no names.
std::vector<std::string> NamesFor(const Flags::Completion& completion) {
  const std::string resource =
      ValueOf({{"pod", "pods"}, {"node", "nodes"}, {"--namespace", "namespaces"}}, completion.wanted);
  if (resource.empty() && completion.wanted != "--context") return {};
  const auto given = [&](const char* flag) { return ValueOf(completion.given, flag); };
  const auto connection = Connect({.kubeconfig = given("--kubeconfig"),
                                   .context = given("--context"),
                                   .as_user = given("--as"),
                                   .as_groups = SplitList(given("--as-group")),
                                   .ns = given("--namespace")});
  if (!connection) return {};
  if (resource.empty()) return connection->all_contexts;
  const kube::Collection collection{
      .resource = resource, .ns = resource == "pods" ? connection->home : "", .page_size = 500};
  const auto name = [](const Json& object) { return TextAt(object, "metadata", "name"); };
  return kube::ListAs<std::string>(*connection->client, collection, std::chrono::seconds(5), name)
      .value_or({});
}

}  // namespace

int RunCompletion(const Flags& flags, std::vector<std::string> typed) {
  if (typed.empty()) typed.emplace_back();
  if (const std::size_t equals = typed.back().find('=');
      typed.back().starts_with('-') && equals != std::string::npos) {
    const std::string value = typed.back().substr(equals + 1);
    typed.back().resize(equals);
    typed.push_back(value);
  }
  const Flags::Completion completion = flags.Complete(typed);
  for (const std::string& word : completion.words.empty() ? NamesFor(completion) : completion.words) {
    if (word.starts_with(typed.back())) std::cout << Printable(word) << '\n';
  }
  const std::vector<std::string> file_flags = {"--kubeconfig", "--filename", "--pods", "--nodes", "--plot"};
  // Cobra's directives: 0 lets the shell offer files, and 4 does not.
  std::cout << (std::ranges::contains(file_flags, completion.wanted) ? ":0\n" : ":4\n");
  return 0;
}

}  // namespace gpuslice::cli
