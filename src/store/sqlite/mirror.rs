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
use crate::files::{Lease, copy, folder_in, folder_of};

const MIN_PAUSE: Duration = Duration::from_secs(60);

/// A pause is at least this many times as long as the copy before it.
const PAUSE_PER_COPY: u32 = 20;

/// A file that changes while it is being copied is copied again, up to this many times.
const MAX_COPY_ATTEMPTS: usize = 50;

/// The endings of the files in which SQLite keeps a database's unfinished or latest changes.
const JOURNALS: [&str; 2] = ["-wal", "-journal"];

/// A file's size and modification time. It is absent if there is no file.
type Stamp = Option<(u64, SystemTime)>;

pub struct Mirror {
    home: PathBuf,
    scratch: PathBuf,
    format: &'static Format,
    due: Cell<Instant>,
    /// The rows that the database had changed when it was last saved.
    saved_changes: Cell<u64>,
}

impl Mirror {
    /// Gives the database to write to, which starts as the one at `home`, if there is one.
    pub fn open(home: &Path, scratch: &Path, format: &'static Format) -> Result<(Database, Self)> {
        let has_journal = || JOURNALS.iter().any(|ending| stamp(&beside(home, ending)).is_some());
        let lease = has_journal().then(|| wait_for_turn(home)).transpose()?;
        let database = private_copy(home, scratch, format)?;
        database.prepare_for_writing()?;
        if lease.is_some() && has_journal() {
            // A journal that a killed process left would be replayed over the next compact copy. This copy has
            // the same pages as the original, so it is safe to have both until the journal is gone.
            database.with(|db| db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))?;
            copy(database.file(), home)?;
            for path in JOURNALS.iter().chain(&["-shm"]).map(|ending| beside(home, ending)) {
                unless_absent(fs::remove_file(&path)).map_err(|error| Error::writing(&path, error))?;
            }
        }
        Ok((
            database,
            Self {
                home: home.into(),
                scratch: scratch.into(),
                format,
                due: Cell::new(Instant::now()),
                saved_changes: Cell::new(0),
            },
        ))
    }

    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due.get()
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
        let _lease = wait_for_turn(&self.home)?;
        let started = Instant::now();
        if stamp(&self.home).is_some() {
            merge(private_copy(&self.home, &self.scratch, self.format)?)?;
        }
        self.store(database, started)
    }

    fn store(&self, database: &Database, started: Instant) -> Result<()> {
        let folder = folder_in(&self.scratch).map_err(Error::fatal)?;
        let whole = folder.path().join("whole.sqlite");
        database.copy_to(&whole)?;
        copy(&whole, &self.home).map_err(Error::fatal)?;
        self.saved_changes.set(database.total_changes());
        self.due.set(Instant::now() + MIN_PAUSE.max(PAUSE_PER_COPY * started.elapsed()));
        Ok(())
    }
}

fn wait_for_turn(home: &Path) -> Result<Lease> {
    let path = beside(home, "-saving.lease");
    fs::create_dir_all(folder_of(home))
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

/// It is empty if there is no file at `home`. SQLite never opens that file itself.
fn private_copy(home: &Path, scratch: &Path, format: &'static Format) -> Result<Database> {
    let help = "set TMPDIR, or --scratch where the command has it, to a local folder with room";
    let folder = folder_in(scratch).map_err(|error| error.help(help))?;
    let local = folder.path().join("local.sqlite");
    let endings = || [""].into_iter().chain(JOURNALS);
    let stamps = || Vec::from_iter(endings().map(|ending| stamp(&beside(home, ending))));
    let copy_one = |ending| {
        let target = beside(&local, ending);
        unless_absent(fs::remove_file(&target))?;
        let source = File::open(beside(home, ending));
        unless_absent(source.and_then(|mut source| io::copy(&mut source, &mut File::create(&target)?).map(drop)))
    };
    for _ in 0..MAX_COPY_ATTEMPTS {
        let before = stamps();
        let copied = endings().try_for_each(copy_one);
        if stamps() == before {
            copied.map_err(|error| {
                Error::failure(format!("cannot copy {} to {}: {error}", home.display(), scratch.display())).help(help)
            })?;
            return Database::open_copy(home, local, folder, format);
        }
    }
    Err(Error::failure(format!("{}: another process keeps changing the {}", home.display(), format.what))
        .help("run the same command again"))
}

/// Opens the file, because NFS may otherwise answer from its cache of attributes.
fn stamp(path: &Path) -> Stamp {
    let metadata = File::open(path).and_then(|file| file.metadata()).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
