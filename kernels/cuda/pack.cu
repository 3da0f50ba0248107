// Writes a format whose samples share bytes. A thread makes one block. Samples beyond the picture are zero.

extern "C" __global__ void __launch_bounds__(PATCH_THREADS) pack(const Launch launch) {
    const Arguments& pass = launch.pass;
    const int column = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= pass.width || y >= pass.height) return;
    constexpr bool scales = PASS.step_count > 0;
    constexpr unsigned ones = PASS.blocks.ones;
    Block<PASS.blocks.bytes> block;
    block.words[0] = ones;
    for_each_index<PASS.layouts[SOURCE].count>([&](auto component) {
        constexpr int c = decltype(component)::value;
        constexpr int per_block = PASS.blocks.samples[c], grid = PASS.layouts[SOURCE].components[c].grid;
        const Row<SOURCE, c, false> row(pass, blockIdx.z, y);
        for_each_index<per_block>([&](auto sample) {
            constexpr Field field = PASS.blocks.fields[c][decltype(sample)::value];
            const int x = column * per_block + decltype(sample)::value;
            if (x >= pass.grids[grid].x.samples) return;
            const unsigned code = field_code(row.load(x), scales ? launch.numbers[0] : nullptr, c, field.bits);
            block.words[field.start / 32] |= code << field.start % 32;
        });
    });
    block.store(block_at(pass.channels[RESULT][0], blockIdx.z, column, y));
}
