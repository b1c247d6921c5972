#include "webhook/certificate.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <array>

#include "http/openssl.h"

namespace gpuslice::webhook {
namespace {

constexpr long kClockSkewSeconds = 3600;

bool IsAddress(const std::string& host) {
  std::array<unsigned char, sizeof(in6_addr)> address{};
  return inet_pton(host.contains(':') ? AF_INET6 : AF_INET, host.c_str(), address.data()) == 1;
}

bool Extend(X509* certificate, int kind, const std::string& value) {
  const http::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str()));
  return extension && X509_add_ext(certificate, extension.get(), -1) == 1;
}

std::string TextIn(const http::Buffer& buffer) {
  char* text = nullptr;
  const long size = BIO_get_mem_data(buffer.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

}  // namespace

Result<KeyPair> MakeSelfSigned(const std::string& host, std::chrono::seconds lifetime) {
  const http::Key key(EVP_EC_gen("P-256"));
  const http::Certificate made(X509_new());
  const http::Buffer certificate_text(BIO_new(BIO_s_mem()));
  const http::Buffer key_text(BIO_new(BIO_s_mem()));
  std::uint64_t serial = 0;
  const auto failed = FailedError("OpenSSL cannot make a certificate for \"" + host + "\"");
  if (!key || !made || !certificate_text || !key_text ||
      RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) != 1)
    return failed;

  X509* certificate = made.get();
  // Clients look an authority up by its name, and trust two of ours during a renewal.
  const std::string name = fmt::format("gpuslice webhook {:016x}", serial);
  const bool done =
      X509_set_version(certificate, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1U) == 1 &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0) == 1 &&
      X509_set_issuer_name(certificate, X509_get_subject_name(certificate)) == 1 &&
      X509_gmtime_adj(X509_getm_notBefore(certificate), -kClockSkewSeconds) != nullptr &&
      X509_gmtime_adj(X509_getm_notAfter(certificate), lifetime.count()) != nullptr &&
      X509_set_pubkey(certificate, key.get()) == 1 &&
      Extend(certificate, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
      Extend(certificate, NID_key_usage, "critical,digitalSignature,keyCertSign") &&
      Extend(certificate, NID_ext_key_usage, "serverAuth") &&
      Extend(certificate, NID_subject_alt_name, (IsAddress(host) ? "IP:" : "DNS:") + host) &&
      X509_sign(certificate, key.get(), EVP_sha256()) > 0 &&
      PEM_write_bio_X509(certificate_text.get(), certificate) == 1 &&
      PEM_write_bio_PrivateKey(key_text.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) == 1;
  if (!done) return failed;
  return KeyPair{.certificate = TextIn(certificate_text), .key = TextIn(key_text)};
}

bool WillServe(const KeyPair& pair, const std::string& host, std::chrono::seconds from_now) {
  const std::vector<http::Certificate> chain = http::ReadCertificates(pair.certificate);
  const http::Key key = http::ReadKey(pair.key);
  if (chain.empty() || !key) return false;
  X509* certificate = chain.front().get();
  const int is_for_host = IsAddress(host)
                              ? X509_check_ip_asc(certificate, host.c_str(), 0)
                              : X509_check_host(certificate, host.data(), host.size(), 0, nullptr);
  return is_for_host == 1 && X509_check_private_key(certificate, key.get()) == 1 &&
         ASN1_TIME_cmp_time_t(X509_get0_notAfter(certificate), std::time(nullptr) + from_now.count()) > 0;
}

}  // namespace gpuslice::webhook
