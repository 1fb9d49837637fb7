//! An SQLite file that carries its kind and its format version, and errors that name the file.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::error::{Error, Result};

/// A killed process loses nothing that it committed, and commits do not wait for the disk.
pub const QUICK: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";

pub struct Format {
    pub what: &'static str,
    /// SQLite's `application_id`.
    pub id: i32,
    pub version: i32,
    pub schema: &'static str,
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
        database.with(|connection| {
            // Immediate, so that of two processes that start together only one makes the tables.
            let transaction = rusqlite::Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
            if transaction.query_row("SELECT count(*) FROM sqlite_schema", [], |row| row.get::<_, i64>(0))? == 0 {
                transaction.execute_batch(format.schema)?;
                transaction.pragma_update(None, "application_id", format.id)?;
                transaction.pragma_update(None, "user_version", format.version)?;
            }
            transaction.commit()
        })?;
        database.check_format()?;
        database.with(|connection| connection.execute_batch(format.pragmas))?;
        Ok(database)
    }

    /// Opens an existing file.
    pub fn open(path: &Path, format: &'static Format) -> Result<Self> {
        let database = Self::connect(path, format, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        database.check_format()?;
        Ok(database)
    }

    fn connect(path: &Path, format: &'static Format, flags: OpenFlags) -> Result<Self> {
        let connection = Connection::open_with_flags(path, flags - OpenFlags::SQLITE_OPEN_URI);
        let connection = connection.map_err(|e| explain(path, format, &e))?;
        let database = Self { connection, path: path.to_owned(), format };
        database.with(|connection| connection.busy_timeout(Duration::from_secs(60)))?;
        Ok(database)
    }

    fn check_format(&self) -> Result<()> {
        let pragma =
            |name| self.with(|connection| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0)));
        let (what, version) = (self.format.what, pragma("user_version")?);
        if pragma("application_id")? != self.format.id {
            return Err(
                Error::in_file(&self.path, format!("this is not a hearsay {what}")).help(self.format.if_damaged)
            );
        }
        if version != self.format.version {
            let cause =
                format!("this {what} has format version {version}, and this hearsay reads {}", self.format.version);
            return Err(Error::in_file(&self.path, cause).help("use the newer hearsay that wrote it"));
        }
        Ok(())
    }

    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&self.connection).map_err(|e| explain(&self.path, self.format, &e))
    }
}

/// Held until the file is dropped. Absent if another process holds it.
pub fn lock(path: &Path) -> Result<Option<File>> {
    let file = File::create(path).map_err(|error| Error::writing(path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(Error::writing(path, error)),
    }
}

fn explain(path: &Path, format: &Format, error: &rusqlite::Error) -> Error {
    let unreadable = matches!(error, rusqlite::Error::FromSqlConversionFailure(..));
    if unreadable || matches!(error.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt)) {
        return Error::in_file(path, format!("the {} is damaged: {error}", format.what)).help(format.if_damaged);
    }
    Error::failure(format!("{}: cannot use the {}: {error}", path.display(), format.what))
        .help("check the folder's permissions and free space, then run the same command again")
}
