// The warp sampler: the points of a chunk first, then each bundle's samples at them. Included by loops.cpp.

struct Spot {
    Coordinate<Reals, Ints> x, y;
    Reals coverage;
};

constexpr int CHUNK_SPOTS = CHUNK / LANES;

INLINE Coordinate<Reals, Ints> split(Doubles low, Doubles high) {
    const Doubles low_whole = floor_of(low), high_whole = floor_of(high);
    return {joined_ints(low_whole, high_whole), joined_floats(low - low_whole, high - high_whole)};
}

void find_spots(const Work& work, int left, int y, int count, Spot* __restrict spots, Real* __restrict coverage) {
    const Arguments& pass = work.pass;
    const Warp warp = pass.warp;
    const bool nearest = work.structure.warp_taps[0] == 1;
    Doubles x = {};
    UNROLL for (int i = 0; i < LANES / 2; ++i) x[i] = left + i;
    for (int i = 0; i < count; i += LANES, x += LANES) {
        const Point<Doubles> low = source_point(warp, x, y), high = source_point(warp, x + LANES / 2, y);
        Spot& spot = spots[i / LANES];
        spot.x = split(low.x, high.x);
        spot.y = split(low.y, high.y);
        spot.coverage = coverage_at(pass, spot.x, spot.y, joined_floats(low.ahead, high.ahead), nearest);
        store(coverage + i, spot.coverage);
    }
}

// One bundle of one frame, and a row for each of its slots (null for one that holds no component).
struct Warped {
    const Byte* origin;
    long long column_stride;
    long long row_stride;
    int shift;
    int row_bytes;  // from the first sample of a row to the end of its last
    Grid grid;
    int border;
    float cubic;
    long long ahead;  // roughly where a point will be, some output rows further down
    Real* rows[MAX_COMPONENTS];
};

// Calls body(x, across, down) for each vector of the chunk that shows any of the picture.
template <int Taps, class Body>
INLINE void for_each_reach(const Warped& source, const Spot* spots, int count, Body body) {
    for (int x = 0; x < count; x += LANES) {
        const Spot& spot = spots[x / LANES];
        if (!any_lane(spot.coverage > 0)) continue;
        body(x, reach_along<Taps>(spot.x, source.grid.x, source.border, source.cubic),
             reach_along<Taps>(spot.y, source.grid.y, source.border, source.cubic));
    }
}

// For any strides.
template <int T, int Taps>
void warp_singly(const Warped source, const Spot* spots, int count) {
    for_each_reach<Taps>(source, spots, count, [&](int x, const auto& across, const auto& down) {
        for (int slot = 0; slot < MAX_COMPONENTS; ++slot) {
            if (!source.rows[slot]) continue;
            const Byte* origin = source.origin + slot * SAMPLE_BYTES<T>;
            store(source.rows[slot] + x, interpolate(across, down, [&](int i, int j) {
                      Ints elements = {};
                      for (int lane = 0; lane < LANES; ++lane) {
                          elements[lane] =
                              load_element<SAMPLE_BYTES<T>>(origin + down.index[j][lane] * source.row_stride +
                                                            across.index[i][lane] * source.column_stride);
                      }
                      return value_of<T>(elements, source.shift);
                  }));
        }
    });
}

#ifdef WITH_AVX2

// The bytes of Pixels neighbouring pixels, in as few gathers as hold them.
template <int T, int Period, int Pixels>
struct Gathered {
    static constexpr int SIZE = SAMPLE_BYTES<T>, WORDS = (Pixels * Period * SIZE + 3) / 4;
    Ints words[WORDS];

