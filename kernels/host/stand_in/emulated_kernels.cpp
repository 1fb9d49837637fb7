// This file hands launches of our own kernels to the emulator, which runs their real source.

#include <mutex>

#include "kernel.hpp"

#include "../cuda.cpp"

namespace stand_in {

// The emulator has global state, so all devices take turns in it.
static std::mutex emulator_mutex;

static void emulate(const std::string& name, const std::vector<size_t>& parameter_bytes, const Launch& shape) {
    require(shape.grid[2] == 1 && shape.block[1] == 1 && shape.block[2] == 1, "the emulator lacks this dimension");
    std::vector<uint64_t> words(parameter_bytes.size());
    for (size_t index = 0; index < words.size(); index++) {
        std::memcpy(&words[index], shape.arguments[index], parameter_bytes[index]);
        // Our kernels' only parameters of eight bytes are pointers, and none may be null.
        if (parameter_bytes[index] == 8) check_access(reinterpret_cast<void*>(words[index]), 1);
    }
    count_launch();
    std::lock_guard lock(emulator_mutex);
    if (!launch(name.c_str(), shape.grid[0], shape.grid[1], shape.block[0], words.data(), words.size())) {
        throw Fault{"it hung, or its block is not a whole number of warps", CUDA_ERROR_LAUNCH_FAILED};
    }
}

std::optional<Kernel> emulated_kernel(const std::string& name, const std::vector<size_t>& parameter_bytes) {
    if (!find_kernel(name, nullptr, parameter_bytes.size())) return std::nullopt;
    return Kernel{parameter_bytes, [=](const Launch& shape) { emulate(name, parameter_bytes, shape); }};
}

template <Format FORMAT = Q8_0>
static Levels levels_in(unsigned format, const u8* row, u32 column) {
    if constexpr (FORMAT < Q6_K) {
        if (format != FORMAT) return levels_in<Format(FORMAT + 1)>(format, row, column);
    }
    return levels_at<FORMAT>(row, column);
}

void dequantise_row(unsigned format, const void* row, size_t count, float* to) {
    for (u32 column = 0; column < count; column += 8) {
        const Levels read = levels_in(format, static_cast<const u8*>(row), column);
        for (u32 i = 0; i < 8; i++) to[column + i] = u8(read.levels >> 8 * i) * read.scale + read.offset;
    }
}

}  // namespace stand_in
