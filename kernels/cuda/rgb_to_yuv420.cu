// The RGB_TO_YUV420 sampler. It reads each RGB pixel once, for both luma and the downsampled chroma.
//
// A thread converts a patch of YUV420_PATCH_WIDTH x PATCH pixels. Chroma sample i is the sum of a window of pixels,
// with the weights and in the order of the separable sampler. Where the window leaves the picture it repeats the edge,
// and the weight there is zero.
//
//     pixels     2i-1     2i  2i+1     2i+2
//              `before'               `after'    These two are read only if the structure says so.

constexpr int CHROMA_COLUMNS = YUV420_PATCH_WIDTH / 2, CHROMA_ROWS = PATCH / 2;
constexpr int WINDOW = 4;
constexpr int COLOURS = PASS.layouts[SOURCE].count;

// The weights of outputs first .. first + N - 1. The table is indexed by [tap][output], and is padded to whole patches.
template <int N>
struct WindowWeights {
    Words<N * sizeof(float)> taps[WINDOW];

    INLINE WindowWeights(const Axis& axis, int first) {
        const unsigned outputs = (axis.samples + YUV420_PATCH_WIDTH - 1u) / YUV420_PATCH_WIDTH * CHROMA_COLUMNS;
        UNROLL for (int tap = 0; tap < WINDOW; ++tap) {
            const float* from = static_cast<const float*>(axis.weights) + (tap * outputs + first);
            taps[tap] = *reinterpret_cast<const Words<N * sizeof(float)>*>(from);
        }
    }

    // Adds one tap of output n to `sum`. `first` is the lowest tap in use, which starts the sum.
    INLINE void add(int n, int tap, int first, Real sample, Real& sum) const {
        const Real weight = from_bits(taps[tap].words[n]);
        sum = tap == first ? weight * sample : multiply_add(weight, sample, sum);
    }
};

// Converts the patch whose first pixel is (x, y).
template <bool Whole>
INLINE void convert_patch(const Launch& launch, int x, int y) {
    // The taps in use are left .. right horizontally, and top .. bottom vertically.
    constexpr int left = 1 - PASS.across[0].before, right = 2 + PASS.across[0].after;
    constexpr int top = 1 - PASS.down[0].before, bottom = 2 + PASS.down[0].after;
    const Arguments& pass = launch.pass;
    const WindowWeights<CHROMA_ROWS> down(pass.grids[0].y, y / 2);
    Window<0, YUV420_PATCH_WIDTH, PATCH> window(pass, x, y);
    load_windows<Whole>(launch, blockIdx.z, window);

    // Below, line r is row y + r - 1 of the source, and its sample i comes from column x + i - 1.
    Real columns[CHROMA_ROWS][COLOURS][YUV420_PATCH_WIDTH + 2];
    UNROLL for (int r = top; r <= PATCH - 2 + bottom; ++r) {
        Real line[COLOURS][YUV420_PATCH_WIDTH + 2];
        for_each_index<COLOURS>([&](auto index) {
            constexpr int c = decltype(index)::value;
            UNROLL for (int i = 0; i < YUV420_PATCH_WIDTH + 2; ++i) line[c][i] = window.sample<c>(i - 1, r - 1);
        });
        UNROLL for (int n = 0; n < CHROMA_ROWS; ++n) {
            const int tap = r - 2 * n;
            if (tap < top || tap > bottom) continue;
            UNROLL for (int c = 0; c < COLOURS; ++c) {
                UNROLL for (int i = 0; i < YUV420_PATCH_WIDTH + 2; ++i) {
                    down.add(n, tap, top, line[c][i], columns[n][c][i]);
                }
            }
        }
        if (r < 1 || r > PATCH) continue;
        Real luma[YUV420_PATCH_WIDTH][MAX_COMPONENTS] = {};
        UNROLL for (int i = 0; i < YUV420_PATCH_WIDTH; ++i) {
            UNROLL for (int c = 0; c < COLOURS; ++c) luma[i][c] = line[c][i + 1];
            apply_step<MATRIX, 1>(launch.numbers[0], luma[i], Operands<Real>{});
        }
        write_patch_row<!Whole>(launch, x, y, r - 1, luma);
    }

    const WindowWeights<CHROMA_COLUMNS> across(pass.grids[0].x, x / 2);
    UNROLL for (int n = 0; n < CHROMA_ROWS; ++n) {
        Real chroma[CHROMA_COLUMNS][MAX_COMPONENTS] = {};
        UNROLL for (int i = 0; i < CHROMA_COLUMNS; ++i) {
            UNROLL for (int c = 0; c < COLOURS; ++c) {
                UNROLL for (int tap = left; tap <= right; ++tap) {
                    across.add(i, tap, left, columns[n][c][2 * i + tap], chroma[i][c]);
                }
            }
            apply_step<MATRIX, 3>(launch.numbers[0], chroma[i], Operands<Real>{});
        }
        write_patch_row<!Whole, 1>(launch, x, y, n, chroma);
    }
}

// This kernel handles any size and any operands.
extern "C" __global__ void __launch_bounds__(PATCH_THREADS) rgb_to_yuv420(const Launch launch) {
    convert_own_patch<YUV420_PATCH_WIDTH, true>(launch, [&](int x, int y) { convert_patch<false>(launch, x, y); });
}

// This kernel needs whole patches, and both operands must be aligned.
extern "C" __global__ void __launch_bounds__(PATCH_THREADS) rgb_to_yuv420_whole(const Launch launch) {
    convert_own_patch<YUV420_PATCH_WIDTH, false>(launch, [&](int x, int y) { convert_patch<true>(launch, x, y); });
}
