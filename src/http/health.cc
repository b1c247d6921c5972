#include "http/health.h"

namespace gpuslice::http {

std::optional<Response> AnswerProbe(const std::string& path, const WhyNotReady& why_not_ready) {
  if (path != "/healthz" && path != "/readyz") return std::nullopt;
  const std::string why = path == "/readyz" ? why_not_ready() : "";
  return why.empty() ? Response{.body = "ok\n"} : Response{.status = 503, .body = why + "\n"};
}

Result<std::unique_ptr<Server>> ServeProbes(const std::string& address, int port, WhyNotReady why_not_ready) {
  if (port == 0) return nullptr;
  return Server::Start(
      {.address = address, .port = port},
      [why = std::move(why_not_ready)](const Request& request, const Respond& respond) {
        respond(AnswerProbe(request.path, why)
                    .value_or(Response{.status = 404, .body = "the routes are /healthz and /readyz\n"}));
      });
}

}  // namespace gpuslice::http
