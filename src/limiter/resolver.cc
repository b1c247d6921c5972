// Besides linking to the driver, programs find its functions with dlsym and with cuGetProcAddress. Either way
// the driver is asked first, and an answer that is one of its exports is swapped for our hook of that name.
// So the version and the per-thread twin are always the driver's own choice.
#include <dlfcn.h>

#include <cstring>
#include <string_view>

#include "limiter/container.h"

namespace gpuslice::limiter {
namespace {

using Dlsym = void*(void*, const char*);

// Whatever this library exports under a name of the driver's is a hook.
void* HookNamed(const char* name) {
  const std::string_view text(name);
  return text.starts_with("cu") || text.starts_with("nvml") ? share::FindOwnExport(name) : nullptr;
}

Dlsym* RealDlsym() {
  static constinit std::atomic<void*> real = nullptr;
  if (real == nullptr) real = share::FindNextExport("dlsym");
  return reinterpret_cast<Dlsym*>(real.load());
}

void* DlsymOfHook(void* handle, const char* name) {
  void* const hook = HookNamed(name);
  const void* drivers = share::FindExport(LibraryOf(name), name);
  void* const answer = RealDlsym()(handle, name);
  // Without this library there would be no such function, or only a later library's.
  if (answer == hook && drivers == nullptr) {
    void* const volatile later = RealDlsym()(RTLD_NEXT, name);  // A tail call would mean the caller's next.
    return later;
  }
  return answer != nullptr && answer == drivers ? hook : answer;
}

void* NoDlsym(void* /*handle*/, const char* /*name*/) { return nullptr; }

void* SwapForHook(const char* symbol, void* answer) {
  static constinit std::atomic<bool> has_warned = false;
  constexpr std::size_t kLongestName = 96;
  const std::size_t length = std::strlen(symbol);
  if (answer == nullptr || length > kLongestName) return answer;
  bool is_hooked = false;
  for (const char* version : {"", "_v2", "_v3", "_v4"}) {
    for (const char* twin : {"", "_ptsz"}) {
      std::array<char, kLongestName + 16> name{};
      stpcpy(stpcpy(stpcpy(name.data(), symbol), version), twin);
      void* const hook = HookNamed(name.data());
      if (hook != nullptr && (answer == hook || answer == share::FindExport(LibraryOf(symbol), name.data())))
        return hook;
      is_hooked = is_hooked || hook != nullptr;
    }
  }
  if (is_hooked && !has_warned.exchange(true)) {
    Say("this driver has a version of %s that is newer than gpuslice, and may bypass its limits; upgrade "
        "gpuslice",
        symbol);
  }
  return answer;
}

CUresult Resolve(CUresult result, const char* symbol, void** function) {
  KeepCudaLoaded();
  if (result == CUDA_SUCCESS && symbol != nullptr && function != nullptr)
    *function = SwapForHook(symbol, *function);
  return result;
}

}  // namespace

// The function that answers a dlsym.
extern "C" [[gnu::used]] Dlsym* GpusliceChooseDlsym(void* handle, const char* name) {
  if (RealDlsym() == nullptr) return NoDlsym;
  return handle != RTLD_NEXT && name != nullptr && HookNamed(name) != nullptr ? DlsymOfHook : RealDlsym();
}

}  // namespace gpuslice::limiter

// RTLD_NEXT and RTLD_DEFAULT go by the caller's address, so dlsym must end in a jump, which C cannot promise.
#ifdef __aarch64__
asm(R"(
  .pushsection .text
  .balign 4
  .globl dlsym
  .type dlsym, %function
dlsym:
  .cfi_startproc
  bti c
  stp x29, x30, [sp, -32]!
  .cfi_adjust_cfa_offset 32
  .cfi_rel_offset x29, 0
  .cfi_rel_offset x30, 8
  mov x29, sp
  stp x0, x1, [sp, 16]
  bl GpusliceChooseDlsym
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x29, x30, [sp], 32
  .cfi_adjust_cfa_offset -32
  .cfi_restore x29
  .cfi_restore x30
  br x16
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#else
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call GpusliceChooseDlsym
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");
#endif

// These work whatever the state of the limit, so that a broken one is met, and explained, in cuInit.
// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
CUresult cuGetProcAddress(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags) {
  return gpuslice::limiter::Resolve(DRIVER(cuGetProcAddress)(symbol, pfn, cudaVersion, flags), symbol, pfn);
}

CUresult cuGetProcAddress_v2(const char* symbol, void** pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* symbolStatus) {
  return gpuslice::limiter::Resolve(
      DRIVER(cuGetProcAddress_v2)(symbol, pfn, cudaVersion, flags, symbolStatus), symbol, pfn);
}
// NOLINTEND(readability-identifier-naming)