    // A word that would pass the row's end is read from earlier, and shifted.
    INLINE void read(const Warped& source, Ints column, Ints row_offset) {
        if constexpr (WORDS % 2 == 0) {
            const Ints first = column * (Period * SIZE);
            if (!any_lane(first > source.row_bytes - 4 * WORDS)) return read_pairs(source.origin, row_offset + first);
        }
        UNROLL for (int w = 0; w < WORDS; ++w) {
            const Ints wanted = column * (Period * SIZE) + 4 * w;
            const Ints held = wanted < source.row_bytes - 4 ? wanted : splat<Ints>(source.row_bytes - 4);
            const __m256i word =
                _mm256_i32gather_epi32(reinterpret_cast<const int*>(source.origin), raw(row_offset + held), 1);
            words[w] = ints(_mm256_srlv_epi32(word, raw((wanted - held) * 8)));
        }
    }

    // Plain loads of two words are quicker than two gathers.
    INLINE void read_pairs(const Byte* origin, Ints offsets) {
        alignas(32) volatile int at[LANES];  // through memory, which is quicker than extracting lanes
        *reinterpret_cast<volatile Ints*>(at) = offsets;
        UNROLL for (int w = 0; w < WORDS; w += 2) {
            const auto pair = [&](int lane) { return _mm256_set1_epi64x(load<long long>(origin + at[lane] + 4 * w)); };
            const auto four = [&](int lane) {
                return ints(_mm256_blend_epi32(_mm256_blend_epi32(pair(lane), pair(lane + 1), 0xcc),
                                               _mm256_blend_epi32(pair(lane + 4), pair(lane + 5), 0xcc), 0xf0));
            };
            const Ints low = four(0), high = four(2);
            words[w] = SHUFFLE(low, high, 0, 2, 8, 10, 4, 6, 12, 14);
            words[w + 1] = SHUFFLE(low, high, 1, 3, 9, 11, 5, 7, 13, 15);
        }
    }

    INLINE Reals sample(const Warped& source, int pixel, int slot) const {
        const int at = (pixel * Period + slot) * SIZE;
        const Words word = reinterpret_cast<Words>(words[at / 4]) >> 8 * (at % 4) & ~0u >> 8 * (4 - SIZE);
        return value_of<T>(reinterpret_cast<Ints>(word), source.shift);
    }
};

template <int T, int Taps, int Period>
void warp_gathering(const Warped source, const Spot* spots, int count) {
    for_each_reach<Taps>(source, spots, count, [&](int x, const auto& across, const auto& down) {
        const auto finish = [&](auto sample) {
            UNROLL for (int slot = 0; slot < Period; ++slot) {
                if (!source.rows[slot]) continue;
                store(source.rows[slot] + x,
                      interpolate(across, down, [&](int i, int j) { return sample(i, j, slot); }));
            }
        };
        const Ints offsets =
            down.index[Taps / 2] * int(source.row_stride) + across.index[0] * int(source.column_stride);
        UNROLL for (int lane = 0; lane < LANES; lane += 4) fetch_ahead(source.origin + offsets[lane], 1, source.ahead);
        if (Taps == 1 || !across.folded) {
            Gathered<T, Period, Taps> rows[Taps];
            UNROLL for (int j = 0; j < Taps; ++j) rows[j].read(source, across.index[0],
                                                               down.index[j] * int(source.row_stride));
            finish([&](int i, int j, int slot) { return rows[j].sample(source, i, slot); });
        } else {
            Gathered<T, Period, 1> pixels[Taps * Taps];
            for (int n = 0; n < Taps * Taps; ++n) {
                pixels[n].read(source, across.index[n % Taps], down.index[n / Taps] * int(source.row_stride));
            }
            finish([&](int i, int j, int slot) { return pixels[j * Taps + i].sample(source, 0, slot); });
        }
    });
}

