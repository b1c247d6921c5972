#include <absl/synchronization/mutex.h>

// Under TSan, Abseil's header calls this, and the prebuilt library lacks it.
#ifdef ABSL_HAVE_THREAD_SANITIZER
void absl::Mutex::Dtor() {}
#endif
