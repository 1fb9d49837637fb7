//! A lock that needs only the exclusive creation of a file. Its holder keeps rewriting the file, so that another
//! machine can tell a live holder from one that was killed, without comparing clocks.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

/// A lease that has not been renewed for this long is taken over.
const EXPIRY: Duration = Duration::from_secs(60);

const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Lease {
    path: PathBuf,
    /// The file's first line: the host, the process id and a random number.
    holder: String,
    heartbeat: Option<Heartbeat>,
}

/// The thread that renews a lease, until `stop` is dropped.
struct Heartbeat {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

impl Lease {
    /// Returns `None` if a live process holds the lease.
    pub fn acquire(path: &Path) -> io::Result<Option<Self>> {
        Self::acquire_with_expiry(path, EXPIRY)
    }

    /// Waits for as long as a live process holds the lease. `on_wait` is called once if there is a holder.
    pub fn wait_for(path: &Path, on_wait: impl FnOnce()) -> io::Result<Self> {
        if let Some(lease) = Self::create(path)? {
            return Ok(lease);
        }
        on_wait();
        loop {
            if let Some(lease) = Self::acquire(path)? {
                return Ok(lease);
            }
        }
    }

    fn acquire_with_expiry(path: &Path, expiry: Duration) -> io::Result<Option<Self>> {
        if let Some(lease) = Self::create(path)? {
            return Ok(Some(lease));
        }
        let first = read(path)?;
        let started = Instant::now();
        while first.as_deref().is_some_and(|text| !is_holder_dead(text)) && started.elapsed() < expiry {
            thread::sleep(POLL_INTERVAL);
            match read(path)? {
                None => return Self::create(path),
                now if now != first => return Ok(None),
                _ => {}
            }
        }
        if first.is_some() && read(path)? == first {
            match fs::remove_file(path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        let lease = Self::create(path)?;
        // Of two processes that take over together, one may have removed the other's file.
        thread::sleep(POLL_INTERVAL);
        Ok(lease.filter(Self::is_ours))
    }

    /// Whether the lease seems to be held. This goes by the file's age, so that it need not wait for a heartbeat.
    pub fn is_held(path: &Path) -> bool {
        let is_fresh = |time: std::time::SystemTime| time.elapsed().unwrap_or_default() < EXPIRY;
        fs::read_to_string(path).is_ok_and(|text| !is_holder_dead(&text))
            && path.metadata().and_then(|file| file.modified()).is_ok_and(is_fresh)
    }

    fn create(path: &Path) -> io::Result<Option<Self>> {
        let mut file = match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        let holder = format!("{} {} {:016x}\n", host_name(), std::process::id(), rand::random::<u64>());
        let mut lease = Self { path: path.into(), holder: holder.clone(), heartbeat: None };
        let mut renew = move |beat: u64| {
            file.rewind()?;
            file.write_all(format!("{holder}{beat}\n").as_bytes())?;
            file.sync_data()
        };
        renew(0)?;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut beat = 0;
            while stopped.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                beat += 1;
                // The next heartbeat tries again, and the holder's other writes report a lasting failure.
                let _ = renew(beat);
            }
        });
        lease.heartbeat = Some(Heartbeat { stop, thread });
        Ok(Some(lease))
    }

    fn is_ours(&self) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|text| text.starts_with(&self.holder))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Heartbeat { stop, thread }) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        if self.is_ours() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Returns `None` if there is no lease file.
fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(String::from_utf8_lossy(&bytes?).into_owned())),
    }
}

fn host_name() -> String {
    System::host_name().unwrap_or_default()
}

/// Whether the lease names a process of this machine that no longer exists.
fn is_holder_dead(lease: &str) -> bool {
    let mut words = lease.split(' ');
    let is_this_host = words.next() == Some(&host_name());
    words.next().and_then(|pid| pid.parse::<Pid>().ok()).is_some_and(|pid| {
        let only = ProcessesToUpdate::Some(&[pid]);
        is_this_host && System::new().refresh_processes_specifics(only, true, ProcessRefreshKind::nothing()) == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_live_holder_keeps_its_lease_and_a_dead_one_loses_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lease");
        let held = Lease::acquire(&path).unwrap().unwrap();
        assert!(Lease::is_held(&path) && Lease::acquire(&path).unwrap().is_none());
        drop(held);
        assert!(!path.exists());

        fs::write(&path, format!("{} {} 0\n7\n", host_name(), i32::MAX)).unwrap();
        assert!(!Lease::is_held(&path) && Lease::acquire(&path).unwrap().is_some());

        fs::write(&path, format!("another-node {} 0\n7\n", i32::MAX)).unwrap();
        assert!(Lease::is_held(&path) && Lease::acquire_with_expiry(&path, POLL_INTERVAL).unwrap().is_some());
    }
}
