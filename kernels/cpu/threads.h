// Runs strips of work on several threads, which all follow the same floating-point rules as a GPU.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <system_error>
#include <thread>
#include <vector>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// While this object exists, its thread rounds to nearest and flushes subnormals, whatever the caller had set.
class FloatRules {
  public:
    FloatRules() : saved_(get()) { set(RULES); }
    ~FloatRules() { set(saved_); }
    FloatRules(const FloatRules&) = delete;
    FloatRules& operator=(const FloatRules&) = delete;

  private:
#if defined(__x86_64__)
    static constexpr uint64_t RULES = 0x9fc0;  // MXCSR: flush subnormal results and inputs to zero, and never trap.
    static uint64_t get() { return _mm_getcsr(); }
    static void set(uint64_t rules) { _mm_setcsr(static_cast<unsigned>(rules)); }
#elif defined(__aarch64__)
    static constexpr uint64_t RULES = 1 << 24;  // FPCR: flush subnormals to zero.
    static uint64_t get() {
        uint64_t rules;
        asm volatile("mrs %0, fpcr" : "=r"(rules));
        return rules;
    }
    static void set(uint64_t rules) { asm volatile("msr fpcr, %0" : : "r"(rules)); }
#else
#error "gpuconv builds on x86-64 and 64-bit Arm"
#endif
    uint64_t saved_;
};

// The total processor time of the threads that `for_each_strip` has started for this thread.
inline thread_local std::atomic<uint64_t> helper_nanoseconds{0};

// Calls body(strip, thread) for every strip, on up to `threads` threads. The calling thread is number 0. The others end
// before this returns, so a forked process inherits none.
template <class Body>
void for_each_strip(size_t strips, size_t threads, Body body) {
    std::atomic<size_t> next{0};
    const auto drain = [&](size_t thread) {
        const FloatRules rules;
        for (size_t strip; (strip = next.fetch_add(1, std::memory_order_relaxed)) < strips;) body(strip, thread);
    };
    const auto help = [&, &spent = helper_nanoseconds](size_t thread) {
        drain(thread);
        timespec used;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        spent += uint64_t(used.tv_sec) * 1'000'000'000 + used.tv_nsec;
    };
    std::vector<std::thread> helpers;
    helpers.reserve(threads - 1);
    try {
        for (size_t thread = 1; thread < threads; ++thread) helpers.emplace_back(help, thread);
    } catch (const std::system_error&) {
        // The threads that did start share all the strips.
    }
    drain(0);
    for (std::thread& helper : helpers) helper.join();
}
