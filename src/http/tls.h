#pragma once

#include <openssl/types.h>

#include <memory>
#include <mutex>
#include <string>

#include "base/result.h"

namespace gpuslice::http {

// The certificate that a server shows. It can be replaced while the server runs, from any thread.
class TlsIdentity {
 public:
  // Takes PEM, with the server's own certificate first. A pair that does not match changes nothing.
  Result<> Set(const std::string& chain, const std::string& key);

  [[nodiscard]] bool IsSet() const;

  // Null until it is set. The caller owns it.
  [[nodiscard]] SSL* NewSession() const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<SSL_CTX> context_;
};

}  // namespace gpuslice::http
