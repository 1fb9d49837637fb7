// This file writes the log that the checks read. Several threads and processes append to it, a whole line at a time.

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "stand_in.hpp"

namespace stand_in {

void record(const char* event, const std::string& detail) {
    static const int file = open(setting("STAND_IN_LOG", "").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0) return;
    CUdevice device = -1;
    cuCtxGetDevice(&device);
    const std::string line =
        std::to_string(getpid()) + '\t' + std::to_string(device) + '\t' + event + '\t' + detail + '\n';
    if (write(file, line.data(), line.size()) != ssize_t(line.size())) std::abort();
}

void report(const char* function, const Fault& fault) {
    const std::string message = function + (": " + fault.message);
    record("fault", message);
    std::fprintf(stderr, "the stand-in refused %s\n", message.c_str());
}

}  // namespace stand_in
