//! Foresees what a run folder would refuse of a command, for `--dry-run`. It writes nothing.

use std::path::Path;

use super::edits::{Inputs, check_versions};
use super::manifest::EDITABLE;
use super::{Run, Shard};
use crate::error::Result;
use crate::store::RunStore;

impl Run {
    /// Fails as opening the folder for writing would. It returns the run that the folder already holds, if any.
    pub fn preview(folder: &Path, shard: Option<Shard>) -> Result<Option<Self>> {
        RunStore::check_writable(folder)?;
        if !RunStore::is_in(folder) {
            return Ok(None);
        }
        let run = Self::open(folder)?;
        run.require_current_method()?;
        run.require_shard(shard)?;
        Ok(Some(run))
    }

    /// Fails as [`Self::store_inputs`] would.
    pub fn check_inputs(&self, inputs: &Inputs) -> Result<()> {
        self.refuse_conflicts(inputs.manifest.0.iter().filter(|setting| !EDITABLE.contains(&setting.kind.as_str())))?;
        inputs.imported.map_or(Ok(()), |imported| check_versions(self, imported))
    }
}
