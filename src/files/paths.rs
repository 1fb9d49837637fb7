//! Answers questions about the paths that users name: their extension, their folder, and where they really lead.

use std::path::{Path, PathBuf};

/// Compares in any letter case.
pub fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
}

/// Returns false unless both paths exist.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

/// Returns the absolute path of a file or a folder, with the links in its parent's path resolved. Returns `None` for a
/// pipe, a file descriptor or a path that does not exist.
pub fn absolute_location(path: &Path) -> Option<PathBuf> {
    let location = match path.file_name() {
        Some(name) => folder_of(path).canonicalize().ok()?.join(name),
        None => path.canonicalize().ok()?,
    };
    let is_descriptor =
        location == Path::new("/dev/stdin") || ["/dev/fd", "/proc"].iter().any(|prefix| location.starts_with(prefix));
    (!is_descriptor && (location.is_file() || location.is_dir())).then_some(location)
}

/// The folder that `path` lies in, which for a bare name is the working directory.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
