// The binary starts only if every function that it imports exists, though it calls few of them. The build defines
// IMPORTS as IMPORT(name) for each. Calling one that no other file defines is a fault.

#include "stand_in.hpp"

// The label sets the symbol's name, so these do not clash with the declarations in cuda.h.
#define IMPORT(NAME)                                                         \
    [[gnu::weak]] CUresult missing_##NAME() asm(#NAME);                      \
    CUresult missing_##NAME() {                                              \
        stand_in::report(#NAME, {"the stand-in lacks this function"});       \
        return CUDA_ERROR_NOT_SUPPORTED;                                     \
    }

IMPORTS
