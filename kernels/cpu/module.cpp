// The Python module gpuconv._native. It checks the arguments of each call, and runs the CPU loops without the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "checks.h"
#include "loops.h"
#include "png/deflate.h"
#include "threads.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace {

constexpr int STRIP_ROWS = 32;
// The rows of a rotated strip become columns of the result, and this many bytes fill a cache line.
constexpr int ROTATED_STRIP_ROWS = 64;
// The loops take this many rows at a time.
constexpr int ROW_GROUP = 8;
constexpr size_t MAX_ARRAYS = 16;

int divide_rounding_up(int length, int piece) { return (length + piece - 1) / piece; }

struct InstructionSet {
    std::string name;
    const Loops *in_float32, *in_float64;
};

// Returns the instruction sets that this processor supports, with the fastest first.
std::vector<InstructionSet> usable_sets() {
    std::vector<InstructionSet> usable;
#ifdef GPUCONV_HAS_AVX2
    // Every processor that has these also has F16C, BMI1 and POPCNT.
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
        if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi")) {
            usable.push_back({"avx512", &avx2_float_loops, &avx2_double_loops});
        }
        usable.push_back({"avx2", &avx2_float_loops, &avx2_double_loops});
    }
#endif
#ifdef GPUCONV_HAS_NEON
    usable.push_back({"neon", &neon_float_loops, &portable_double_loops});  // Every 64-bit Arm processor has NEON.
#endif
    usable.push_back({"portable", &portable_float_loops, &portable_double_loops});
    return usable;
}

std::vector<std::string> instruction_sets() {
    std::vector<std::string> names;
    for (const auto& usable : usable_sets()) names.push_back(usable.name);
    return names;
}

const Loops& loops_for(const std::string& isa, bool float64 = false) {
    for (const auto& usable : usable_sets()) {
        if (usable.name == isa) return *(float64 ? usable.in_float64 : usable.in_float32);
    }
    throw std::invalid_argument("This processor does not support the instruction set " + isa + ".");
}

template <class Struct>
Struct from_bytes(const nb::bytes& bytes) {
    require(bytes.size() == sizeof(Struct), "A struct has different sizes in Python and C++. Rebuild the extension.");
    Struct value;
    std::memcpy(&value, bytes.data(), sizeof value);
    return value;
}

// Where one channel lies. This is a Channel whose address is a byte offset into one of the arrays of a call.
struct Place {
    long long array, offset, column_stride, row_stride, frame_stride;
};

struct Places {
    Place channels[ROLES][MAX_COMPONENTS];
};

// The tap table of one axis: the bytes of `Axis::start`, and those of `Axis::weights`.
using Table = std::pair<nb::bytes, nb::bytes>;

// A pass that has been checked, and that can run on the arrays of many calls.
class Pass {
  public:
    // The tables are copied, so that nothing can change them once they are checked.
    Pass(const std::string& isa, const nb::bytes& structure_bytes, const nb::bytes& arguments, const nb::bytes& numbers,
         const std::vector<Table>& tables)
        : work_{from_bytes<Structure>(structure_bytes), from_bytes<Arguments>(arguments), nullptr, isa == "avx512"},
          loops_(loops_for(isa, in_float64(work_.structure))) {
        const Structure& structure = work_.structure;
        Arguments& pass = work_.pass;
        check_structure(structure);
        check_arguments(structure, pass);
        const size_t real_bytes = in_float64(structure) ? sizeof(double) : sizeof(float);
        work_.numbers = copy_table(numbers, MAX_STEPS * STEP_NUMBERS * real_bytes);
        require(tables.size() == (structure.sampler == SEPARABLE ? 2 * GRIDS : 0),
                "The separable sampler needs four tap tables, and the other samplers need none.");
        for (int i = 0; i < 2 * GRIDS; ++i) {
            const bool down = i % 2;
            Axis& axis = down ? pass.grids[i / 2].y : pass.grids[i / 2].x;
            const int outputs = down ? pass.height : pass.width / pass.interleave;
            if (structure.sampler == SEPARABLE) {
                require(within(axis.taps, 1, axis.samples),
                        "A tap table needs at least one tap, and no more taps than its plane has samples.");
                axis.start = static_cast<const int*>(copy_table(tables[i].first, outputs * sizeof(int)));
                axis.weights = copy_table(tables[i].second, size_t(outputs) * axis.taps * real_bytes);
            }
            // Each array is indexed before the choice: GCC 12's UBSan miscompiles `(c ? a : b)[i]`.
            const Upsampling& upsampling = down ? structure.down[i / 2] : structure.across[i / 2];
            check_axis(structure.sampler, axis, upsampling, outputs, down ? 1 : pass.interleave);
        }
    }
    Pass(const Pass&) = delete;

