//! An SQLite file that records its kind and its format version. This module creates and upgrades such files, and
//! turns SQLite's errors into errors that name the file.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, TransactionBehavior};
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::error::{Error, Result};

/// With these pragmas, commits do not wait for the disk, yet a killed process loses nothing that it committed.
pub const WAL_PRAGMAS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";

/// How long to wait for another process to unlock the file.
const BUSY_TIMEOUT: Duration = Duration::from_secs(300);

/// How long to wait for a change of the journal's mode. No work has begun then, so an error is better than a long wait.
const OPEN_TIMEOUT: Duration = Duration::from_secs(20);

/// The SQLite VFS that takes no locks.
const VFS_WITHOUT_LOCKS: &str = if cfg!(windows) { "win32-none" } else { "unix-none" };

/// Takes a file from one version to the next. It runs inside a transaction.
type Upgrade = fn(&Connection) -> rusqlite::Result<()>;

/// A kind of database file.
pub struct Format {
    /// What messages call the file, such as "call cache".
    pub name: &'static str,
    /// SQLite's `application_id`.
    pub id: i32,
    /// The SQL that creates the tables of the latest version.
    pub schema: &'static str,
    /// The oldest version that can be opened.
    pub min_version: usize,
    /// The upgrade from `min_version` to the next version, and so on up to the latest.
    pub upgrades: &'static [Upgrade],
    /// The pragmas of a connection that writes.
    pub pragmas: &'static str,
    /// The advice for a file that is damaged or of another kind.
    pub help_if_damaged: &'static str,
}

impl Format {
    fn latest_version(&self) -> usize {
        self.min_version + self.upgrades.len()
    }
}

pub struct Database {
    connection: Connection,
    /// The file that errors name.
    path: PathBuf,
    format: &'static Format,
    /// The copy that is open in the place of `path`. It is declared after `connection`, which must close first.
    copy: Option<PrivateCopy>,
}

struct PrivateCopy {
    file: PathBuf,
    /// Dropping this deletes the file.
    _folder: TempDir,
}

