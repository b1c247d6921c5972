#pragma once

// Finds functions in the libraries that are loaded, by reading their symbol tables. Unlike dlsym this needs
// no libdl, which a bare image may lack, and leaves dlerror as it is.
namespace gpuslice::share {

// In the library whose name starts with `library`, such as "libcuda.so". Null if either is missing.
void* FindExport(const char* library, const char* symbol);

void* FindOwnExport(const char* symbol);

// In the first library that was loaded after this one.
void* FindNextExport(const char* symbol);

// As this library was loaded.
const char* OwnPath();

}  // namespace gpuslice::share
