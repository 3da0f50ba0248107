// A strip of output rows, and the work that follows every sampler: reading the operands, applying the steps, and
// calling the writer.
//
// A GPU takes each pixel through all the steps, which are compiled in. The CPU takes a chunk of pixels through one step
// at a time.
#pragma once

#include "read.h"
#include "scratch.h"
#include "vector.h"
#include "write.h"

namespace {

// Up to CHUNK pixels of one output row. Each channel has its own row of Reals.
struct Chunk {
    Real* pixels[MAX_COMPONENTS];
    Real* operands;  // This has a row for each value in Operands, in the order given below.
    int count;
};

constexpr int SECOND_ROW = 0, SHARES_ROW = 4, OVERLAID_ROW = 6, COVERAGE_ROW = 10, OPERAND_ROWS = 11;

// Applies a step of StepKind K to the first Count channels of a chunk. With ThenClamp, it also applies the next step,
// which must be a CLAMP of the same channels.
template <int K, int Count, bool ThenClamp = false>
void run_step(const Real* step_numbers, const Chunk& given) {
    // With copies, the compiler knows that the stores below cannot change them. The chunk is not passed by value,
    // because the caller's wide copy of fields that it has just written would wait for every earlier store.
    const Chunk chunk = given;
    Real numbers[STEP_NUMBERS];
    memcpy(numbers, step_numbers, sizeof numbers);
    const Real white = ThenClamp ? step_numbers[STEP_NUMBERS] : 0;
    for (int x = 0; x < chunk.count; x += LANES) {
        // The compiler drops the loads that this step does not use.
        const auto operand = [&](int row) { return load(chunk.operands + row * CHUNK_PITCH + x); };
        Reals pixel[MAX_COMPONENTS];
        Operands<Reals> operands;
        UNROLL for (int c = 0; c < MAX_COMPONENTS; ++c) {
            pixel[c] = load(chunk.pixels[c] + x);
            operands.second[c] = operand(SECOND_ROW + c);
            operands.overlaid[c] = operand(OVERLAID_ROW + c);
        }
        UNROLL for (int c = 0; c < 2; ++c) operands.shares[c] = operand(SHARES_ROW + c);
        operands.coverage = operand(COVERAGE_ROW);
        apply_step<K, Count>(numbers, pixel, operands);
        if constexpr (ThenClamp) apply_step<CLAMP, Count>(&white, pixel, operands);
        UNROLL for (int c = 0; c < Count; ++c) store(chunk.pixels[c] + x, pixel[c]);
    }
}

// Applies a step of colour.h from pixel x, N vectors at a time, while that many remain. Returns where it stopped.
template <int K, int N>
INLINE int run_colour_step_from(int x, const Real* numbers, const Chunk& chunk) {
    for (; x + (N - 1) * LANES < chunk.count; x += N * LANES) {
        Reals pixels[N][MAX_COMPONENTS];
        UNROLL for (int i = 0; i < 3 * N; ++i) pixels[i / 3][i % 3] = load(chunk.pixels[i % 3] + x + i / 3 * LANES);
        apply_colour_step<K, N>(numbers, pixels);
        UNROLL for (int i = 0; i < 3 * N; ++i) store(chunk.pixels[i % 3] + x + i / 3 * LANES, pixels[i / 3][i % 3]);
    }
    return x;
}

template <int K>
void run_colour_step(const Real* numbers, const Chunk& given) {
    const Chunk chunk = given;
    constexpr int TOGETHER = K == GAMMA || K == ROLL_OFF ? 4 : 2;
    run_colour_step_from<K, 1>(run_colour_step_from<K, TOGETHER>(0, numbers, chunk), numbers, chunk);
}

INLINE void fill_row(Real* row, int count, Real value) {
    for (int x = 0; x < count; x += LANES) store(row + x, splat<Reals>(value));
}

// Output rows top .. bottom - 1 of one frame. One thread converts them, with its own scratch memory.
class Strip {
  public:
    const Work& work;
    const size_t frame;
    const int top, bottom;
    Arena arena;
    const Writer writer;

