// This file implements the driver's modules and launches. It reads only the target and the signatures from PTX.

#include <map>
#include <mutex>
#include <string_view>

#include "kernel.hpp"

using namespace stand_in;

struct CUfunc_st {
    std::string name;
    int device;
    unsigned max_threads;
    Kernel kernel;
};

struct CUmod_st {
    std::string ptx;
    int device;
    std::mutex mutex;
    std::map<std::string, CUfunc_st> functions;
};

// Returns a pointer to the text that follows each occurrence of `marker`.
static std::vector<const char*> after_each(std::string_view text, std::string_view marker) {
    std::vector<const char*> found;
    for (size_t at = 0; (at = text.find(marker, at)) != text.npos;) found.push_back(&text[at += marker.size()]);
    return found;
}

// PTX runs on its target and on later cards, but a suffix ties it to one card or one family.
static bool runs_here(const std::string& ptx) {
    const auto targets = after_each(ptx, "\n.target sm_");
    require(targets.size() == 1, "the module is not PTX");
    char* suffix;
    const int target = std::strtol(targets[0], &suffix, 10), card = capability();
    return *suffix == 'a' ? card == target : card >= target && (*suffix != 'f' || card / 10 == target / 10);
}

static CUfunc_st load_function(const CUmod_st& module, const std::string& name) {
    const size_t start = module.ptx.find(".entry " + name + "(");
    if (start == std::string::npos) throw Fault{"the module has no kernel " + name, CUDA_ERROR_NOT_FOUND};
    const std::string_view head(&module.ptx[start], module.ptx.find('{', start) - start);

    // A parameter's type is a letter and then its bits, as in `.param .u64` or `.param .align 2 .b8 name[2]`.
    std::vector<size_t> parameter_bytes;
    for (const char* type : after_each(head, ".param .")) {
        const bool is_array = std::strncmp(type, "align", 5) == 0;
        parameter_bytes.push_back(is_array ? std::atoi(std::strchr(type, '[') + 1) : std::atoi(type + 1) / 8);
    }
    std::optional<Kernel> kernel = emulated_kernel(name, parameter_bytes);
    if (!kernel) kernel = tensor_kernel(name);
    if (!kernel) kernel = quantised_kernel(name);
    if (!kernel) throw Fault{"nothing stands in for the kernel " + name, CUDA_ERROR_NOT_SUPPORTED};
    if (kernel->parameter_bytes != parameter_bytes) throw Fault{name + " has other parameters than its stand-in"};
    const auto bounds = after_each(head, ".maxntid ");
    return {name, module.device, bounds.empty() ? 1024u : std::atoi(bounds[0]), *kernel};
}

void stand_in::run_kernel(const std::string& name, const Kernel& kernel, const Launch& launch) try {
    static const std::string broken = setting("STAND_IN_BROKEN", "");
    const auto [x, y, z] = launch.grid;
    const size_t threads = size_t(launch.block[0]) * launch.block[1] * launch.block[2];
    require(x > 0 && x < 1u << 31 && y > 0 && y < 1 << 16 && z > 0 && z < 1 << 16, "no card takes this grid");
    require(threads > 0 && threads <= 1024, "no card takes this block");
    record("launch", name + ' ' + std::to_string(x));
    if (name != broken) kernel.run(launch);
} catch (const Fault& fault) {
    throw Fault{name + ": " + fault.message, fault.code};
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return guarded(__func__, [&] {
        const std::string ptx = static_cast<const char*>(image);
        if (!runs_here(ptx)) throw Fault{"the PTX is for another card", CUDA_ERROR_NO_BINARY_FOR_GPU};
        *module = new CUmod_st{ptx, current_device(), {}, {}};
    });
}

CUresult cuModuleUnload(CUmodule module) {
    delete module;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return guarded(__func__, [&] {
        std::lock_guard lock(module->mutex);
        if (!module->functions.count(name)) module->functions.emplace(name, load_function(*module, name));
        *function = &module->functions.at(name);
    });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned, CUstream, void** arguments, void**) {
    return guarded(__func__, [&] {
        if (function->device != current_device()) throw Fault{function->name + " was loaded on another device"};
        if (block_x * block_y * block_z > function->max_threads) throw Fault{function->name + " has too many threads"};
        const Launch launch = {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments};
        run_kernel(function->name, function->kernel, launch);
    });
}
