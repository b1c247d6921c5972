#include "http/openssl.h"

#include <openssl/err.h>

#include "base/text.h"

namespace gpuslice::http {
namespace {

Buffer Reading(std::string_view pem) {
  pem = Trim(pem);
  return Buffer(BIO_new_mem_buf(pem.empty() ? "" : pem.data(), static_cast<int>(pem.size())));
}

// OpenSSL's own would ask at the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

}  // namespace

std::vector<Certificate> ReadCertificates(std::string_view pem) {
  const Buffer text = Reading(pem);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(text.get(), nullptr, NoPassword, nullptr))
    certificates.emplace_back(next);
  ERR_clear_error();
  return certificates;
}

Key ReadKey(std::string_view pem) {
  Key key(PEM_read_bio_PrivateKey(Reading(pem).get(), nullptr, NoPassword, nullptr));
  ERR_clear_error();
  return key;
}

}  // namespace gpuslice::http
