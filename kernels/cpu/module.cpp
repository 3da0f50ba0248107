// The Python face of the CPU loops. It checks every extent, so that the loops need not.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "loops.h"
#include "threads.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

constexpr int STRIP_ROWS = 32;
constexpr int MAX_SIDE = 65535;
constexpr size_t CACHE_LINE = 64;

void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

bool within(int value, int low, int high) { return low <= value && value <= high; }

// Best first.
std::vector<std::pair<std::string, const Loops*>> usable_loops() {
    std::vector<std::pair<std::string, const Loops*>> usable;
#ifdef GPUCONV_HAS_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable.emplace_back("avx2", &avx2_loops);
#endif
    usable.emplace_back("portable", &portable_loops);
    return usable;
}

std::vector<std::string> instruction_sets() {
    std::vector<std::string> names;
    for (const auto& usable : usable_loops()) names.push_back(usable.first);
    return names;
}

const Loops& loops_for(const std::string& isa) {
    for (const auto& usable : usable_loops()) {
        if (usable.first == isa) return *usable.second;
    }
    throw std::invalid_argument("this processor does not run " + isa);
}

template <class Struct>
Struct from_bytes(const nb::bytes& bytes) {
    require(bytes.size() == sizeof(Struct), "a struct has the wrong size: rebuild the extension");
    Struct value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

void check_structure(const Structure& structure) {
    require(within(structure.sampler, DIRECT, SEPARABLE), "unknown sampler");
    require(within(structure.step_count, 0, MAX_STEPS), "too many steps");
    require(structure.source.count == 3, "the reader takes three components");
    for (int c = 0; c < structure.source.count; ++c) {
        const Component& component = structure.source.components[c];
        require(within(component.plane, 0, MAX_COMPONENTS - 1) && within(component.grid, 0, GRIDS - 1) &&
                    within(component.step, 1, 2) && within(component.offset, 0, component.step - 1),
                "the reader does not take this component");
    }
    require(within(structure.result.count, 3, 4), "the writer takes three or four channels");
    for (int c = 0; c < structure.result.count; ++c) {
        const Component& component = structure.result.components[c];
        require(component.plane == 0 && component.step == structure.result.count &&
                    within(component.offset, 0, component.step - 1),
                "the writer takes packed channels");
    }
}

// `plane` is (frames, rows, bytes of a row).
template <class Array>
Plane checked_plane(const Array& plane, size_t frames, int rows, int row_bytes) {
    require(plane.shape(0) == frames && plane.shape(1) == size_t(rows) && plane.shape(2) == size_t(row_bytes),
            "a plane has the wrong shape");
    require(row_bytes == 1 || plane.stride(2) == 1, "a row must be contiguous");
    return {const_cast<unsigned char*>(plane.data()), plane.stride(1), plane.stride(0)};
}

using Starts = nb::ndarray<const int, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Weights = nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using AxisTables = std::tuple<int, Starts, Weights>;  // samples, start, weights
using SourcePlane = nb::ndarray<const unsigned char, nb::ndim<3>, nb::device::cpu>;
using ResultPlane = nb::ndarray<unsigned char, nb::ndim<3>, nb::device::cpu>;

class Pass {
  public:
    Pass(const std::string& isa, const nb::bytes& structure, const nb::bytes& values, int width, int height,
         const std::vector<std::tuple<AxisTables, AxisTables>>& grids)
        : loops_(loops_for(isa)), structure_(from_bytes<Structure>(structure)) {
        check_structure(structure_);
        require(within(width, 1, MAX_SIDE) && within(height, 1, MAX_SIDE), "the size is past the limits");
        require(grids.size() == GRIDS, "wrong number of grids");
        arguments_.values = from_bytes<Values>(values);
        arguments_.width = width;
        arguments_.height = height;
        for (int g = 0; g < GRIDS; ++g) {
            arguments_.grids[g].x = keep_axis(std::get<0>(grids[g]), structure_.across[g], width);
            arguments_.grids[g].y = keep_axis(std::get<1>(grids[g]), structure_.down[g], height);
        }
    }
    Pass(const Pass&) = delete;

    const char* path() const { return loops_.path(structure_); }

    void run(const std::vector<SourcePlane>& source, const std::vector<ResultPlane>& result, size_t threads) const {
        require(result.size() == 1, "the result has one plane");
        const size_t frames = result[0].shape(0);
        Arguments arguments = arguments_;
        arguments.result[0] =
            checked_plane(result[0], frames, arguments.height, arguments.width * structure_.result.count);
        for (int c = 0; c < structure_.source.count; ++c) {
            const Component& component = structure_.source.components[c];
            const Grid& grid = arguments.grids[component.grid];
            require(size_t(component.plane) < source.size(), "a source plane is missing");
            arguments.source[component.plane] =
                checked_plane(source[component.plane], frames, grid.y.samples, grid.x.samples * component.step);
        }

        const size_t strips_a_frame = (arguments.height + STRIP_ROWS - 1) / STRIP_ROWS;
        threads = std::max<size_t>(1, std::min(threads, frames * strips_a_frame));
        const size_t floats = loops_.scratch_floats(arguments);
        float* scratch = aligned_scratch(threads * floats);

        const nb::gil_scoped_release released;
        for_each_strip(frames * strips_a_frame, threads, [&](size_t strip, size_t thread) {
            const int top = int(strip % strips_a_frame) * STRIP_ROWS;
            loops_.convert(structure_, arguments, strip / strips_a_frame, top,
                           std::min(top + STRIP_ROWS, arguments.height), scratch + thread * floats);
        });
    }

  private:
    // Kept by the calling thread, so that converting a frame allocates nothing.
    static float* aligned_scratch(size_t floats) {
        thread_local std::vector<float> kept;
        kept.resize(std::max(kept.size(), floats + CACHE_LINE / sizeof(float)));
        void* start = kept.data();
        size_t space = kept.size() * sizeof(float);
        return static_cast<float*>(std::align(CACHE_LINE, floats * sizeof(float), start, space));
    }

    // Copies the tables, so that nothing can change them once they are checked.
    Axis keep_axis(const AxisTables& tables, const Upsampling& upsampling, int outputs) {
        const auto& [samples, start, weights] = tables;
        require(within(samples, 1, MAX_SIDE), "a plane is past the limits");
        if (structure_.sampler == DIRECT) {
            require(within(upsampling.shift, 0, 1) && within(upsampling.before, 0, 4 * upsampling.shift) &&
                        within(upsampling.after, 0, 4 * upsampling.shift),
                    "unknown upsampling");
            require(samples == (outputs + upsampling.shift) >> upsampling.shift, "a plane does not cover the output");
            return {nullptr, nullptr, 0, samples};
        }
        require(start.shape(0) == size_t(outputs) && weights.shape(0) == size_t(outputs) && weights.shape(1) >= 1 &&
                    weights.shape(1) <= size_t(samples),
                "a tap table has the wrong shape");
        const int taps = int(weights.shape(1));
        const auto& kept_start = starts_.emplace_back(start.data(), start.data() + start.size());
        const auto& kept_weights = weights_.emplace_back(weights.data(), weights.data() + weights.size());
        for (const int first : kept_start) require(within(first, 0, samples - taps), "a tap lies outside its plane");
        return {kept_start.data(), kept_weights.data(), taps, samples};
    }

    const Loops& loops_;
    Structure structure_;
    Arguments arguments_{};
    std::vector<std::vector<int>> starts_;
    std::vector<std::vector<float>> weights_;
};

using Image = nb::ndarray<const unsigned char, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Filtered = nb::ndarray<unsigned char, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

void paeth_filter(const std::string& isa, const Image& image, size_t top, const Filtered& filtered) {
    constexpr unsigned char PAETH = 4;
    const Loops& loops = loops_for(isa);
    const size_t bytes = image.shape(1) * image.shape(2), rows = filtered.shape(0);
    require(bytes > 0 && filtered.shape(1) == bytes + 1 && top <= image.shape(0) && rows <= image.shape(0) - top,
            "the filtered rows do not match the image");
    const std::vector<unsigned char> zeros(top == 0 ? bytes : 0);
    const nb::gil_scoped_release released;
    for (size_t r = 0; r < rows; ++r) {
        const unsigned char* row = image.data() + (top + r) * bytes;
        unsigned char* into = filtered.data() + r * (bytes + 1);
        into[0] = PAETH;
        loops.paeth(row, top + r == 0 ? zeros.data() : row - bytes, bytes, image.shape(2), into + 1);
    }
}

}  // namespace

NB_MODULE(_native, module) {
    nb::set_leak_warnings(false);  // cached passes may outlive the interpreter, and the library prints nothing
    module.def("instruction_sets", instruction_sets);
    module.def("paeth_filter", paeth_filter, "isa"_a, "image"_a, "top"_a, "filtered"_a.noconvert());
    nb::class_<Pass>(module, "Pass")
        .def(nb::init<const std::string&, const nb::bytes&, const nb::bytes&, int, int,
                      const std::vector<std::tuple<AxisTables, AxisTables>>&>(),
             "isa"_a, "structure"_a, "values"_a, "width"_a, "height"_a, "grids"_a)
        .def_prop_ro("path", &Pass::path)
        .def("run", &Pass::run, "source"_a.noconvert(), "result"_a.noconvert(), "threads"_a);
}
