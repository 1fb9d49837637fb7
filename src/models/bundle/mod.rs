//! Bundles carry hub models, and the binary, to a machine with no network: one tar archive or one
//! folder, opening with a manifest that has every file's hash.

mod read;
mod write;

use serde::{Deserialize, Serialize};

pub use self::read::{is_bundle, unpack, verify};
pub use self::write::write;

const VERSION: u32 = 1;
const MANIFEST: &str = "manifest.json";
const MANIFEST_HASH: &str = "manifest.sha256";
const BINARY: &str = "hearsay";

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    pub models: Vec<BundledModel>,
    pub binary: Option<Binary>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BundledModel {
    pub repo: String,
    pub revision: String,
    files: Vec<BundledFile>,
}

#[derive(Debug, Serialize, Deserialize)]
struct BundledFile {
    name: String,
    bytes: u64,
    sha256: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Binary {
    #[serde(flatten)]
    file: BundledFile,
    /// The platform, the system libraries and the driver that it needs.
    pub needs: Vec<String>,
}

impl Manifest {
    /// Every file after the manifest's own two, in order: its path in the bundle, and its model.
    fn files(&self) -> impl Iterator<Item = (String, &BundledFile, Option<&BundledModel>)> {
        let binary = self.binary.iter().map(|binary| (BINARY.into(), &binary.file, None));
        let models = self.models.iter().flat_map(|model| {
            model.files.iter().map(move |file| (format!("models/{}/{}", model.repo, file.name), file, Some(model)))
        });
        binary.chain(models)
    }

    pub fn bytes(&self) -> u64 {
        self.files().map(|(_, file, _)| file.bytes).sum()
    }
}

/// Is told of each file before it is copied or checked, with its size.
pub type OnFile<'a> = &'a dyn Fn(&str, u64);
