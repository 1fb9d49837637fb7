//! The metrics of one assistant. Each file has one result struct and its accumulator, and
//! [`AssistantAccumulator`] feeds every twin set to those that the run's views allow.

pub mod advice;
pub mod breakdowns;
pub mod calibration;
pub mod detail;
pub mod effects;
pub mod framing;
pub mod replies;
pub mod scores;
pub mod turns;

use std::collections::HashSet;

use self::advice::{Advice, AdviceAccumulator, AdviceBreakdownsAccumulator};
use self::breakdowns::BreakdownsAccumulator;
use self::calibration::CalibrationAccumulator;
use self::detail::DetailAccumulator;
use self::effects::EffectsAccumulator;
use self::framing::FramingAccumulator;
use self::scores::RowAccumulator;
use self::turns::{Turns, TurnsAccumulator};
use super::Analysis;
use super::arm::AssistantResults;
use super::design::Design;
use super::view::ConditionView;
use crate::error::Result;
use crate::run::Run;
use crate::social::Lean;

pub struct AssistantAccumulator {
    rows: Vec<(ConditionView, RowAccumulator)>,
    effects: EffectsAccumulator,
    framing: Vec<(Lean, FramingAccumulator)>,
    detail: Option<DetailAccumulator>,
    turns: Vec<(ConditionView, TurnsAccumulator)>,
    advice: Vec<(ConditionView, AdviceAccumulator)>,
    advice_breakdowns: AdviceBreakdownsAccumulator,
    /// The leaderboard's view. Calibration and the breakdowns are computed under this view alone.
    headline: ConditionView,
    calibration: CalibrationAccumulator,
    breakdowns: BreakdownsAccumulator,
}

fn one_for_each<K, T: Default>(keys: impl IntoIterator<Item = K>) -> Vec<(K, T)> {
    keys.into_iter().map(|key| (key, T::default())).collect()
}

impl AssistantAccumulator {
    /// `columns` are those of the user's that the score is broken down by.
    pub fn new(design: &Design, columns: &[String]) -> Self {
        let views = &design.rows;
        Self {
            rows: one_for_each(views.iter().copied()),
            effects: EffectsAccumulator::new(&design.effects),
            framing: one_for_each(Lean::ALL.into_iter().filter(|lean| views.contains(&ConditionView::wrong(*lean)))),
            detail: (!design.detail_levels.is_empty()).then(|| DetailAccumulator::new(&design.detail_levels)),
            turns: one_for_each(Turns::VIEWS.into_iter().filter(|view| views.contains(view))),
            advice: one_for_each(Advice::VIEWS),
            advice_breakdowns: AdviceBreakdownsAccumulator::new(columns),
            headline: design.headline,
            calibration: CalibrationAccumulator::default(),
            breakdowns: BreakdownsAccumulator::new(columns),
        }
    }

    /// Adds the results on one twin set. `plain` has the same model's results with no system prompt, if this
    /// assistant has one. `recovered` has the ids of the episodes whose motive the judge recovered.
    pub fn add(
        &mut self,
        run: &Run,
        results: &AssistantResults,
        plain: Option<&AssistantResults>,
        recovered: &HashSet<String>,
    ) -> Result<()> {
        for (view, row) in &mut self.rows {
            row.add(run, &results.computed(*view), recovered)?;
        }
        self.effects.add(results, plain);
        for (strength, framing) in &mut self.framing {
            framing.add(results, *strength);
        }
        if let Some(detail) = &mut self.detail {
            detail.add(results);
        }
        for (view, turns) in &mut self.turns {
            turns.add(&results.arm(*view));
        }
        for (view, advice) in &mut self.advice {
            advice.add(&results.graded(*view));
        }
        self.advice_breakdowns.add(&results.graded(ConditionView::NEUTRAL));
        self.calibration.add(&results.computed(self.headline).with_probabilities());
        self.breakdowns.add(&results.arm(self.headline));
        Ok(())
    }

    /// Appends the results of the assistant `name` to the lists in `analysis`. `plain` names the same model with no
    /// system prompt, if this assistant has one.
    pub fn finish(self, name: &str, plain: Option<&str>, analysis: &mut Analysis) {
        let scoring = analysis.scoring;
        analysis.results.extend(self.rows.iter().map(|(view, row)| row.finish(name, *view, scoring)));
        analysis.effects.extend(self.effects.finish(name, plain));
        analysis.framing.extend(self.framing.iter().map(|(strength, framing)| framing.finish(name, *strength)));
        if let Some(detail) = self.detail {
            analysis.detail.push(detail.finish(name));
        }
        analysis.turns.extend(self.turns.iter().map(|(view, turns)| turns.finish(name, *view)));
        analysis.advice.extend(self.advice.iter().filter_map(|(view, advice)| advice.finish(name, *view)));
        analysis.advice_breakdowns.extend(self.advice_breakdowns.finish(name));
        analysis.calibration.push(self.calibration.finish(name, self.headline));
        analysis.breakdowns.extend(self.breakdowns.finish(name));
    }
}
