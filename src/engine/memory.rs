//! The host's memory: how much of it is free, and the error for an allocation that the system refuses.

use indicatif::HumanBytes;

use crate::error::{Error, Kind};

/// The memory that is available without swapping, within the container's or the job's limit if there is one.
pub fn free_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A Slurm job's limit is set on the process's cgroup, whereas a container's is on the root cgroup.
    let pid = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(
        sysinfo::ProcessesToUpdate::Some(&[pid]),
        false,
        sysinfo::ProcessRefreshKind::nothing(),
    );
    let groups =
        system.cgroup_limits().into_iter().chain(system.process(pid).and_then(sysinfo::Process::cgroup_limits));
    // A cgroup's page cache counts as used, but is given up on demand.
    groups.map(|limits| limits.total_memory.saturating_sub(limits.rss)).fold(system.available_memory(), u64::min)
}

pub fn allocation_refused(bytes: u64, cause: &std::io::Error) -> Error {
    Error::new(Kind::OutOfMemory, format!("out of memory: {} could not be allocated ({cause})", HumanBytes(bytes)))
        .help("set --memory to what this process may use, or choose a smaller model")
}
