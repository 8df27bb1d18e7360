#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace uniquant::detail {

/// Gives this thread IEEE defaults for a scope: round to nearest, subnormals kept, no traps.
/// Linking with -ffast-math flushes subnormals in the whole process, which would change codes.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

#if defined(__x86_64__) || defined(_M_X64)
  // <cfenv> would also save the x87 state, which takes longer than quantizing a small tensor.
  DefaultFloatEnvironment() noexcept {
    if (differs()) _mm_setcsr(default_controls);
  }
  ~DefaultFloatEnvironment() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned default_controls = 0x1f80;
  static constexpr unsigned status_flags = 0x3f;

  [[nodiscard]] bool differs() const noexcept {
    return (saved_ & ~status_flags) != default_controls;
  }

  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatEnvironment() noexcept {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace uniquant::detail
