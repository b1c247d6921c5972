// What Debian's GoogleTest takes from a newer glibc than the one that we link against. Only tests link this.
#include <cstdlib>

extern "C" {

char __libc_single_threaded = 0;

// C23's versions differ only in reading the prefix 0b.
long __isoc23_strtol(const char* text, char** end, int base) { return std::strtol(text, end, base); }
unsigned long long __isoc23_strtoull(const char* text, char** end, int base) {
  return std::strtoull(text, end, base);
}
}
