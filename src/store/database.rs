//! An SQLite file that carries its kind and its format version, and errors that name the file.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::{Error, Result};

/// A killed process loses nothing that it committed, and commits do not wait for the disk.
pub const QUICK: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";

/// How long another process may keep the file to itself.
const PATIENCE: Duration = Duration::from_secs(300);

/// The same, before any work has begun, when it is better to say so than to wait.
const PATIENCE_TO_OPEN: Duration = Duration::from_secs(20);

pub struct Format {
    pub what: &'static str,
    /// SQLite's `application_id`.
    pub id: i32,
    /// For each version, from 1, the SQL that makes it out of the one before.
    pub versions: &'static [&'static str],
    /// How it is written to.
    pub pragmas: &'static str,
    /// What to do about a file that is damaged or of another kind.
    pub if_damaged: &'static str,
}

pub struct Database {
    connection: Connection,
    path: PathBuf,
    format: &'static Format,
}

impl Database {
    /// Opens the file for writing, making it and its folder if need be.
    pub fn create(path: &Path, format: &'static Format) -> Result<Self> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).map_err(|e| Error::writing(folder, e))?;
        }
        let database = Self::connect(path, format, OpenFlags::default())?;
        database.upgrade()?;
        let started = Instant::now();
        // SQLite does not always wait its turn to change the journal's mode.
        database.with(|connection| {
            connection.busy_timeout(Duration::ZERO)?;
            loop {
                match connection.execute_batch(format.pragmas) {
                    Err(e)
                        if e.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                            && started.elapsed() < PATIENCE_TO_OPEN =>
                    {
                        std::thread::sleep(Duration::from_millis(10));
                    }
                    outcome => return outcome.and(connection.busy_timeout(PATIENCE)),
                }
            }
        })?;
        Ok(database)
    }

    /// Opens an existing file.
    pub fn open(path: &Path, format: &'static Format) -> Result<Self> {
        let database = Self::connect(path, format, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        if database.version()? < format.versions.len() {
            database.upgrade()?;
        }
        Ok(database)
    }

    fn connect(path: &Path, format: &'static Format, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(path, flags - OpenFlags::SQLITE_OPEN_URI);
        let connection = connection.map_err(|e| explain(path, format, &e))?;
        let database = Self { connection, path: path.to_owned(), format };
        database.with(|connection| connection.busy_timeout(PATIENCE))?;
        Ok(database)
    }

    /// Brings an empty or older file to the latest version, wholly or not at all.
    fn upgrade(&self) -> Result<()> {
        // Immediate, so that of two processes that start together only one does it.
        let explain = |error| explain(&self.path, self.format, &error);
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate).map_err(explain)?;
        let is_empty = self.with(|db| db.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0)))?;
        let found = if is_empty { 0 } else { self.version()? };
        for (version, sql) in (1..).zip(self.format.versions).skip(found) {
            self.with(|db| {
                db.execute_batch(sql)?;
                db.pragma_update(None, "application_id", self.format.id)?;
                db.pragma_update(None, "user_version", version)
            })?;
        }
        transaction.commit().map_err(explain)
    }

    /// Fails for a file of another kind, or of a later version.
    fn version(&self) -> Result<usize> {
        let pragma =
            |name| self.with(|connection| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0)));
        let (what, version, latest) = (self.format.what, pragma("user_version")?, self.format.versions.len());
        if pragma("application_id")? != self.format.id {
            return Err(
                Error::in_file(&self.path, format!("this is not a hearsay {what}")).help(self.format.if_damaged)
            );
        }
        usize::try_from(version).ok().filter(|version| (1..=latest).contains(version)).ok_or_else(|| {
            let cause = format!("this {what} has format version {version}, and this hearsay reads up to {latest}");
            Error::in_file(&self.path, cause).help("use the newer hearsay that wrote it")
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a whole and compact copy, with no log beside it, to a new or empty file.
    pub fn copy_to(&self, path: &Path) -> Result<()> {
        let name = absolute_name(path)?;
        self.with(|db| db.execute("VACUUM INTO CAST(? AS TEXT)", [name]).map(drop))
    }

    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|e| explain(&self.path, self.format, &e))
    }
}

/// A path as SQL takes it. A relative one could pass for a URI.
pub fn absolute_name(path: &Path) -> Result<Vec<u8>> {
    Ok(std::path::absolute(path).map_err(|error| Error::in_file(path, error))?.into_os_string().into_encoded_bytes())
}

fn explain(path: &Path, format: &Format, error: &rusqlite::Error) -> Error {
    let unreadable = matches!(error, rusqlite::Error::FromSqlConversionFailure(..));
    if unreadable || matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)) {
        return Error::in_file(path, format!("the {} is damaged: {error}", format.what))
            .help(format.if_damaged)
            .ending_run();
    }
    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) {
        return Error::failure(format!("{}: another process is keeping the {} busy", path.display(), format.what))
            .help("wait for it to end, then run the same command again")
            .ending_run();
    }
    Error::failure(format!("{}: cannot use the {}: {error}", path.display(), format.what))
        .help("check the folder's permissions and free space, then run the same command again")
        .ending_run()
}
