// The sampler for Bayer frames. A thread converts a square patch, and loads it with a border of two pixels.

template <bool Whole>
INLINE void demosaic_patches(const Launch& launch) {
    convert_own_patch<PATCH, !Whole>(launch, [&](int x, int y) {
        const Arguments& pass = launch.pass;
        const Mosaic& mosaic = pass.mosaic;
        // A patch starts at an even row and column, so the indices within it have the parity of the pixels.
        Real levels[PATCH + 4][PATCH + 4];
        UNROLL for (int r = 0; r < PATCH + 4; ++r) {
            const Row<SOURCE, 0, Whole> row(pass, blockIdx.z, reflected(y + r - 2, pass.height));
            UNROLL for (int i = 0; i < PATCH + 4; ++i) {
                levels[r][i] = sensor_level(mosaic, row.load(reflected(x + i - 2, pass.width)), gain_at(mosaic, i, r));
            }
        }
        UNROLL for (int r = 0; r < PATCH; ++r) {
            const bool is_red_row = (r & 1) == mosaic.red_y;
            Real pixels[PATCH][MAX_COMPONENTS];
            UNROLL for (int i = 0; i < PATCH; ++i) {
                const Neighbours<Real> around([&](int dx, int dy) { return levels[r + 2 + dy][i + 2 + dx]; });
                const bool is_green = ((i & 1) == mosaic.red_x) != is_red_row;
                const RowColours<Real> colours = is_green ? around.at_green() : around.at_red_or_blue();
                pixels[i][0] = from_sixteenths(mosaic, is_red_row ? colours.own : colours.other);
                pixels[i][1] = from_sixteenths(mosaic, colours.green);
                pixels[i][2] = from_sixteenths(mosaic, is_red_row ? colours.other : colours.own);
            }
            apply_steps<PATCH, Whole>(launch, blockIdx.z, x, Whole ? y + r : smaller(y + r, pass.height - 1), pixels);
            write_patch_row<!Whole>(launch, x, y, r, pixels);
        }
    });
}

extern "C" __global__ void __launch_bounds__(STAGED_THREADS) demosaic(const Launch launch) {
    demosaic_patches<false>(launch);
}

// This kernel needs whole patches, and every operand must be aligned.
extern "C" __global__ void __launch_bounds__(PATCH_THREADS) demosaic_whole(const Launch launch) {
    demosaic_patches<true>(launch);
}
