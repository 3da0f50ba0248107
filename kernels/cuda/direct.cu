// The direct sampler, which upsamples chroma but does not resize.
//
// A thread converts a square patch. That way a CUDA warp reads and writes whole cache lines, and a chroma sample is
// loaded once for all the pixels that use it.

// Returns pixel i of a patch along one axis. samples(j) must also give a neighbour before index 0 and after the last.
template <int Shift, int Before, int After, class Samples>
INLINE Real upsample(int i, Samples samples) {
    const int j = i >> Shift;
    if constexpr (Shift == 0)
        return samples(j);
    else
        return i % 2 == 0 ? interpolate_quarters(samples(j), samples(j - 1), Before)
                          : interpolate_quarters(samples(j), samples(j + 1), After);
}

template <int G>
using PatchWindow = Window<G, (PATCH >> PASS.across[G].shift), (PATCH >> PASS.down[G].shift)>;

// Fills in the components of grid G for row r of a patch.
template <int G>
INLINE void sample_row(const PatchWindow<G>& window, int r, Real (&pixels)[PATCH][MAX_COMPONENTS]) {
    for_each_component<SOURCE, G>([&](auto index) {
        constexpr int c = decltype(index)::value;
        constexpr Upsampling across = PASS.across[G], down = PASS.down[G];
        constexpr int columns = PATCH >> across.shift;
        Real line[columns + 2];
        UNROLL for (int i = 0; i < columns + 2; ++i) {
            line[i] = upsample<down.shift, down.before, down.after>(
                r, [&](int j) { return window.template sample<c>(i - 1, j); });
        }
        UNROLL for (int i = 0; i < PATCH; ++i) {
            pixels[i][c] = upsample<across.shift, across.before, across.after>(i, [&](int j) { return line[j + 1]; });
        }
    });
}

template <bool Whole, bool Staged>
INLINE void convert_patches(const Launch& launch) {
    convert_own_patch<PATCH, Staged>(launch, [&](int x, int y) {
        constexpr int shifts[] = {PASS.across[0].shift, PASS.down[0].shift, PASS.across[1].shift, PASS.down[1].shift};
        PatchWindow<0> first(launch.pass, x >> shifts[0], y >> shifts[1]);
        PatchWindow<1> second(launch.pass, x >> shifts[2], y >> shifts[3]);
        load_windows<Whole>(launch, blockIdx.z, first, second);
        UNROLL for (int r = 0; r < PATCH; ++r) {
            Real pixels[PATCH][MAX_COMPONENTS];
            sample_row<0>(first, r, pixels);
            sample_row<1>(second, r, pixels);
            // A row below the picture repeats the operands of the last row. It is staged, but never written.
            const int row = Whole ? y + r : smaller(y + r, launch.pass.height - 1);
            apply_steps<PATCH, Whole>(launch, blockIdx.z, x, row, pixels);
            write_patch_row<Staged>(launch, x, y, r, pixels);
        }
    });
}

// This kernel handles any size and any operands.
extern "C" __global__ void __launch_bounds__(STAGED_THREADS) direct(const Launch launch) {
    convert_patches<false, true>(launch);
}

// This kernel needs whole patches and aligned inputs. The result may be rotated, mirrored or unaligned.
extern "C" __global__ void __launch_bounds__(STAGED_THREADS) direct_staged(const Launch launch) {
    convert_patches<true, true>(launch);
}

// This kernel needs whole patches, and every operand must be aligned.
extern "C" __global__ void __launch_bounds__(PATCH_THREADS) direct_whole(const Launch launch) {
    convert_patches<true, false>(launch);
}
