#pragma once

#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>
#include <string_view>
#include <vector>

// Owners and readers of OpenSSL's objects.
namespace gpuslice::http {

template <class T, auto Free>
struct Freeing {
  void operator()(T* object) const { Free(object); }
};
template <class T, auto Free>
using Owned = std::unique_ptr<T, Freeing<T, Free>>;

using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Buffer = Owned<BIO, BIO_free>;

// Every certificate of a PEM text, in order.
std::vector<Certificate> ReadCertificates(std::string_view pem);

// Null if the text has no key, or one that needs a password.
Key ReadKey(std::string_view pem);

}  // namespace gpuslice::http