    // Returns the work of one call, after checking that every channel lies inside its array. `read` and `written`
    // receive the arrays' buffers, and must outlive the work.
    Work bound_work(const nb::bytes& places, const nb::list& arrays, size_t frames,
                    const std::optional<nb::bytes>& warp, ArrayBuffer* read, ArrayBuffer* written) const {
        Work work = work_;
        if (warp) {
            work.pass.warp = from_bytes<Warp>(*warp);
            check_arguments(work.structure, work.pass);
        }
        bind(work, from_bytes<Places>(places), arrays, frames, read, written);
        return work;
    }

    const Loops& loops() const { return loops_; }

  private:
    static void bind(Work& work, const Places& places, const nb::list& arrays, size_t frames, ArrayBuffer* read,
                     ArrayBuffer* written) {
        Arguments& pass = work.pass;
        for (int role = 0; role < ROLES; ++role) {
            const Layout& layout = work.structure.layouts[role];
            for (int c = 0; c < layout.count; ++c) {
                const Place& place = places.channels[role][c];
                require(within(place.array, 0, static_cast<long long>(arrays.size()) - 1),
                        "A channel refers to an array that was not passed.");
                ArrayBuffer& buffer = (role == RESULT ? written : read)[place.array];
                if (!buffer.acquire(arrays[size_t(place.array)].ptr(), role == RESULT)) throw nb::python_error();

                const Grid& grid = pass.grids[layout.components[c].grid];
                const int columns = role == SOURCE     ? grid.x.samples * pass.interleave
                                    : role == OVERLAID ? pass.overlay.right - pass.overlay.left
                                                       : pass.width;
                const int rows = role == SOURCE     ? grid.y.samples
                                 : role == OVERLAID ? pass.overlay.bottom - pass.overlay.top
                                                    : pass.height;
                require(columns > 0 && rows > 0, "A plane has no samples.");
                const Blocks& blocks = work.structure.blocks;
                const bool unpacks = role == SOURCE && work.structure.sampler == UNPACK;
                const bool packs = role == RESULT && work.structure.sampler == PACK;
                const int size = unpacks || packs ? blocks.bytes : sample_bytes(layout.type);
                Extent samples;
                samples.add(unpacks ? divide_rounding_up(columns, blocks.samples[c]) : columns, place.column_stride);
                samples.add(rows, place.row_stride);
                samples.add(static_cast<long long>(frames), place.frame_stride);
                pass.channels[role][c] = {buffer.start_of(place.offset, samples, size), place.column_stride,
                                          place.row_stride, place.frame_stride};
            }
        }
    }

    const void* copy_table(const nb::bytes& bytes, size_t expected) {
        require(bytes.size() == expected, "A table of taps or step numbers has the wrong size for its pass.");
        return tables_.emplace_back(bytes.c_str(), bytes.c_str() + expected).data();
    }

    Work work_;
    const Loops& loops_;
    std::vector<std::vector<char>> tables_;
};

// Returns scratch memory that is aligned to a cache line. The calling thread keeps it for its next call, so that
// converting a frame allocates none.
unsigned char* aligned_scratch(size_t bytes) {
    thread_local std::vector<unsigned char> scratch;
    scratch.resize(std::max(scratch.size(), bytes + CACHE_LINE));
    void* start = scratch.data();
    size_t space = scratch.size();
    return static_cast<unsigned char*>(std::align(CACHE_LINE, bytes, start, space));
}

using PassAndPlaces = std::pair<const Pass*, nb::bytes>;