    INLINE Strip(const Work& work, size_t frame, int top, int bottom, Byte* scratch)
        : work(work),
          frame(frame),
          top(top),
          bottom(bottom),
          arena(scratch),
          writer(work, frame, top, bottom, arena),
          operands_(arena.take<Real>(OPERAND_ROWS * CHUNK_PITCH)) {
        const Structure& structure = work.structure;
        channels_used_ = structure.layouts[RESULT].count;
        for (int s = 0; s < structure.step_count; ++s) {
            const Step& step = structure.steps[s];
            const bool reads_alpha = step.kind == PREMULTIPLY || step.kind == UNPREMULTIPLY || step.kind == FLATTEN;
            const bool reads_colour = step.kind == MATRIX || step.kind >= PQ;
            channels_used_ = larger(channels_used_, reads_alpha    ? 4
                                                    : reads_colour ? larger(step.count, 3)
                                                                   : step.count);
            with_constant<SCALE, MATRIX, CLAMP, PREMULTIPLY, UNPREMULTIPLY, FLATTEN, FILL, MIX, MASK, WEIGH, OVERLAY>(
                step.kind, [&](auto K) {
                    with_constant<1, 2, 3, 4>(step.count, [&](auto N) { steps_[s] = run_step<K.value, N.value>; });
                });
#ifndef GPUCONV_DOUBLE
            with_constant<PQ, HLG, GAMMA, ROLL_OFF, SRGB, LINEARISE, POWER, FROM_PQ, TO_PQ, TO_HLG>(
                step.kind, [&](auto K) { steps_[s] = run_colour_step<K.value>; });
#endif
            // A colour matrix is usually followed by a clamp, and one visit to the pixels serves both.
            if (step.kind == CLAMP && step.count == 3 && s > 0 && steps_[s - 1] == run_step<MATRIX, 3>) {
                steps_[s - 1] = run_step<MATRIX, 3, true>, steps_[s] = nullptr;
            }
        }
    }

    INLINE Real* coverage() const { return operands_ + COVERAGE_ROW * CHUNK_PITCH; }

    // Applies the steps to pixels x .. x + count - 1 of row y, and writes them. `rows` has a row for each source
    // component, `pitch` Reals apart. A warp must either say that all the pixels are `covered`, or have
    // filled in `coverage()`.
    INLINE void apply_steps_and_write(Real* rows, size_t pitch, int x, int y, int count, bool covered = false) const {
        const Structure& structure = work.structure;
        const Chunk chunk = {{rows, rows + pitch, rows + 2 * pitch, rows + 3 * pitch}, operands_, count};
        for (int c = structure.layouts[SOURCE].count; c < channels_used_; ++c) {
            fill_row(chunk.pixels[c], count, c == 3 ? work.pass.opaque : 0);
        }
        read_operand(SECOND, x, y, count, operands_ + SECOND_ROW * CHUNK_PITCH);
        read_operand(SHARES, x, y, count, operands_ + SHARES_ROW * CHUNK_PITCH);
        for (int s = 0; s < structure.step_count; ++s) {
            // FILL and OVERLAY are skipped in a chunk where they would change nothing.
            const int kind = structure.steps[s].kind;
            if (kind == FILL && (structure.sampler == WARP ? covered : !find_coverage(x, y, count))) continue;
            if (kind == OVERLAY && !read_overlay(x, y, count)) continue;
            if (steps_[s]) steps_[s](static_cast<const Real*>(work.numbers) + s * STEP_NUMBERS, chunk);
        }
        writer.write(chunk.pixels, x, y, count);
    }

  private:
    // Reads `count` pixels of a role into `rows`, with one row for each component.
    INLINE void read_operand(int role, int x, int y, int count, Real* rows) const {
        const Layout& layout = work.structure.layouts[role];
        for (int c = 0; c < layout.count; ++c) {
            const Channel& channel = work.pass.channels[role][c];
            const SourceRows row = {
                sample_at(channel, frame, x, y), channel.column_stride, 0, layout.shift, nullptr, 1};
            sum_rows(layout.type, row, count, rows + c * CHUNK_PITCH);
        }
    }

    struct Span {
        int left, right;  // These count from the start of the chunk.
    };

    // Returns which of the pixels x .. x + count - 1 of row y lie inside a box.
    static INLINE Span span_of(const Box& box, int x, int y, int count) {
        if (y < box.top || y >= box.bottom) return {0, 0};
        const int left = smaller(larger(box.left - x, 0), count);
        return {left, larger(smaller(box.right - x, count), left)};
    }

    // Returns whether any pixel lies outside the picture. If one does, this fills in `coverage()`.
    INLINE bool find_coverage(int x, int y, int count) const {
        const Span inside = span_of(work.pass.picture, x, y, count);
        if (inside.right - inside.left == count) return false;
        fill_row(coverage(), count, 0);
        fill_row(coverage() + inside.left, inside.right - inside.left, 1);
        fill_row(coverage() + inside.right, LANES, 0);
        return true;
    }

    // Returns whether any pixel lies under the overlay. If one does, this reads the overlay's pixels.
    INLINE bool read_overlay(int x, int y, int count) const {
        const Box& box = work.pass.overlay;
        const Span under = span_of(box, x, y, count);
        if (under.left == under.right) return false;
        Real* rows = operands_ + OVERLAID_ROW * CHUNK_PITCH;
        if (under.right - under.left < count) {
            for (int c = 0; c < MAX_COMPONENTS; ++c) fill_row(rows + c * CHUNK_PITCH, count, 0);
        }
        // If this reads less than a vector, it writes zeros after the pixels.
        read_operand(OVERLAID, x + under.left - box.left, y - box.top, under.right - under.left, rows + under.left);
        return true;
    }

    Real* const operands_;
    int channels_used_;  // The steps and the writer read this many channels.
    void (*steps_[MAX_STEPS])(const Real*, const Chunk&) = {};
};

}  // namespace
