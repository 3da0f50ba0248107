// The sampler for formats whose samples share bytes. A thread converts a square patch, as in direct.cu.

// Reads the components of sample x of row y. A sample beyond the end of the row comes from the last block.
INLINE void unpack_pixel(const Arguments& pass, int x, int y, Real (&pixel)[MAX_COMPONENTS]) {
    constexpr unsigned per_block = PASS.blocks.samples[0];
    Block<PASS.blocks.bytes> block;
    block.load(block_at(pass.channels[SOURCE][0], blockIdx.z, smaller(x / per_block, (pass.width - 1) / per_block), y));
    for_each_index<PASS.layouts[SOURCE].count>([&](auto component) {
        constexpr int c = decltype(component)::value;
        int code = 0;
        for_each_index<per_block>([&](auto sample) {
            constexpr int s = decltype(sample)::value;
            constexpr Field field = PASS.blocks.fields[c][s];
            const int high = widened(block.bits_at(field.start, field.bits), field.bits);
            if (x % per_block == s) code = high << field.low_bits | block.bits_at(field.low_start, field.low_bits);
        });
        pixel[c] = to_real(code);
    });
}

template <bool Whole>
INLINE void unpack_patches(const Launch& launch) {
    convert_own_patch<PATCH, !Whole>(launch, [&](int x, int y) {
        UNROLL for (int r = 0; r < PATCH; ++r) {
            const int row = Whole ? y + r : smaller(y + r, launch.pass.height - 1);
            Real pixels[PATCH][MAX_COMPONENTS];
            UNROLL for (int i = 0; i < PATCH; ++i) unpack_pixel(launch.pass, x + i, row, pixels[i]);
            apply_steps<PATCH, Whole>(launch, blockIdx.z, x, row, pixels);
            write_patch_row<!Whole>(launch, x, y, r, pixels);
        }
    });
}

extern "C" __global__ void __launch_bounds__(STAGED_THREADS) unpack(const Launch launch) {
    unpack_patches<false>(launch);
}

// This kernel needs whole patches, and every operand must be aligned.
extern "C" __global__ void __launch_bounds__(PATCH_THREADS) unpack_whole(const Launch launch) {
    unpack_patches<true>(launch);
}
