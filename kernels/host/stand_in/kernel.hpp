// The driver and the runtime launch these kernels. Ours run in the emulator, and plain loops replace candle's.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "stand_in.hpp"

namespace stand_in {

struct Launch {
    std::array<unsigned, 3> grid, block;
    void** arguments;
};

struct Kernel {
    std::vector<size_t> parameter_bytes;
    std::function<void(const Launch&)> run;
};

// Each of these returns nothing if it has no kernel of that name.
std::optional<Kernel> emulated_kernel(const std::string& name, const std::vector<size_t>& parameter_bytes);
std::optional<Kernel> tensor_kernel(const std::string& name);
std::optional<Kernel> quantised_kernel(const std::string& name);

// Checks the launch's shape, logs it and runs it.
void run_kernel(const std::string& name, const Kernel& kernel, const Launch& launch);

// Converts a row of quantised weights to f32. `format` is a `Format` of kernels/cuda/quantised.cuh.
void dequantise_row(unsigned format, const void* row, size_t count, float* to);

template <class Parameter>
Parameter checked_argument(const void* from) {
    Parameter value;
    std::memcpy(&value, from, sizeof value);
    if constexpr (std::is_pointer_v<Parameter>) {
        if (value) check_access(value, 0);
    }
    return value;
}

template <class... Parameters, size_t... I>
void call_loop(const std::function<void(const Launch&, Parameters...)>& loop, const Launch& launch,
               std::index_sequence<I...>) {
    loop(launch, checked_argument<Parameters>(launch.arguments[I])...);
}

// Makes a kernel from a function that takes the launch and the kernel's arguments, and does the whole grid's work.
template <class... Parameters>
Kernel kernel_of(std::function<void(const Launch&, Parameters...)> loop) {
    auto run = [loop](const Launch& launch) { call_loop(loop, launch, std::index_sequence_for<Parameters...>()); };
    return {{sizeof(Parameters)...}, run};
}

template <class Loop>
Kernel kernel_of(Loop loop) {
    return kernel_of(std::function(loop));
}

}  // namespace stand_in
