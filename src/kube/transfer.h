#pragma once

#include <curl/curl.h>

#include <array>
#include <memory>

#include "kube/call.h"
#include "kube/login.h"

namespace gpuslice::kube {

// One try of a Call, as a libcurl handle. `config` and `call` must outlive it.
class Transfer {
 public:
  Transfer(const Config& config, const Credentials& credentials, const Call& call, Duration timeout);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() = default;

  [[nodiscard]] CURL* handle() const { return handle_.get(); }

  // Call it once, with the result that libcurl reported.
  Reply Finish(CURLcode result);

 private:
  using List = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

  static std::size_t OnData(char* data, std::size_t size, std::size_t count, void* self);
  bool Receive(std::string_view data);
  [[nodiscard]] int Status() const;
  void SetAddress();
  void SetProxy(std::string_view host);
  void SetTls(const Credentials& credentials);
  void SetHeaders(const Credentials& credentials);

  const Config& config_;
  const Call& call_;
  List headers_{nullptr, curl_slist_free_all};
  List connect_to_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::string body_;
  bool ended_by_caller_ = false;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_{curl_easy_init(), curl_easy_cleanup};
};

}  // namespace gpuslice::kube
