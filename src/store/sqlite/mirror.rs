//! A database that is used as a private copy on a local disk, and copied whole to its folder now and then.
//! SQLite's locks and its log are not safe on a network filesystem, but renaming a finished file is.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::database::{Database, Format};
use super::filesystem::Filesystem;
use crate::error::{Error, Result};
use crate::files::{Lease, copy, folder_of, private_temp_dir_in};

/// The shortest time between two periodic saves.
const MIN_SAVE_INTERVAL: Duration = Duration::from_secs(60);

/// The time until the next periodic save is at least this many times as long as the last save took.
const SAVE_INTERVAL_FACTOR: u32 = 20;

/// A file that changes while it is being copied is copied again, up to this many times.
const MAX_COPY_ATTEMPTS: usize = 50;

/// The suffixes of the files in which SQLite keeps a database's unfinished or latest changes.
const JOURNAL_SUFFIXES: [&str; 2] = ["-wal", "-journal"];

/// The metadata that shows whether a file has changed.
#[derive(PartialEq)]
struct FileMetadata {
    len: u64,
    modified: SystemTime,
}

pub struct Mirror {
    /// The file in the shared folder.
    stored_path: PathBuf,
    /// The local folder for private copies.
    scratch: PathBuf,
    format: &'static Format,
    next_save: Cell<Instant>,
    /// The database's count of changed rows when it was last saved.
    saved_changes: Cell<u64>,
}

impl Mirror {
    /// Returns the private database to write to, which starts as a copy of `stored_path` if that exists.
    pub fn open(stored_path: &Path, scratch: &Path, format: &'static Format) -> Result<(Database, Self)> {
        let has_journal =
            || JOURNAL_SUFFIXES.iter().any(|suffix| file_metadata(&with_suffix(stored_path, suffix)).is_some());
        let lease = has_journal().then(|| wait_for_lease(stored_path)).transpose()?;
        let database = private_copy(stored_path, scratch, format)?;
        database.prepare_for_writing()?;
        if lease.is_some() && has_journal() {
            // A journal that a killed process left would be replayed over the next compact copy. This copy has
            // the same pages as the original, so it is safe to have both until the journal is gone.
            database.with(|db| db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))?;
            copy(database.file(), stored_path)?;
            for path in JOURNAL_SUFFIXES.iter().chain(&["-shm"]).map(|suffix| with_suffix(stored_path, suffix)) {
                ignore_not_found(fs::remove_file(&path)).map_err(|error| Error::writing(&path, error))?;
            }
        }
        let mirror = Self {
            stored_path: stored_path.into(),
            scratch: scratch.into(),
            format,
            next_save: Cell::new(Instant::now()),
            // An upgrade alone is not saved, so a command that only reads leaves a shared file as it is.
            saved_changes: Cell::new(database.total_changes()),
        };
        Ok((database, mirror))
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.next_save.get()
    }

    pub fn has_changes(&self, database: &Database) -> bool {
        database.total_changes() != self.saved_changes.get()
    }

    /// Replaces the stored file, for a database that has only one writer.
    pub fn save(&self, database: &Database) -> Result<()> {
        self.store(database, Instant::now())
    }

    /// Replaces a stored file that other processes save to as well. They take turns, and `merge` is given a
    /// private copy of what they have stored. A file's size and time cannot tell whether it has changed, as some
    /// filesystems count only whole seconds.
    pub fn merge_and_save(&self, database: &Database, merge: impl FnOnce(Database) -> Result<()>) -> Result<()> {
        let _lease = wait_for_lease(&self.stored_path)?;
        let started = Instant::now();
        if file_metadata(&self.stored_path).is_some() {
            merge(private_copy(&self.stored_path, &self.scratch, self.format)?)?;
        }
        self.store(database, started)
    }

    fn store(&self, database: &Database, started: Instant) -> Result<()> {
        let folder = private_temp_dir_in(&self.scratch).map_err(Error::fatal)?;
        let whole = folder.path().join("whole.sqlite");
        database.copy_to(&whole)?;
        copy(&whole, &self.stored_path).map_err(Error::fatal)?;
        self.saved_changes.set(database.total_changes());
        self.next_save.set(Instant::now() + MIN_SAVE_INTERVAL.max(SAVE_INTERVAL_FACTOR * started.elapsed()));
        Ok(())
    }
}

fn wait_for_lease(stored_path: &Path) -> Result<Lease> {
    let path = with_suffix(stored_path, "-saving.lease");
    fs::create_dir_all(folder_of(stored_path))
        .and_then(|()| Lease::wait_for(&path, || ()))
        .map_err(|error| Error::writing(&path, error).fatal())
}

/// Opens an existing database for reading: in place on a local disk, and otherwise as a private copy.
pub fn open_for_reading(path: &Path, format: &'static Format) -> Result<Database> {
    match Filesystem::of(folder_of(path)) {
        Filesystem::Local => Database::open(path, format),
        _ => private_copy(path, &std::env::temp_dir(), format),
    }
}

/// Opens a copy of `stored_path`, so that SQLite never opens that file itself. The copy is empty if there is no file.
fn private_copy(stored_path: &Path, scratch: &Path, format: &'static Format) -> Result<Database> {
    let help = "set TMPDIR, or --scratch where the command has it, to a local folder with room";
    let folder = private_temp_dir_in(scratch).map_err(|error| error.help(help))?;
    let local = folder.path().join("local.sqlite");
    let suffixes = || [""].into_iter().chain(JOURNAL_SUFFIXES);
    let all_metadata = || Vec::from_iter(suffixes().map(|suffix| file_metadata(&with_suffix(stored_path, suffix))));
    let copy_one = |suffix| {
        let target = with_suffix(&local, suffix);
        ignore_not_found(fs::remove_file(&target))?;
        let source = File::open(with_suffix(stored_path, suffix));
        ignore_not_found(source.and_then(|mut source| io::copy(&mut source, &mut File::create(&target)?).map(drop)))
    };
    for _ in 0..MAX_COPY_ATTEMPTS {
        let before = all_metadata();
        let copied = suffixes().try_for_each(copy_one);
        if all_metadata() == before {
            copied.map_err(|error| {
                Error::failure(format!("cannot copy {} to {}: {error}", stored_path.display(), scratch.display()))
                    .help(help)
            })?;
            return Database::open_copy(stored_path, local, folder, format);
        }
    }
    Err(Error::failure(format!("{}: another process keeps changing the {}", stored_path.display(), format.name))
        .help("run the same command again"))
}

/// Returns `None` if there is no file. It opens the file, because NFS may otherwise answer from its attribute cache.
fn file_metadata(path: &Path) -> Option<FileMetadata> {
    let metadata = File::open(path).and_then(|file| file.metadata()).ok()?;
    Some(FileMetadata { len: metadata.len(), modified: metadata.modified().ok()? })
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn ignore_not_found(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
