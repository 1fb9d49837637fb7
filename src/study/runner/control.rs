//! How a caller watches a run and interrupts it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::error::{Error, Result};

/// Receives a stage's label and its number of planned calls. What it returns is dropped when the stage ends.
type OnStage<'a> = dyn Fn(&str, Arc<AtomicUsize>) -> Box<dyn Any> + 'a;

#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub on_stage: &'a OnStage<'a>,
    /// Receives what the user should know before the work begins.
    pub on_note: &'a dyn Fn(&str),
    /// Once this is set, the run soon ends with an error.
    pub interrupt: &'a AtomicBool,
}

/// Shows nothing, and never interrupts.
impl Default for Control<'_> {
    fn default() -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        Self { on_stage: &|_, _| Box::new(()), on_note: &|_| (), interrupt: &NEVER }
    }
}

impl Control<'_> {
    pub(super) fn check_interrupt(&self) -> Result<()> {
        if self.interrupt.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }
}
