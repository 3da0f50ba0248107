// Runs a grid, one block at a time. In a block with shared memory each thread is a fibre, which runs until
// it reaches a barrier or ends; so a missing barrier shows as a read of what was never written.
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
long long emulated_shared_bytes;  // for tracing.py

namespace {

constexpr size_t STACK_BYTES = 64 * 1024;

typedef void* Place[5];  // for __builtin_setjmp, which unlike swapcontext makes no system call

struct Fibre {
    Place place;
    bool started, ended;
    alignas(16) char stack[STACK_BYTES];
};

Fibre fibres[1024];
Fibre* running;
Place scheduler;
void (*kernel)(const void*);
const void* argument;
const char* fault;

[[gnu::noinline]] void jump(Place to) { __builtin_longjmp(to, 1); }

[[gnu::noinline]] void pause_fibre() {
    if (!__builtin_setjmp(running->place)) jump(scheduler);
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
    if (fibre.started) jump(fibre.place);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fibre.stack, 0, STACK_BYTES};
    makecontext(&context, run_fibre, 0);
    fibre.started = true;
    setcontext(&context);
}

void become(unsigned thread, const Dim3& block) {
    threadIdx = {thread % block.x, thread / block.x % block.y, thread / block.x / block.y};
}

void run_with_barriers(const std::vector<unsigned>& order, const Dim3& block) {
    for (const unsigned thread : order) {
        Fibre& fibre = fibres[thread];
        fibre.started &= fibre.ended;  // a fault may have left it inside a kernel
        fibre.ended = false;
    }
    for (size_t ended = 0; ended == 0;) {
        for (const unsigned thread : order) {
            become(thread, block);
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

// `ordering` is 0 for forwards, 1 for backwards, and otherwise the seed of a shuffle. Gives a fault, or null.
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
            memset(shared, 0xff, shared_bytes);  // NaN
            run_with_barriers(order, *block);
        } else {
            for (const unsigned thread : order) {
                become(thread, *block);
                kernel(argument);
            }
        }
    }
    return fault;
}
