//! Writes a bundle. It appears under its name only once it is whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::Path;

use super::{BINARY, Binary, BundledFile, BundledModel, MANIFEST, MANIFEST_HASH, Manifest, OnFile, VERSION};
use crate::error::{Error, Result};
use crate::files::{folder_of, has_extension};
use crate::models::files::ModelFiles;
use crate::models::hashes::{self, Hashing, Record};
use crate::models::layout::file_name;

/// `out` is an archive if it ends in .tar, and otherwise a folder. `binary` has what this program needs
/// besides its libraries, if it is to go in too.
pub fn write(
    models: &[(String, ModelFiles)],
    binary: Option<Vec<String>>,
    out: &Path,
    on_file: OnFile,
) -> Result<Manifest> {
    if out.symlink_metadata().is_ok() {
        return Err(Error::in_file(out, "this exists already").help("remove it, or choose another path for --out"));
    }
    let describe = |name: String, path: &Path, known: Option<String>| -> Result<_> {
        let bytes = path.metadata().map_err(|e| Error::in_file(path, e))?.len();
        Ok(BundledFile { name, bytes, sha256: known.map_or_else(|| hashes::of_file(path), Ok)? })
    };
    let (mut manifest, mut sources) = (Manifest { version: VERSION, models: Vec::new(), binary: None }, Vec::new());
    if let Some(more) = binary {
        let path = std::env::current_exe().map_err(Error::failure)?;
        let platform = format!("{} on {}", std::env::consts::OS, std::env::consts::ARCH);
        let needs = [platform].into_iter().chain(more).chain(loaded_libraries()).collect();
        manifest.binary = Some(Binary { file: describe(BINARY.into(), &path, None)?, needs });
        sources.push(path);
    }
    for (repo, files) in with_base_models(models) {
        let (record, paths) = (Record::of(&files.folder), files.all());
        let described = paths.iter().map(|path| describe(file_name(path), path, record.expected(path)));
        let (repo, revision) = (repo.to_owned(), file_name(&files.folder));
        manifest.models.push(BundledModel { repo, revision, files: described.collect::<Result<_>>()? });
        sources.extend(paths);
    }

    let failed =
        |cause: io::Error| Error::writing(out, cause).help("check the free space, or choose another path for --out");
    let parent = folder_of(out);
    let spec = fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent)).map_err(failed)?;
    let staged = spec.path().join("bundle");
    let is_archive = has_extension(out, "tar");
    let archive = is_archive.then(|| File::create(&staged)).transpose().map_err(failed)?;
    let mut archive = archive.map(|file| tar::Builder::new(BufWriter::with_capacity(1 << 20, file)));
    let mut add = |name: &str, len: u64, content: &mut dyn Read| match &mut archive {
        Some(archive) => add_to_archive(archive, name, len, content),
        None => add_to_folder(&staged.join(name), name == BINARY, content),
    };

    let text = serde_json::to_vec_pretty(&manifest).map_err(Error::failure)?;
    let sum = format!("{}  {MANIFEST}\n", hashes::copy(&text[..], &mut io::sink()).map_err(failed)?);
    for (name, mut content) in [(MANIFEST, &text[..]), (MANIFEST_HASH, sum.as_bytes())] {
        add(name, content.len() as u64, &mut content).map_err(failed)?;
    }
    for ((name, file, _), source) in manifest.files().zip(&sources) {
        on_file(&name, file.bytes);
        let opened = File::open(source).map_err(|e| Error::in_file(source, e))?;
        let mut content = Hashing::new(io::BufReader::with_capacity(1 << 20, opened));
        add(&name, file.bytes, &mut content).map_err(failed)?;
        if content.finish() != file.sha256 {
            return Err(hashes::mismatch(source));
        }
    }
    if let Some(archive) = archive {
        archive.into_inner().and_then(|file| file.into_inner()?.sync_all()).map_err(failed)?;
    }
    fs::rename(&staged, out).map_err(failed)?;
    Ok(manifest)
}

/// Each model once, with the base model of each adapter among them.
fn with_base_models(models: &[(String, ModelFiles)]) -> Vec<(&str, &ModelFiles)> {
    let mut all = Vec::new();
    for (repo, files) in models {
        all.extend(files.hub_base());
        all.push((repo.as_str(), files));
    }
    let mut seen = BTreeSet::new();
    all.retain(|(repo, _)| seen.insert(*repo));
    all
}

fn add_to_archive(
    archive: &mut tar::Builder<BufWriter<File>>,
    name: &str,
    len: u64,
    content: &mut dyn Read,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(len);
    header.set_mode(if name == BINARY { 0o755 } else { 0o644 });
    archive.append_data(&mut header, name, content)
}

fn add_to_folder(path: &Path, is_program: bool, content: &mut dyn Read) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = File::create(path)?;
    io::copy(content, &mut file)?;
    if is_program {
        file.set_permissions(std::env::current_exe()?.metadata()?.permissions())?;
    }
    file.sync_all()
}

/// The shared libraries of this process, where the system lists them.
fn loaded_libraries() -> BTreeSet<String> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines()
        .filter_map(|line| line.rsplit_once('/'))
        .map(|(_, name)| name.to_owned())
        .filter(|name| name.contains(".so"))
        .collect()
}
