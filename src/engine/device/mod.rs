//! Which device computes, and with which kernels. `choice` finds and opens devices, `kernels` pairs a device with the
//! kernels that it may use, and `dispatch` makes the backend for such a pair. A GPU's kernels are used only after
//! `verification` has seen them pass the `self_check`.

#[cfg(any(feature = "cuda", test))]
mod capability;
mod choice;
pub mod dispatch;
mod kernels;
pub mod self_check;
mod verification;

pub use self::choice::{DeviceChoice, devices, driver_needed};
pub use self::kernels::Kernels;
pub use self::verification::{KernelCheck, check_in_child};
