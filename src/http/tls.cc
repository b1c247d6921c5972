#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "http/openssl.h"

namespace gpuslice::http {

Result<> TlsIdentity::Set(const std::string& chain, const std::string& key) {
  const std::vector<Certificate> certificates = ReadCertificates(chain);
  if (certificates.empty()) return FailedError("the certificate is not PEM text");
  const Key private_key = ReadKey(key);
  if (!private_key) return FailedError("the key is not PEM text, or needs a password");

  const std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  bool usable =
      context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1 &&
      SSL_CTX_use_cert_and_key(context.get(), certificates[0].get(), private_key.get(), nullptr, 1) == 1;
  for (std::size_t i = 1; usable && i < certificates.size(); ++i) {
    usable = SSL_CTX_add1_chain_cert(context.get(), certificates[i].get()) == 1;
  }
  ERR_clear_error();
  if (!usable) return FailedError("the key does not belong to the certificate, or is too weak");
  const std::scoped_lock lock(mutex_);
  context_ = context;
  return {};
}

bool TlsIdentity::IsSet() const {
  const std::scoped_lock lock(mutex_);
  return context_ != nullptr;
}

SSL* TlsIdentity::NewSession() const {
  const std::scoped_lock lock(mutex_);
  return context_ ? SSL_new(context_.get()) : nullptr;
}

}  // namespace gpuslice::http
