// Another preloaded library that wraps a function by RTLD_NEXT, and a program that tries it and dlerror.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef AS_LIBRARY

pid_t getppid(void) {
  pid_t (*next)(void) = (pid_t (*)(void))dlsym(RTLD_NEXT, "getppid");
  return next == getppid ? -1 : 1000000000 + (next() >= 0);
}

#else

static void look_up(const char* name) {
  const void* found = dlsym(RTLD_DEFAULT, name);
  const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe)
  printf("%s: %s, %s\n", name, found != NULL ? "found" : "missing",
         error == NULL ? "no error" : strstr(error, name));
}

int main(void) {
  printf("%d\n", (int)getppid());
  look_up("puts");
  look_up("no_such_function");
  look_up("cuInit");
  look_up("nvmlDeviceGetMemoryInfo");
  return 0;
}

#endif
