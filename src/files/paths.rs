//! Questions about the paths that users name, a safe way to write to one, and a way to take turns at that.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::protected::check_replaceable;
use crate::error::{Error, Result};

/// In any letter case.
pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// False unless both exist.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// The absolute path of a file or a folder, with the links resolved that lead to its folder. What comes through a
/// pipe or a file descriptor has none.
pub fn absolute_location(path: &Path) -> Option<PathBuf> {
    let location = match path.file_name() {
        Some(name) => folder_of(path).canonicalize().ok()?.join(name),
        None => path.canonicalize().ok()?,
    };
    let is_descriptor =
        location == Path::new("/dev/stdin") || ["/dev/fd", "/proc"].iter().any(|at| location.starts_with(at));
    (!is_descriptor && (location.is_file() || location.is_dir())).then_some(location)
}

/// The folder that `path` lies in, which for a bare name is the working directory.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Replaces a file in a single step, so a reader never meets half of it. Links, pipes and devices are
/// written through. A database or a rater's sheet is refused.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    replace_by_path(path, |draft| {
        let mut out = BufWriter::new(File::create(draft)?);
        write(&mut out).and_then(|()| out.flush())
    })
}

/// The same, for a writer that opens the file itself.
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
        // Made by `File`, for the usual permissions.
        let draft = tempfile::Builder::new().make_in(folder_of(path), |path| File::create_new(path))?.into_temp_path();
        let usual = draft.metadata()?.permissions();
        write(&draft)?;
        // The writer may have put a private file of its own in the draft's place.
        if draft.metadata()?.permissions() != usual {
            fs::set_permissions(&draft, usual)?;
        }
        File::options().write(true).open(&draft)?.sync_data()?;
        Ok(draft.persist(path)?)
    };
    attempt().map_err(|error| Error::writing(path, error))
}

/// Replaces `to` in a single step with the content of `from`, whatever `to` holds.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    overwrite(to, |draft| std::io::copy(&mut File::open(from)?, &mut File::create(draft)?).map(drop))
}

/// A new folder that only this user can read, and that is removed when it is dropped.
pub fn folder_in(parent: &Path) -> Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let made = fs::create_dir_all(parent).and_then(|()| builder.prefix("hearsay-").tempdir_in(parent));
    made.map_err(|error| Error::writing(parent, error))
}
