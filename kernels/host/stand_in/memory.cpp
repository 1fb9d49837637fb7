// This file implements device memory, with a pool for each device. No address is used twice, and an unmapped page
// follows each allocation, so a kernel that reads freed memory or runs past the end stops the process.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>

#include "stand_in.hpp"

using namespace stand_in;

// A device has one pool. `reserved` is what it has taken from the card, which includes what is in use.
struct CUmemPoolHandle_st {
    size_t used, reserved, release_threshold;
    size_t held_by_others, launches;
};

namespace {

constexpr size_t ALIGNMENT = 256;
constexpr size_t ADDRESS_SPACE = size_t(1) << 37;

// Every float of every width that is made of these bytes is a NaN.
constexpr unsigned char POISON = 0xff;

struct Allocation {
    size_t bytes;
    int device;
    Owner owner;
};

struct Shortage {
    size_t first_launch, end_launch, room;
};

Shortage take_shortage() {
    Shortage shortage = {};
    const std::string text = setting("STAND_IN_SHORTAGE", "0 0 0");
    if (std::sscanf(text.c_str(), "%zu %zu %zu", &shortage.first_launch, &shortage.end_launch, &shortage.room) != 3) {
        std::fputs("STAND_IN_SHORTAGE needs three numbers\n", stderr);
        std::abort();
    }
    // The kernels' self-check runs in a child process, which must not inherit the shortage.
    unsetenv("STAND_IN_SHORTAGE");
    return shortage;
}

const Shortage shortage = take_shortage();
const size_t card_bytes = std::stoull(setting("STAND_IN_MEMORY", "8589934592"));
const size_t page_bytes = sysconf(_SC_PAGESIZE);

std::mutex mutex;
CUmemPoolHandle_st pools[DEVICES];
// This is never destroyed, as other threads may still free memory while the process exits.
auto& allocations = *new std::map<CUdeviceptr, Allocation>;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }
unsigned char* on_host(CUdeviceptr address) { return reinterpret_cast<unsigned char*>(address); }

// Replaces whatever was at `address` with fresh pages. With no address, it only reserves some.
CUdeviceptr map_pages(CUdeviceptr address, size_t bytes, int access) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0) | (access ? MAP_POPULATE : MAP_NORESERVE);
    void* pages = mmap(on_host(address), bytes, access, flags, -1, 0);
    require(pages != MAP_FAILED, "the host has no more memory");
    return CUdeviceptr(pages);
}

CUdeviceptr map_poisoned(size_t bytes) {
    static CUdeviceptr next, end;
    const size_t mapped = round_up(bytes, page_bytes);
    if (mapped + page_bytes > end - next) {
        next = map_pages(0, ADDRESS_SPACE, PROT_NONE);
        end = next + ADDRESS_SPACE;
    }
    const CUdeviceptr pages = map_pages(next, mapped, PROT_READ | PROT_WRITE);
    next += mapped + page_bytes;
    std::memset(on_host(pages), POISON, mapped);
    return pages + mapped - round_up(bytes, ALIGNMENT);
}

// The caller holds the mutex.
auto find_allocation(CUdeviceptr address, size_t bytes) {
    auto found = allocations.upper_bound(address);
    require(found != allocations.begin(), "the address is not in live device memory");
    auto& [start, allocation] = *--found;
    require(address <= start + allocation.bytes, "the address is not in live device memory");
    require(address + bytes <= start + allocation.bytes, "the access runs past the end of its allocation");
    require(allocation.device == current_device(), "the memory is on another device");
    require(allocation.owner.claim(), "the memory belongs to another thread's stream");
    return found;
}

void trim(CUmemoryPool pool, size_t kept) { pool->reserved = std::max(pool->used, std::min(pool->reserved, kept)); }

void copy_checked(void* to, const void* from, size_t bytes, bool to_device, bool from_device) {
    if (bytes == 0) return;
    if (to_device) check_access(to, bytes);
    if (from_device) check_access(from, bytes);
    std::memcpy(to, from, bytes);
}

}  // namespace

void stand_in::check_access(const void* address, size_t bytes) {
    std::lock_guard lock(mutex);
    find_allocation(CUdeviceptr(address), bytes);
}

void stand_in::count_launch() {
    std::lock_guard lock(mutex);
    CUmemoryPool pool = &pools[current_device()];
    const size_t spare = card_bytes - pool->reserved;
    pool->launches++;
    if (pool->launches == shortage.first_launch) pool->held_by_others = spare - std::min(spare, shortage.room);
    if (pool->launches == shortage.end_launch) pool->held_by_others = 0;
}

void stand_in::release_at_wait() {
    std::lock_guard lock(mutex);
    CUmemoryPool pool = &pools[current_device()];
    trim(pool, pool->release_threshold);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream) {
    bool fits = true;
    const CUresult result = guarded(__func__, [&] {
        std::lock_guard lock(mutex);
        CUmemoryPool pool = &pools[current_device()];
        const size_t used = pool->used + round_up(bytes, ALIGNMENT);
        *address = 0;
        fits = used + pool->held_by_others <= card_bytes;
        if (!fits) record("out of memory", std::to_string(bytes));
        if (!fits || bytes == 0) return;
        *address = map_poisoned(bytes);
        allocations[*address] = {bytes, current_device(), Owner()};
        pool->used = used;
        pool->reserved = std::max(pool->reserved, used);
    });
    return fits ? result : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) {
    if (!address) return CUDA_SUCCESS;
    return guarded(__func__, [&] {
        std::lock_guard lock(mutex);
        const auto found = find_allocation(address, 0);
        require(found->first == address, "the address is not the start of an allocation");
        const size_t bytes = found->second.bytes, padded = round_up(bytes, ALIGNMENT);
        auto is_poison = [](unsigned char byte) { return byte == POISON; };
        const bool is_intact = std::all_of(on_host(address + bytes), on_host(address + padded), is_poison);
        map_pages(address / page_bytes * page_bytes, round_up(bytes, page_bytes), PROT_NONE);
        allocations.erase(found);
        pools[current_device()].used -= padded;
        require(is_intact, "something wrote past the end of this allocation");
    });
}

CUresult cuMemGetInfo(size_t* free_bytes, size_t* total_bytes) {
    return guarded(__func__, [&] {
        std::lock_guard lock(mutex);
        const CUmemoryPool pool = &pools[current_device()];
        *free_bytes = card_bytes - pool->reserved - pool->held_by_others;
        *total_bytes = card_bytes;
        record("free memory", std::to_string(*free_bytes));
    });
}

CUresult cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice device) {
    *pool = &pools[device];
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
    return guarded(__func__, [&] {
        require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, "a pool has only a release threshold");
        std::lock_guard lock(mutex);
        pool->release_threshold = *static_cast<const uint64_t*>(value);
    });
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept) {
    std::lock_guard lock(mutex);
    trim(pool, kept);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream) {
    if (bytes == 0) return CUDA_SUCCESS;
    return guarded(__func__, [&] {
        check_access(on_host(to), bytes);
        std::memset(on_host(to), value, bytes);
    });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
    return guarded(__func__, [&] { copy_checked(on_host(to), from, bytes, true, false); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
    return guarded(__func__, [&] { copy_checked(to, on_host(from), bytes, false, true); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
    return guarded(__func__, [&] { copy_checked(on_host(to), on_host(from), bytes, true, true); });
}
