// Runs a grid, one block at a time. In a block with shared memory each thread is a fibre, which runs until
// it reaches a barrier or ends. A missing barrier therefore shows as a read of memory that was never written.
#define EMULATOR_RUNTIME
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "../../../kernels/cpu/threads.h"
#include "shim.h"

Dim3 threadIdx, blockIdx, blockDim;
void* emulated_shared;
long long emulated_shared_bytes;  // tracing.py reads this.

namespace {

constexpr size_t STACK_BYTES = 64 * 1024;

typedef void* JumpBuffer[5];  // This is for __builtin_setjmp, which makes no system call, unlike swapcontext.

struct Fibre {
    JumpBuffer jump_buffer;
    bool started, ended;
    alignas(16) char stack[STACK_BYTES];
};

Fibre fibres[1024];
Fibre* running;
JumpBuffer scheduler;
void (*kernel)(const void*);
const void* argument;
const char* fault;

[[gnu::noinline]] void jump(JumpBuffer to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void pause_fibre() {
    if (!__builtin_setjmp(running->jump_buffer)) jump(scheduler);
}

// A fibre that has ended its kernel waits for the next.
void run_fibre() {
    for (;;) {
        kernel(argument);
        running->ended = true;
        pause_fibre();
    }
}

[[gnu::noinline]] void resume(Fibre& fibre) {
    running = &fibre;
    if (__builtin_setjmp(scheduler)) return;
    if (fibre.started) jump(fibre.jump_buffer);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibre.stack, 0, STACK_BYTES};
    makecontext(&context, run_fibre, 0);
    fibre.started = true;
    setcontext(&context);
}

void set_thread_index(unsigned thread, const Dim3& block) {
    threadIdx = {thread % block.x, thread / block.x % block.y, thread / block.x / block.y};
}

void run_with_barriers(const std::vector<unsigned>& order, const Dim3& block) {
    for (const unsigned thread : order) {
        Fibre& fibre = fibres[thread];
        fibre.started &= fibre.ended;  // A fault may have left it inside a kernel.
        fibre.ended = false;
    }
    for (size_t ended = 0; ended == 0;) {
        for (const unsigned thread : order) {
            set_thread_index(thread, block);
            resume(fibres[thread]);
            ended += running->ended;
        }
        if (ended != 0 && ended != order.size()) emulated_fault("only some threads of a block reached a barrier");
    }
    running = nullptr;
}

}  // namespace

void emulated_fault(const char* message) { fault = fault ? fault : message; }

void __syncthreads() {
    if (running) {
        pause_fibre();
    } else {
        emulated_fault("a barrier in a kernel that was launched with no shared memory");
    }
}

// Runs one launch, and returns the message of its first fault, or null. `ordering` is the order of the threads: 0 is
// forwards, 1 is backwards, and any other number is the seed of a shuffle.
extern "C" const char* emulate(void (*entry)(const void*), const void* launch, const Dim3* grid, const Dim3* block,
                               void* shared, size_t shared_bytes, unsigned ordering) {
    const FloatRules rules;
    kernel = entry;
    argument = launch;
    fault = nullptr;
    emulated_shared = shared;
    emulated_shared_bytes = shared_bytes;
    blockDim = *block;

    std::vector<unsigned> order(block->x * block->y * block->z);
    std::iota(order.begin(), order.end(), 0u);
    if (ordering == 1) std::reverse(order.begin(), order.end());
    if (ordering > 1) std::shuffle(order.begin(), order.end(), std::mt19937(ordering));

    const size_t blocks = size_t(grid->x) * grid->y * grid->z;
    for (size_t i = 0; i < blocks && !fault; ++i) {
        const size_t index = ordering == 0 ? i : blocks - 1 - i;
        blockIdx = {unsigned(index % grid->x), unsigned(index / grid->x % grid->y),
                    unsigned(index / grid->x / grid->y)};
        if (shared_bytes) {
            memset(shared, 0xff, shared_bytes);  // As floats, these bytes are NaN.
            run_with_barriers(order, *block);
        } else {
            for (const unsigned thread : order) {
                set_thread_index(thread, *block);
                kernel(argument);
            }
        }
    }
    return fault;
}
