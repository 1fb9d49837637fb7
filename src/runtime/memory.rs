//! How much memory a model needs and may have, alone or beside another model.

use indicatif::HumanBytes;

use super::{Models, Runtime};
use crate::engine::{Footprint, Precision};
use crate::error::{Error, Result};
use crate::models::{Downloads, ModelName};

/// The budget of a model that needs at least `min_bytes`, and shares `room` with one that needs `other_min_bytes`.
/// Returns `None` if too little is left for their KV caches for sharing to be worth it.
pub fn shared_budget(room: u64, min_bytes: u64, other_min_bytes: u64) -> Option<u64> {
    let needed = min_bytes + other_min_bytes;
    (needed <= room / 4 * 3).then(|| min_bytes + (room - needed) / 4 * 3 / 2)
}

impl Runtime {
    /// The bytes of memory that a model may take on each of its devices.
    pub fn available_memory(&self, model: &ModelName) -> Result<u64> {
        let budget = self.options.memory.unwrap_or(u64::MAX);
        self.options_of(model).devices().try_fold(budget, |min_free, kernels| Ok(min_free.min(kernels.free_bytes()?)))
    }

    /// This comes from the model's files if they are here, and else from its published sizes. It is `None` if the files
    /// are broken, or the sizes are not known.
    pub fn footprint(&self, model: &ModelName) -> Option<Footprint> {
        if model.is_present() {
            return self.engine(model, &Downloads::Forbidden, None).and_then(|(engine, _)| engine.footprint()).ok();
        }
        Footprint::of_config(&model.published_config()?).ok()
    }

    /// The minimum bytes of memory that a model runs in. Without its files or its published sizes, this is the size of its
    /// weights, or `None` if that is not known either.
    pub fn memory_needed(&self, model: &ModelName) -> Option<u64> {
        if model.endpoint().is_some() {
            return Some(0);
        } else if let Some(footprint) = self.footprint(model) {
            return Some(footprint.plan(self.options_of(model)).min_bytes());
        }
        let bytes_per_parameter = if self.options.precision == Precision::Q8 { 1.06 } else { 2.0 };
        model.billions.filter(|_| !model.is_present()).map(|billions| (billions * 1e9 * bytes_per_parameter) as u64)
    }

    pub fn is_too_large(&self, model: &ModelName) -> Result<bool> {
        Ok(self.memory_needed(model) > Some(self.available_memory(model)?))
    }

    /// The first model's budget when the two are loaded together, or `None` if they should not be.
    pub(super) fn budget_beside(&self, models: [&ModelName; 2]) -> Result<Option<u64>> {
        let room = self.available_memory(models[0])?.min(self.available_memory(models[1])?);
        let [Some(first), Some(second)] = models.map(|model| self.memory_needed(model)) else { return Ok(None) };
        Ok(shared_budget(room, first, second))
    }

    /// The model's budget, which is smaller if it shares a device with the model `beside` it.
    pub(super) fn budget(&self, model: &ModelName, beside: Option<&ModelName>) -> Result<Option<u64>> {
        let shares_device = |other: &&ModelName| {
            other.endpoint().is_none() && other.is_present() && !self.share_no_device([model, other])
        };
        let shared = beside.filter(shares_device).map(|other| self.budget_beside([model, other])).transpose()?;
        Ok(shared.flatten().or(self.options.memory))
    }

    /// Fails before a long download if the model would not fit in memory anyway.
    pub(super) fn check_fit_before_download(&self, model: &ModelName) -> Result<()> {
        if matches!(self.downloads, Downloads::Forbidden) || model.is_present() {
            return Ok(());
        }
        let room = self.available_memory(model)?;
        let Some(needs) = self.memory_needed(model).filter(|needs| *needs > room) else { return Ok(()) };
        let name = &model.name;
        let needs = HumanBytes(needs);
        let room = HumanBytes(room);
        Err(Error::failure(format!("`{name}` needs about {needs} of memory, but there is room for {room}"))
            .help("use --precision q8 or smaller models; --skip-unfit goes on without such assistants"))
    }
}
