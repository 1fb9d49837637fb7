//! The job that plays a twin set's episodes.

use super::context::{Context, PreparedJob};
use crate::error::Result;
use crate::run::TwinSetSpec;
use crate::social::{self, Truth, Twins};

pub fn twins<'a>(context: &'a Context<'a>, spec: &'a TwinSetSpec) -> Result<PreparedJob<'a>> {
    let scenario = &spec.scenario;
    // The stored rejections decide the seeds of the next attempts.
    let earlier_rejections = twins_from_endpoint(context, spec)?.map_or_else(Vec::new, |mut twins| {
        if context.verification.is_some() {
            twins.rejections.truncate(twins.earlier_rejections.map_or(0, usize::from));
        }
        twins.rejections
    });
    let settings = &context.study.settings.simulation;
    let calls = Truth::each(scenario).map(|truth| settings.calls(scenario, truth)).sum();
    Ok(context.prepare(context.jobs.run.twins(&spec.id), calls, async move {
        let on_resample = || context.count_resample();
        social::simulate(context.llm, scenario, settings, spec.seed, earlier_rejections, &on_resample).await
    }))
}

/// Whether a set was dropped, and is worth playing again. A local model would drop the same set again, but a server
/// may have had a transient fault.
pub fn is_worth_replaying(context: &Context, spec: &TwinSetSpec) -> Result<bool> {
    Ok(twins_from_endpoint(context, spec)?.is_some_and(|twins| twins.episodes.is_empty()))
}

/// The stored twins, if the simulator is a server. With batch files, playing again would never come to an end.
fn twins_from_endpoint(context: &Context, spec: &TwinSetSpec) -> Result<Option<Twins>> {
    let is_endpoint =
        context.study.model(context.jobs.model).endpoint().is_some_and(|settings| settings.batch.is_none());
    if is_endpoint { context.jobs.run.twins(&spec.id).value() } else { Ok(None) }
}
