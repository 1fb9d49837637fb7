//! Finds out whether SQLite can safely share a file in a folder between processes.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filesystem {
    Local,
    /// Other machines may use the filesystem. They share no memory for a write-ahead log, and may not see our locks.
    Network,
    /// The filesystem refuses locks, as Lustre does without `flock`, and NFS without its lock service.
    WithoutLocks,
}

impl Filesystem {
    pub fn of(folder: &Path) -> Self {
        if refuses_locks(folder) {
            Self::WithoutLocks
        } else if is_network(folder) {
            Self::Network
        } else {
            Self::Local
        }
    }
}

/// Tries SQLite's lock and an advisory file lock on a new file, which no other process can have locked.
fn refuses_locks(folder: &Path) -> bool {
    let Ok(probe) = tempfile::Builder::new().prefix(".hearsay-").tempfile_in(folder) else {
        return std::fs::File::open(folder).is_ok_and(|folder| folder.try_lock_shared().is_err());
    };
    let lock_for_reading = |db: Connection| {
        db.busy_timeout(Duration::ZERO)?;
        db.pragma_query_value(None, "user_version", |_| Ok(()))
    };
    let path = std::path::absolute(probe.path()).unwrap_or_else(|_| probe.path().into());
    Connection::open(path).is_ok_and(|db| lock_for_reading(db).is_err()) || probe.as_file().try_lock().is_err()
}

#[cfg(target_os = "linux")]
fn is_network(folder: &Path) -> bool {
    const NETWORK_TYPES: [u32; 15] = [
        0x0000_6969, // NFS
        0x0000_517b, // SMB
        0xfe53_4d42, // SMB2
        0xff53_4d42, // CIFS
        0x0bd0_0bd0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0x00c3_6400, // CephFS
        0xaad7_aaea, // PanFS
        0x1803_1977, // WekaFS
        0x5346_414f, // OpenAFS
        0x6b41_4653, // kAFS
        0x0116_1970, // GFS2
        0x7461_636f, // OCFS2
        0x6573_5546, // FUSE, which serves sshfs, GlusterFS and object stores
    ];
    rustix::fs::statfs(folder).is_ok_and(|status| NETWORK_TYPES.contains(&(status.f_type as u32)))
}

#[cfg(target_os = "macos")]
fn is_network(folder: &Path) -> bool {
    const MNT_LOCAL: u32 = 0x1000;
    rustix::fs::statfs(folder).is_ok_and(|status| status.f_flags & MNT_LOCAL == 0)
}

/// On Windows, a share's canonical path starts with its server.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn is_network(folder: &Path) -> bool {
    folder.canonicalize().is_ok_and(|path| path.to_string_lossy().starts_with(r"\\?\UNC\"))
}