// Runs passes, and returns the name of the loop that ran each. All the passes convert one strip before any starts the
// next, so that a plane which several of them use is fetched from memory once. So a pass may read another's result only
// in the rows of its own strip.
std::vector<const char*> run(const std::vector<PassAndPlaces>& passes, const nb::list& arrays, size_t frames,
                             size_t threads, const std::optional<nb::bytes>& warp) {
    require(within(frames, 1, 1ll << 40) && arrays.size() <= MAX_ARRAYS,
            "A call needs 1 to 2^40 frames, and at most 16 arrays.");
    require(within(passes.size(), 1, MAX_COMPONENTS), "A call needs 1 to 4 passes.");
    ArrayBuffer read[MAX_ARRAYS], written[MAX_ARRAYS];
    Work works[MAX_COMPONENTS];
    std::vector<const char*> loop_names;
    int strips = 1;
    for (size_t p = 0; p < passes.size(); ++p) {
        require(passes[p].first, "One of the passes is None.");
        works[p] = passes[p].first->bound_work(passes[p].second, arrays, frames, warp, read, written);
        loop_names.push_back(passes[p].first->loops().loop_name(works[p]));
        const Channel& result = works[p].pass.channels[RESULT][0];
        const bool rotated = std::llabs(result.row_stride) < std::llabs(result.column_stride);
        strips = std::max(strips, divide_rounding_up(works[p].pass.height, rotated ? ROTATED_STRIP_ROWS : STRIP_ROWS));
    }
    const JoinedLoop joined = passes.size() == 2 ? passes[0].first->loops().joined_loop(works) : JoinedLoop{};
    if (joined.name) loop_names.assign(2, joined.name);
    int rows[MAX_COMPONENTS];
    size_t bytes = 0;
    for (size_t p = 0; p < passes.size(); ++p) {
        const int height = works[p].pass.height;
        rows[p] = std::min(divide_rounding_up(divide_rounding_up(height, strips), ROW_GROUP) * ROW_GROUP, height);
        bytes = std::max(bytes, passes[p].first->loops().scratch_bytes(works[p], rows[p]));
    }
    threads = std::max<size_t>(1, std::min(threads, frames * strips));
    unsigned char* scratch = aligned_scratch(threads * bytes);

    const nb::gil_scoped_release released;
    for_each_strip(frames * strips, threads, [&](size_t strip, size_t thread) {
        for (size_t p = 0; p < passes.size(); ++p) {
            const int top = int(strip % strips) * rows[p], bottom = std::min(top + rows[p], works[p].pass.height);
            if (top >= bottom) continue;
            if (joined.convert) return joined.convert(works, strip / strips, top, bottom);
            passes[p].first->loops().convert(works[p], strip / strips, top, bottom, scratch + thread * bytes);
        }
    });
    return loop_names;
}

using Image = nb::ndarray<const unsigned char, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Filtered = nb::ndarray<unsigned char, nb::ndim<2>, nb::c_contig, nb::device::cpu>;

// Fills `filtered` with PNG scanlines, starting at row `top` of the image. Each starts with the number of its filter.
void paeth_filter(const std::string& isa, const Image& image, size_t top, const Filtered& filtered) {
    constexpr unsigned char PAETH = 4;
    const Loops& loops = loops_for(isa);
    const size_t bytes = image.shape(1) * image.shape(2), rows = filtered.shape(0);
    require(bytes > 0 && filtered.shape(1) == bytes + 1 && top <= image.shape(0) && rows <= image.shape(0) - top,
            "The filtered rows do not match the image. They must lie inside it, and have one more byte a row.");
    const std::vector<unsigned char> zeros(top == 0 ? bytes : 0);
    const nb::gil_scoped_release released;
    for (size_t r = 0; r < rows; ++r) {
        const unsigned char* row = image.data() + (top + r) * bytes;
        unsigned char* into = filtered.data() + r * (bytes + 1);
        into[0] = PAETH;
        loops.paeth(row, top + r == 0 ? zeros.data() : row - bytes, bytes, image.shape(2), into + 1);
    }
}

using Lines = nb::ndarray<const unsigned char, nb::c_contig, nb::device::cpu>;

// Returns deflate blocks for `lines`, in which the only matches are runs of one byte.
nb::bytes deflate_runs(const std::string& isa, const Lines& lines) {
    require(lines.size() <= deflate::MAX_BYTES, "One deflate block can hold at most 60 MiB.");
    const Loops& loops = loops_for(isa);
    unsigned char* scratch = aligned_scratch(deflate::scratch_bytes(lines.size()));
    size_t length;
    {
        const nb::gil_scoped_release released;
        length = deflate::compress(loops, lines.data(), lines.size(), scratch);
    }
    return nb::bytes(scratch, length);
}

}  // namespace

NB_MODULE(_native, module) {
    // Cached passes may outlive the interpreter, and the library must print nothing.
    nb::set_leak_warnings(false);
    module.def("instruction_sets", instruction_sets);
    module.def("helper_seconds", [] { return 1e-9 * double(helper_nanoseconds); });
    module.def("paeth_filter", paeth_filter, "isa"_a, "image"_a, "top"_a, "filtered"_a.noconvert());
    module.def("deflate_runs", deflate_runs, "isa"_a, "lines"_a.noconvert());
    nb::class_<Pass>(module, "CpuPass")
        .def(nb::init<const std::string&, const nb::bytes&, const nb::bytes&, const nb::bytes&,
                      const std::vector<Table>&>(),
             "isa"_a, "structure"_a, "arguments"_a, "numbers"_a, "tables"_a);
    module.def("run", run, "passes"_a, "arrays"_a, "frames"_a, "threads"_a, "warp"_a.none());
}
