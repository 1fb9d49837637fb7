//! Atomic writes: an output goes to a temporary file, which is then renamed over its destination.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use super::paths::folder_of;
use super::protected::check_replaceable;
use crate::error::{Error, Result};

/// Replaces a file in a single step, so that no reader sees it half written. A link, a pipe or a device is written
/// to directly. A database, a workbook or a rater's sheet is refused.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    replace_by_path(path, |temporary| {
        let mut out = BufWriter::new(File::create(temporary)?);
        write(&mut out).and_then(|()| out.flush())
    })
}

/// Works as [`replace`] does, for a writer that opens the file itself.
pub fn replace_by_path(path: &Path, write: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    check_replaceable(path, None)?;
    overwrite(path, write)
}

fn overwrite(path: &Path, write: impl FnOnce(&Path) -> std::io::Result<()>) -> Result<()> {
    let attempt = || -> std::io::Result<()> {
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return write(path);
        }
        fs::create_dir_all(folder_of(path))?;
        // `File` creates it, because `tempfile` would make it readable by this user alone.
        let temporary =
            tempfile::Builder::new().make_in(folder_of(path), |path| File::create_new(path))?.into_temp_path();
        let default_permissions = temporary.metadata()?.permissions();
        write(&temporary)?;
        // The writer may have replaced the temporary file with a private one.
        if temporary.metadata()?.permissions() != default_permissions {
            fs::set_permissions(&temporary, default_permissions)?;
        }
        File::options().write(true).open(&temporary)?.sync_data()?;
        Ok(temporary.persist(path)?)
    };
    attempt().map_err(|error| Error::writing(path, error))
}

/// Replaces `to` in a single step with the content of `from`, whatever `to` holds.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    overwrite(to, |temporary| std::io::copy(&mut File::open(from)?, &mut File::create(temporary)?).map(drop))
}

/// Creates a temporary folder that only this user can read, and that is removed when it is dropped.
pub fn private_temp_dir_in(parent: &Path) -> Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let created = fs::create_dir_all(parent).and_then(|()| builder.prefix("hearsay-").tempdir_in(parent));
    created.map_err(|error| Error::writing(parent, error))
}
