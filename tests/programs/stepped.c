// Goes once through every step of the ledger, for a test that runs it one instruction at a time.
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
int cuInit(unsigned flags);
int cuCtxCreate_v2(void** context, unsigned flags, int device);
int cuMemAlloc_v2(unsigned long long* address, size_t size);
int cuMemFree_v2(unsigned long long address);
// NOLINTEND(readability-identifier-naming)

int main(void) {
  void* context = NULL;
  unsigned long long address = 0;
  if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0 || raise(SIGSTOP) != 0) return 2;
  const int as_expected = cuInit(0) == 0 && cuCtxCreate_v2(&context, 0, 0) == 0 &&
                          cuMemAlloc_v2(&address, (size_t)1 << 30) == 0 &&
                          cuMemAlloc_v2(&address, (size_t)1 << 40) == 2 && cuMemFree_v2(address) == 0;
  return as_expected ? 0 : 1;
}