// Where an affine warp's two taps of packed bytes lie well inside the picture, nothing needs folding, covering or
// holding, and a point goes straight to its samples. Two neighbouring pixels are one load.
template <int Period>
void warp_inside(const Warped source, const Warp warp, int left, int y, int count) {
    const auto pair_at = [](const Byte* at) { return _mm256_set1_epi64x(load<long long>(at)); };
    Doubles x = {};
    UNROLL for (int i = 0; i < LANES / 2; ++i) x[i] = left + i;
    alignas(32) int offsets[CHUNK];
    alignas(32) float fractions[2][CHUNK];
    for (int i = 0; i < count; i += LANES, x += LANES) {
        const auto along = [&](int r) { return split(along_row(warp, r, x, y), along_row(warp, r, x + LANES / 2, y)); };
        const Coordinate<Reals, Ints> across = along(0), down = along(1);
        store(offsets + i, down.whole * int(source.row_stride) + across.whole * Period);
        store(fractions[0] + i, across.fraction);
        store(fractions[1] + i, down.fraction);
    }
    for (int i = 0; i < count; i += LANES) {
        UNROLL for (int lane = 0; lane < LANES; lane += 4)
            fetch_ahead(source.origin + offsets[i + lane], 1, source.ahead);
        __m256i words[2][2];  // for each row, each point's first four bytes and its next four
        UNROLL for (int j = 0; j < 2; ++j) {
            const auto pair = [&](int lane) {
                return pair_at(source.origin + j * source.row_stride + offsets[i + lane]);
            };
            const auto four = [&](int lane) {
                return ints(_mm256_blend_epi32(_mm256_blend_epi32(pair(lane), pair(lane + 1), 0xcc),
                                               _mm256_blend_epi32(pair(lane + 4), pair(lane + 5), 0xcc), 0xf0));
            };
            const Ints low = four(0), high = four(2);
            words[j][0] = raw(SHUFFLE(low, high, 0, 2, 8, 10, 4, 6, 12, 14));
            words[j][1] = raw(SHUFFLE(low, high, 1, 3, 9, 11, 5, 7, 13, 15));
        }
        const auto reach = [&](int axis) {
            const Reals after = load(fractions[axis] + i);
            return Reach<2, Reals, Ints>{{}, {1.0f - after, after}, false};
        };
        UNROLL for (int slot = 0; slot < Period; ++slot) {
            if (!source.rows[slot]) continue;
            store(source.rows[slot] + i, interpolate(reach(0), reach(1), [&](int pixel, int j) {
                      const int at = pixel * Period + slot;
                      const Words word = reinterpret_cast<Words>(words[j][at / 4]);
                      if (at % 4 == 0 || at % 4 == 3)
                          return to_real(reinterpret_cast<Ints>(at % 4 ? word >> 24 : word & 0xff));
                      return to_real(pick_bytes(words[j][at / 4], ((LANE_NUMBERS & 3) * 4 + at % 4) | int(0x80808000)));
                  }));
        }
    }
}

// Of `count` outputs from `left`, the whole vectors that `warp_inside` can serve. Along a row, a point only moves one
// way.
INLINE void find_inside(const Warped& source, const Warp& warp, int left, int y, int count, int& first, int& end) {
    const auto is_inside = [&](int x) {
        const double across = along_row(warp, 0, double(left + x), y), down = along_row(warp, 1, double(left + x), y);
        return across >= 0 && across * source.column_stride <= source.row_bytes - 8 && down >= 0 &&
               down < source.grid.y.samples - 1 && across < source.grid.x.samples - 1;
    };
    first = 0, end = count / LANES * LANES;
    while (first < end && !is_inside(first)) first += LANES;
    while (first < end && !is_inside(end - 1)) end -= LANES;
}

#endif

typedef void (*WarpLoop)(Warped, const Spot*, int);

INLINE WarpLoop choose_warp_loop(int type, int taps, [[maybe_unused]] int period,
                                 [[maybe_unused]] const Warped& source) {
    WarpLoop loop = nullptr;
    with_constant<UINT8, UINT16, FLOAT32>(type, [&](auto T) {
        with_constant<1, 2, 4>(taps, [&](auto Taps) {
            constexpr int TYPE = decltype(T)::value, TAPS = Taps.value;
            loop = warp_singly<TYPE, TAPS>;
#ifdef WITH_AVX2
            const long long extent = magnitude(source.row_stride) * source.grid.y.samples + source.row_bytes;
            if (source.row_bytes < 4 || extent > 0x7fffffff) return;  // a gather's offsets have 32 bits
            with_constant<1, 2, 3, 4>(period, [&](auto P) { loop = warp_gathering<TYPE, TAPS, P.value>; });
#endif
        });
    });
    return loop;
}

