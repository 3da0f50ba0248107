// The arithmetic of a warp: where it reads the source, and with what weights.
//
// A source point is computed in float64 (type D), which is precise enough for any size or perspective. It is then kept
// as a whole number and a float fraction. Besides what maths.h asks for, the target defines
//     floor_of(f or d), to_int(f), to_real(i), any_lane(comparison)

// Coordinates are clamped to this magnitude, so that every index fits an int.
constexpr double MAX_COORDINATE = 0x1p30;
// A denominator that is at most this fraction of its terms is zero apart from rounding, so its point is on the horizon.
constexpr double ON_HORIZON = 0x1p-40;
// Simple matrices put many points half way between two samples, give or take the last bit. All of those round up.
constexpr float HALF_WAY = 0.5f - 0x1p-20f;

// A position in the source, in samples of grid 0.
template <class D>
struct Point {
    D x;
    D y;
    D in_front;  // This is 1 in front of the horizon, and 0 on or behind it.
};

// Returns the product of row r of the warp's matrix and (x, y, 1).
template <class D>
INLINE D matrix_row_at(const Warp& warp, int r, D x, double y) {
    const double* m = warp.matrix + 3 * r;
    return multiply_add(splat<D>(m[0]), x, splat<D>(multiply_add(m[1], y, m[2])));
}

// Returns the source point of output pixel (x, y).
template <class D>
INLINE Point<D> source_point(const Warp& warp, D x, double y) {
    const auto row = [&](int r) { return matrix_row_at(warp, r, x, y); };
    const auto clamped = [](D value) {
        const D low = value > splat<D>(-MAX_COORDINATE) ? value : splat<D>(-MAX_COORDINATE);
        return low < splat<D>(MAX_COORDINATE) ? low : splat<D>(MAX_COORDINATE);
    };
    if (!warp.projective) return {clamped(row(0)), clamped(row(1)), splat<D>(1.0)};
    const D denominator = row(2), inverse = 1.0 / denominator;
    const auto absolute = [](double value) { return value < 0 ? -value : value; };
    const D horizon = splat<D>(ON_HORIZON * multiply_add(absolute(warp.matrix[7]), y, absolute(warp.matrix[8])));
    return {clamped(row(0) * inverse), clamped(row(1) * inverse), denominator > horizon ? splat<D>(1.0) : D{}};
}

// A position along one axis, split into its floor and the fraction that remains.
template <class F, class I>
struct Coordinate {
    I whole;
    F fraction;
};

// Returns how much of a point lies inside an axis of `samples` samples, from 0 to 1.
template <class F, class I>
INLINE F coverage_along(Coordinate<F, I> at, int samples, bool nearest) {
    if (nearest) {
        const I index = at.fraction >= splat<F>(HALF_WAY) ? at.whole + 1 : at.whole;
        return (index >= 0) & (index < samples) ? splat<F>(1.0f) : F{};
    }
    const F from_start = to_real(at.whole + 1) + at.fraction, to_end = to_real(samples - at.whole) - at.fraction;
    return clamp_to(from_start < to_end ? from_start : to_end, 1);
}

// Returns how much of an output pixel shows the picture, from 0 to 1. The rest of it shows the fill colour.
template <class F, class I>
INLINE F coverage_at(const Arguments& pass, Coordinate<F, I> x, Coordinate<F, I> y, F in_front, bool nearest) {
    if (pass.warp.border != BORDER_FILL) return in_front;
    const Grid& grid = pass.grids[0];
    return coverage_along(x, grid.x.samples, nearest) * coverage_along(y, grid.y.samples, nearest) * in_front;
}

// The samples that a point reads along one axis, and their weights.
template <int Taps, class F, class I>
struct Footprint {
    I index[Taps];  // Every index lies inside the plane.
    F weight[Taps];
    bool crosses_border;  // If this is false, the indices are consecutive.
};

// Moves the indices that lie outside the plane to the samples that the Border gives for them.
template <int Taps, class F, class I>
INLINE void apply_border(Footprint<Taps, F, I>& footprint, int samples, int border) {
    if (border == BORDER_FILL || border == BORDER_CLAMP) {
        UNROLL for (int t = 0; t < Taps; ++t) {
            const I low = footprint.index[t] > 0 ? footprint.index[t] : I{};
            footprint.index[t] = low < samples ? low : splat<I>(samples - 1);
        }
        return;
    }
    const int period = border == BORDER_MIRROR ? 2 * samples : samples;
    I phase = footprint.index[0] % period;
    phase = phase < 0 ? phase + period : phase;
    UNROLL for (int t = 0; t < Taps; ++t) {
        footprint.index[t] = phase < samples ? phase : period - 1 - phase;
        phase = phase + 1 < period ? phase + 1 : I{};
    }
}

// Returns the footprint on `axis` of a coordinate of the full-resolution grid. Taps is 1 (nearest), 2 (linear) or 4
// (cubic, where `cubic` is Keys' parameter a).
template <int Taps, class F, class I>
INLINE Footprint<Taps, F, I> footprint_along(Coordinate<F, I> at, const Axis& axis, int border, float cubic) {
    if (axis.shift) {
        const int block = 1 << axis.shift;
        const float scale = axis.shift == 1 ? 0.5f : 0.25f;
        const F within = (to_real(at.whole & (block - 1)) + at.fraction + axis.offset) * scale;
        const F whole = floor_of(within);
        at = {(at.whole >> axis.shift) + to_int(whole), within - whole};
    }
    Footprint<Taps, F, I> footprint;
    const F after = at.fraction, before = 1.0f - after;
    if constexpr (Taps == 1) {
        footprint.index[0] = after >= splat<F>(HALF_WAY) ? at.whole + 1 : at.whole;
        footprint.weight[0] = splat<F>(1.0f);
    } else if constexpr (Taps == 2) {
        footprint.weight[0] = before;
        footprint.weight[1] = after;
    } else {
        const auto inner = [&](F x) {
            return multiply_add(multiply_add(splat<F>(cubic + 2), x, splat<F>(-3 - cubic)), x * x, splat<F>(1.0f));
        };
        const F outer = after * before * cubic;
        footprint.weight[0] = outer * before;
        footprint.weight[1] = inner(after);
        footprint.weight[2] = inner(before);
        footprint.weight[3] = outer * after;
    }
    if constexpr (Taps > 1) {
        UNROLL for (int t = 0; t < Taps; ++t) footprint.index[t] = at.whole + (t + 1 - Taps / 2);
    }
    footprint.crosses_border = any_lane((footprint.index[0] < 0) | (footprint.index[Taps - 1] >= axis.samples));
    if (footprint.crosses_border) apply_border(footprint, axis.samples, border);
    return footprint;
}

// Returns the weighted sum over two footprints. sample(i, j) must give the sample at x.index[i], y.index[j].
template <int Taps, class F, class I, class Sample>
INLINE F interpolate(const Footprint<Taps, F, I>& x, const Footprint<Taps, F, I>& y, Sample sample) {
    if constexpr (Taps == 1) return sample(0, 0);
    F total = {};
    UNROLL for (int j = 0; j < Taps; ++j) {
        F line = x.weight[0] * sample(0, j);
        UNROLL for (int i = 1; i < Taps; ++i) line = multiply_add(x.weight[i], sample(i, j), line);
        total = j == 0 ? y.weight[0] * line : multiply_add(y.weight[j], line, total);
    }
    return total;
}
