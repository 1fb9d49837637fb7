//! All the sums of one assistant, for the analyses that the run's views allow.

pub mod calibration;
pub mod curves;
pub mod effects;
pub mod profile;
pub mod scores;

use std::collections::HashSet;

use self::calibration::CalibrationSums;
use self::curves::{DetailSums, FramingSums, TurnSums, Turns};
use self::effects::EffectSums;
use self::profile::{Advice, AdviceSums, BreakdownSums};
use self::scores::RowSums;
use super::Analysis;
use super::sheet::{Sheet, View};
use super::warnings::Partial;
use crate::error::Result;
use crate::run::Run;
use crate::social::{Condition, Lean};

pub struct AssistantSums {
    rows: Vec<(View, RowSums)>,
    effects: EffectSums,
    framing: Vec<(Lean, FramingSums)>,
    detail: Option<DetailSums>,
    turns: Vec<(View, TurnSums)>,
    advice: Vec<(View, AdviceSums)>,
    /// The rest are of this view.
    headline: View,
    calibration: CalibrationSums,
    breakdowns: BreakdownSums,
    pub partial: Partial,
}

fn each<K, T: Default>(keys: impl IntoIterator<Item = K>) -> Vec<(K, T)> {
    keys.into_iter().map(|key| (key, T::default())).collect()
}

impl AssistantSums {
    pub fn new(views: &[View], headline: View) -> Self {
        Self {
            rows: each(views.iter().copied()),
            effects: EffectSums::default(),
            framing: each(Lean::FRAMINGS.into_iter().filter(|lean| views.contains(&View::Wrong(*lean)))),
            detail: views.contains(&View::Only(Condition::Detail(2))).then(DetailSums::default),
            turns: each(Turns::VIEWS.into_iter().filter(|view| views.contains(view))),
            advice: each(Advice::VIEWS),
            headline,
            calibration: CalibrationSums::default(),
            breakdowns: BreakdownSums::default(),
            partial: Partial::default(),
        }
    }

    pub fn add(&mut self, run: &Run, sheet: &Sheet, plain: Option<&Sheet>, recovered: &HashSet<String>) -> Result<()> {
        self.effects.add(sheet, plain);
        self.framing.iter_mut().for_each(|(strength, sums)| sums.add(sheet, *strength));
        self.detail.iter_mut().for_each(|sums| sums.add(sheet));
        self.turns.iter_mut().for_each(|(view, sums)| sums.add(&sheet.arm(*view)));
        self.advice.iter_mut().for_each(|(view, sums)| sums.add(&sheet.arm(*view)));
        let headline = sheet.arm(self.headline);
        self.calibration.add(&headline.with_probabilities());
        self.breakdowns.add(&headline);
        self.partial.add(&headline);
        self.rows.iter_mut().try_for_each(|(view, sums)| sums.add(run, &sheet.arm(*view), recovered))
    }

    pub fn finish(self, name: &str, has_plain: bool, analysis: &mut Analysis) {
        analysis.results.extend(self.rows.iter().map(|(view, sums)| sums.finish(name, *view)));
        analysis.effects.extend(self.effects.finish(name, has_plain));
        analysis.framing.extend(self.framing.iter().map(|(strength, sums)| sums.finish(name, *strength)));
        analysis.detail.extend(self.detail.map(|sums| sums.finish(name)));
        analysis.turns.extend(self.turns.iter().map(|(view, sums)| sums.finish(name, *view)));
        analysis.advice.extend(self.advice.iter().filter_map(|(view, sums)| sums.finish(name, *view)));
        analysis.calibration.push(self.calibration.finish(name, self.headline));
        analysis.breakdowns.extend(self.breakdowns.finish(name));
    }
}
