//! Rebuilds when a scenario is added and, for the `cuda` feature, compiles our kernels to PTX.

use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=scenarios");
    if std::env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return;
    }
    println!("cargo::rerun-if-changed=kernels/cuda");
    println!("cargo::rerun-if-env-changed=NVCC");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("kernels.ptx");
    // The PTX targets sm_80, and the driver compiles it for that or any newer card.
    let mut nvcc = Command::new(std::env::var_os("NVCC").unwrap_or("nvcc".into()));
    nvcc.args(["--ptx", "-arch=compute_80", "-std=c++17", "-O3", "kernels/cuda/all.cu", "-o"]).arg(out);
    match nvcc.status() {
        Ok(status) if status.success() => {}
        Ok(status) => println!("cargo::error=nvcc failed on kernels/cuda/all.cu: {status}"),
        Err(error) => println!("cargo::error=cannot run nvcc ({error}); put it on PATH, or name it in NVCC"),
    }
}