impl Database {
    /// Opens the file for writing, making it and its folder if need be.
    pub fn create(path: &Path, format: &'static Format) -> Result<Self> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|e| Error::writing(folder, e))?;
        }
        let database = Self::connect(path, format, Connection::open_with_flags(path, flags()))?;
        database.prepare_for_writing()?;
        Ok(database)
    }

    /// Works as `create` does, but takes no locks. No other process may write to the file or open it with SQLite.
    pub fn create_without_locks(path: &Path, format: &'static Format) -> Result<Self> {
        let database = Self::connect(path, format, open_without_locks(path))?;
        database.prepare_for_writing()?;
        Ok(database)
    }

    /// Opens an existing file, and leaves it at its version.
    pub fn open(path: &Path, format: &'static Format) -> Result<Self> {
        Self::connect(path, format, Connection::open_with_flags(path, flags() - OpenFlags::SQLITE_OPEN_CREATE))
    }

    /// Opens `file`, a private copy of `original` that lies in `folder`, and leaves it at its version.
    pub fn open_copy(original: &Path, file: PathBuf, folder: TempDir, format: &'static Format) -> Result<Self> {
        let database = Self::connect(original, format, open_without_locks(&file))?;
        Ok(Self { copy: Some(PrivateCopy { file, _folder: folder }), ..database })
    }

    fn connect(path: &Path, format: &'static Format, connection: rusqlite::Result<Connection>) -> Result<Self> {
        let connection = connection.map_err(|e| explain(path, format, &e))?;
        let database = Self { connection, path: path.to_owned(), format, copy: None };
        database.with(|connection| connection.busy_timeout(BUSY_TIMEOUT))?;
        Ok(database)
    }

    /// Upgrades a file of an older version. Fails for a file of another kind.
    pub fn at_latest_version(self) -> Result<Self> {
        if self.version()? < self.format.latest_version() {
            self.upgrade()?;
        }
        Ok(self)
    }

    /// Upgrades the file, and applies the format's pragmas.
    pub fn prepare_for_writing(&self) -> Result<()> {
        self.upgrade()?;
        let started = Instant::now();
        // SQLite may ignore the busy timeout when it changes the journal's mode, so this loop does the waiting.
        self.with(|connection| {
            connection.busy_timeout(Duration::ZERO)?;
            loop {
                match connection.execute_batch(self.format.pragmas) {
                    Err(e)
                        if e.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                            && started.elapsed() < OPEN_TIMEOUT =>
                    {
                        std::thread::sleep(Duration::from_millis(10));
                    }
                    Err(error) => return Err(error),
                    Ok(()) => return connection.busy_timeout(BUSY_TIMEOUT),
                }
            }
        })
    }

    /// Brings an empty or older file to the latest version, wholly or not at all.
    fn upgrade(&self) -> Result<()> {
        let explain = |error| explain(&self.path, self.format, &error);
        // The write lock is taken at once, so that of two processes that start together only one upgrades.
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(explain)?;
        let is_empty = self.with(|db| db.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0)))?;
        if is_empty {
            self.with(|db| db.execute_batch(self.format.schema))?;
            self.record_latest_version()?;
        } else {
            let pending = &self.format.upgrades[self.version()? - self.format.min_version..];
            for upgrade in pending {
                self.with(upgrade)?;
            }
            if !pending.is_empty() {
                self.record_latest_version()?;
            }
        }
        transaction.commit().map_err(explain)
    }

    fn record_latest_version(&self) -> Result<()> {
        self.with(|db| {
            db.pragma_update(None, "application_id", self.format.id)?;
            db.pragma_update(None, "user_version", self.format.latest_version() as i64)
        })
    }

    /// Returns the file's format version. Fails for a file of another kind, or of a version that is too old or too new.
    pub fn version(&self) -> Result<usize> {
        let pragma =
            |name| self.with(|connection| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0)));
        let Format { name, id, min_version, help_if_damaged, .. } = *self.format;
        let stored = pragma("user_version")?;
        if pragma("application_id")? != id {
            return Err(Error::in_file(&self.path, format!("this is not a hearsay {name}")).help(help_if_damaged));
        }
        let latest = self.format.latest_version();
        match usize::try_from(stored) {
            Ok(version) if (min_version..=latest).contains(&version) => Ok(version),
            Ok(version) if version < min_version => {
                let cause = format!(
                    "this {name} has format version {version}, and the oldest that hearsay reads is {min_version}"
                );
                Err(Error::in_file(&self.path, cause).help(help_if_damaged))
            }
            _ => {
                let cause = format!("this {name} has format version {stored}, and this hearsay reads up to {latest}");
                Err(Error::in_file(&self.path, cause).help("use the newer hearsay that wrote it"))
            }
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that is open, which is the private copy if there is one.
    pub fn file(&self) -> &Path {
        self.copy.as_ref().map_or(&self.path, |copy| &copy.file)
    }

    /// The number of rows that have been inserted, updated or deleted since the file was opened.
    pub fn total_changes(&self) -> u64 {
        self.connection.total_changes()
    }

    /// The error for content that SQLite can read, but that hearsay cannot have written.
    pub fn damage(&self, cause: impl std::fmt::Display) -> Error {
        damage(&self.path, self.format, cause)
    }

    /// Writes a whole and compact copy, with no log beside it, to a new or empty file.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let name = absolute_name(path)?;
        self.with(|db| db.execute("VACUUM INTO CAST(? AS TEXT)", [name]).map(drop))
    }

    /// Runs `work` on the connection, and names the file in any error.
    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|e| explain(&self.path, self.format, &e))
    }
}

/// Returns a path in the form that an SQL statement takes. It is absolute, as a relative one could pass for a URI.
pub fn absolute_name(path: &Path) -> Result<Vec<u8>> {
    Ok(std::path::absolute(path).map_err(|error| Error::in_file(path, error))?.into_os_string().into_encoded_bytes())
}

/// Parses the row's first column as JSON.
pub fn json_column<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|e| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, e.into()))
}

fn flags() -> OpenFlags {
    OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI
}

fn open_without_locks(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags_and_vfs(path, flags(), VFS_WITHOUT_LOCKS)?;
    // In this mode a write-ahead log needs no shared memory.
    connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;
    Ok(connection)
}

fn damage(path: &Path, format: &Format, cause: impl std::fmt::Display) -> Error {
    Error::in_file(path, format!("the {} is damaged: {cause}", format.name)).help(format.help_if_damaged).fatal()
}

fn explain(path: &Path, format: &Format, error: &rusqlite::Error) -> Error {
    let unreadable = matches!(error, rusqlite::Error::FromSqlConversionFailure(..));
    if unreadable || matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)) {
        return damage(path, format, error);
    }
    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) {
        return Error::failure(format!("{}: another process is keeping the {} busy", path.display(), format.name))
            .help("wait for it to end, then run the same command again")
            .fatal();
    }
    Error::failure(format!("{}: cannot use the {}: {error}", path.display(), format.name))
        .help("check the folder's permissions and free space, then run the same command again")
        .fatal()
}
