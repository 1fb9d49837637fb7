//! The `hearsay` binary. It only sets the allocator; the command line is in `cli`.

/// glibc's allocator hands each step's activations back to the system, and faulting them in again
/// costs a fifth of a prefill.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    hearsay::main()
}