// No processor foresees a slanting walk through rows. Perspective is ignored here, which can only cost time.
INLINE long long bytes_ahead(const Warp& warp, const Grid& grid, const Channel& channel) {
    const auto along = [&](int row, const Axis& axis, long long stride) {
        const double pixels = 4 * warp.matrix[3 * row + 1] / (warp.projective ? warp.matrix[8] : 1);
        const bool near = pixels > -axis.samples && pixels < axis.samples;
        return near ? static_cast<long long>(pixels) / (1 << axis.shift) * stride : 0;
    };
    return along(0, grid.x, channel.column_stride) + along(1, grid.y, channel.row_stride);
}

void convert_warp(Strip& strip) {
    const Work& work = strip.work;
    const Layout& layout = work.structure.layouts[SOURCE];
    Real* rows = strip.arena.take<Real>(MAX_COMPONENTS * CHUNK_PITCH);
    Spot* spots = strip.arena.take<Spot>(CHUNK_SPOTS);

    Bundle bundles[MAX_COMPONENTS];
    Warped sources[MAX_COMPONENTS];
    WarpLoop loops[MAX_COMPONENTS];
    const int bundle_count = find_bundles(work, bundles);
    for (int b = 0; b < bundle_count; ++b) {
        const Bundle& bundle = bundles[b];
        const Channel& channel = bundle.channel;
        const Grid& grid = work.pass.grids[bundle.grid];
        const int row_bytes = ((grid.x.samples - 1) * bundle.period + bundle.slots) * sample_bytes(layout.type);
        sources[b] = {sample_at(channel, strip.frame, 0, 0),
                      channel.column_stride,
                      channel.row_stride,
                      layout.shift,
                      row_bytes,
                      grid,
                      work.pass.warp.border,
                      work.pass.warp.cubic[bundle.grid],
                      bytes_ahead(work.pass.warp, grid, channel),
                      {}};
        for (int slot = 0; slot < bundle.slots; ++slot) {
            if (bundle.components[slot] >= 0) sources[b].rows[slot] = rows + bundle.components[slot] * CHUNK_PITCH;
        }
        loops[b] = choose_warp_loop(layout.type, work.structure.warp_taps[bundle.grid], bundle.period, sources[b]);
    }

#ifdef WITH_AVX2
    void (*inside)(Warped, Warp, int, int, int) = nullptr;
    const Grid& grid = sources[0].grid;
    if (bundle_count == 1 && layout.type == UINT8 && !work.pass.warp.projective && !grid.x.shift && !grid.y.shift) {
        with_constant<1, 3, 4>(bundles[0].period, [&](auto P) {
            if (loops[0] == warp_gathering<UINT8, 2, P.value>) inside = warp_inside<P.value>;
        });
    }
#endif

    // Down a strip before across it, so that a turned picture's cache lines are used again while they are near.
    for (int x = 0; x < work.pass.width; x += CHUNK) {
        const int count = smaller(CHUNK, work.pass.width - x);
        for (int y = strip.top; y < strip.bottom; ++y) {
            const auto anywhere = [&](int from, int end) {
                if (from == end) return;
                find_spots(work, x + from, y, end - from, spots, strip.coverage());
                for (int b = 0; b < bundle_count; ++b) loops[b](sources[b], spots, end - from);
                strip.finish(rows, CHUNK_PITCH, x + from, y, end - from);
            };
            int first = 0, end = 0;
#ifdef WITH_AVX2
            if (inside) find_inside(sources[0], work.pass.warp, x, y, count, first, end);
            if (first < end) {
                inside(sources[0], work.pass.warp, x + first, y, end - first);
                strip.finish(rows, CHUNK_PITCH, x + first, y, end - first, true);
            }
#endif
            anywhere(0, first < end ? first : count);
            anywhere(first < end ? end : count, count);
        }
    }
}
