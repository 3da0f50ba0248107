// This mock of libcuda and libnvcuvid has only what FFmpeg's `-hwaccel cuda` calls. It decodes nothing: it reads
// planar frames in display order from the descriptor NVDEC_FRAMES, and hands them out as NV12 or P010.
//
// NVDEC_FAULT names a fault to simulate. NVDEC_FAULT_AT is the first call that has the fault, counted from 0.
#include <signal.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

enum Result { OK = 0, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, LAUNCH_FAILED = 719 };
constexpr int CARDS = 2, H264 = 4, AV1 = 11, CHROMA_420 = 1, HOST_MEMORY = 1;

// These are the first members of CUDA_MEMCPY2D, CUVIDDECODECAPS and CUVIDDECODECREATEINFO.
struct Side {
    size_t x, y;
    int memory;
    uint8_t *host, *device;
    void* array;
    size_t pitch;

    uint8_t* row(size_t number) const { return (memory == HOST_MEMORY ? host : device) + (y + number) * pitch + x; }
};
struct Copy {
    Side from, to;
    size_t row_bytes, rows;
};
struct Capabilities {
    int codec, chroma;
    unsigned extra_bits, reserved[3];
    uint8_t supported, engines;
    uint16_t formats;
    unsigned max_width, max_height, max_macroblocks;
    uint16_t min_width, min_height;
};
struct Stream {
    unsigned long width, height, surfaces;
    int codec, chroma;
    unsigned long flags, extra_bits;
};

struct Decoder {
    Stream stream;
    std::vector<uint8_t> planar, surface;
};

bool fails(const char* fault, int call = 0) {
    const char* wanted = getenv("NVDEC_FAULT");
    return wanted && !strcmp(wanted, fault) && call >= atoi(getenv("NVDEC_FAULT_AT"));
}

template <typename Sample>
void interleave(Decoder& decoder, size_t pitch, int shift) {
    const size_t width = decoder.stream.width, height = decoder.stream.height, chroma = width * height / 4;
    const auto* planar = reinterpret_cast<const Sample*>(decoder.planar.data());
    for (size_t y = 0; y < height * 3 / 2; ++y) {
        auto* row = reinterpret_cast<Sample*>(&decoder.surface[y * pitch]);
        const Sample* u = planar + width * height + (y < height ? 0 : (y - height) * width / 2);
        for (size_t x = 0; x < width; ++x)
            row[x] = (y < height ? planar[y * width + x] : u[x % 2 * chroma + x / 2]) << shift;
    }
}

}  // namespace

extern "C" {

int cuGetErrorName(int error, const char** text) {
    *text = error == OUT_OF_MEMORY    ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error == INVALID_DEVICE ? "CUDA_ERROR_INVALID_DEVICE"
                                      : "CUDA_ERROR_LAUNCH_FAILED";
    return OK;
}

int cuGetErrorString(int error, const char** text) {
    *text = error == OUT_OF_MEMORY    ? "out of memory"
            : error == INVALID_DEVICE ? "invalid device ordinal"
                                      : "unspecified launch failure";
    return OK;
}

int cuDeviceGet(int* device, int number) {
    *device = number;
    return number < CARDS ? OK : INVALID_DEVICE;
}

int cuDeviceGetAttribute(int* value, int, int) {
    *value = 512;  // FFmpeg asks only for the alignment of textures.
    return OK;
}

int cuMemAlloc_v2(void** memory, size_t bytes) {
    *memory = malloc(bytes);
    return OK;
}

int cuMemFree_v2(void* memory) {
    free(memory);
    return OK;
}

int cuMemcpy2DAsync_v2(const Copy* copy, void*) {
    static int planes;
    if (copy->to.memory == HOST_MEMORY && fails("download", planes++ / 2)) return LAUNCH_FAILED;
    for (size_t y = 0; y < copy->rows; ++y) memcpy(copy->to.row(y), copy->from.row(y), copy->row_bytes);
    return OK;
}

// H.264 is supported only with 8 bits, as on GPUs from before 2025.
int cuvidGetDecoderCaps(Capabilities* caps) {
    caps->supported = caps->chroma == CHROMA_420 && !(caps->codec == H264 && caps->extra_bits) &&
                      !(caps->codec == AV1 && fails("no AV1"));
    caps->min_width = 48, caps->min_height = 16;
    caps->max_width = caps->max_height = 4096, caps->max_macroblocks = 65536;
    return OK;
}

int cuvidCreateDecoder(Decoder** decoder, const Stream* stream) {
    if (fails("hang")) pause();
    if (fails("memory")) return OUT_OF_MEMORY;
    *decoder = new Decoder{*stream, {}, {}};
    return OK;
}

int cuvidDecodePicture(Decoder*, void*) {
    static int pictures;
    return fails("decode", pictures++) ? LAUNCH_FAILED : OK;
}

int cuvidMapVideoFrame64(Decoder* decoder, int, uint8_t** surface, unsigned* pitch, void*) {
    static FILE* frames = fdopen(atoi(getenv("NVDEC_FRAMES")), "rb");
    static int mapped;
    const int frame = mapped++;
    if (fails("crash", frame)) kill(getpid(), SIGKILL);
    if (fails("map", frame)) return LAUNCH_FAILED;

    const Stream& stream = decoder->stream;
    const size_t row_bytes = stream.width * (stream.extra_bits ? 2 : 1), rows = stream.height * 3 / 2;
    *pitch = (row_bytes + 511) / 512 * 512;
    decoder->planar.resize(row_bytes * rows);
    decoder->surface.resize(*pitch * rows);
    if (!fread(decoder->planar.data(), decoder->planar.size(), 1, frames)) return LAUNCH_FAILED;
    if (stream.extra_bits)
        interleave<uint16_t>(*decoder, *pitch, 8 - stream.extra_bits);
    else
        interleave<uint8_t>(*decoder, *pitch, 0);
    if (fails("wrong", frame)) decoder->surface[*pitch * stream.height + 1] ^= 0x80;
    *surface = decoder->surface.data();
    return OK;
}
}
