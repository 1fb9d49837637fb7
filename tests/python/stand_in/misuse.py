"""Misuses the stand-in driver in each way that it should detect. check.py runs this file and reads the driver's log."""

import argparse
import ctypes
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from threading import Thread

BYTES = 64
PTX = b"""
.target sm_80
.entry unheard_of() {}
.entry merge_splits(.param .u64 a, .param .u64 b, .param .u64 c) {}
"""

# The messages of the faults that `main` causes end with these texts, in this order.
FAULTS = [
    "runs past the end of its allocation",
    "belongs to another thread's stream",
    "is on another device",
    "merge_splits: the memory is on another device",
    "is on another device",
    "nothing stands in for the kernel unheard_of",
    "wrote past the end of this allocation",
    "is not in live device memory",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the stand-in's shared library")
    driver = ctypes.CDLL(parser.parse_args().library)
    memory = c_uint64()
    host = ctypes.create_string_buffer(2 * BYTES)

    def use(device: int) -> None:
        context = c_void_p()
        driver.cuDevicePrimaryCtxRetain(byref(context), device)
        driver.cuCtxSetCurrent(context)

    def read(device: int, count: int = BYTES) -> None:
        use(device)
        driver.cuMemcpyDtoHAsync_v2(host, memory, c_size_t(count), None)

    use(0)
    driver.cuMemAllocAsync(byref(memory), c_size_t(BYTES), None)
    read(0)
    if host.raw[:BYTES] != b"\xff" * BYTES:
        sys.exit("new memory is not poisoned")
    read(0, BYTES + 1)
    thread = Thread(target=read, args=[0])
    thread.start()
    thread.join()
    read(1)

    module = c_void_p()
    function = c_void_p()
    blas = c_void_p()
    driver.cuModuleLoadData(byref(module), PTX)
    driver.cuModuleGetFunction(byref(function), module, b"merge_splits")
    arguments = (c_void_p * 3)(*[ctypes.addressof(memory)] * 3)
    driver.cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, None, arguments, None)
    driver.cublasCreate_v2(byref(blas))
    one = ctypes.c_float(1)
    zero = ctypes.c_float(0)
    matrix = (memory, 0, 1)
    compute_f32 = 68
    driver.cublasGemmEx(blas, 0, 0, 1, 1, 1, byref(one), *matrix, *matrix, byref(zero), *matrix, compute_f32, -1)
    driver.cuModuleGetFunction(byref(function), module, b"unheard_of")

    use(0)
    ctypes.memset(memory.value, 0, BYTES + 1)
    driver.cuMemFreeAsync(memory, None)
    read(0)


if __name__ == "__main__":
    main()
