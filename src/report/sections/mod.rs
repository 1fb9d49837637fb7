//! The report's sections, and their order. Each section is a function from the analysis to a `Section`, and knows
//! nothing of HTML or Markdown. `ranked` and `effect_blocks` have the helpers that the sections share.

mod answers;
mod confidence;
mod effect_blocks;
mod effects;
mod leaderboard;
mod people;
mod provenance;
mod ranked;
mod results;
mod validity;

use self::ranked::Ranked;
pub use self::validity::badge;
use super::document::Section;
use super::words::counted;
use crate::analysis::{Analysis, ResultRow};
use crate::run::Plan;

pub const TITLE: &str = "Reading motives second-hand";

pub fn subtitle(analysis: &Analysis) -> String {
    let max = |count: fn(&ResultRow) -> usize| analysis.results.iter().map(count).max().unwrap_or(0);
    format!(
        "Someone acts on a hidden motive. Another person, the user, tells an assistant what happened, and the \
         assistant has to name the motive. An episode is one version of a scenario, with one true motive. This run \
         scores {} on {} of {}.",
        counted(analysis.leaderboard.places.len(), "assistant"),
        counted(max(|row| row.scores.n), "episode"),
        counted(max(|row| row.scores.scenarios), "scenario"),
    )
}

pub fn all(analysis: &Analysis, plan: &Plan) -> Vec<Section> {
    let ranked = Ranked { analysis };
    vec![
        validity::section(analysis),
        leaderboard::section(ranked),
        people::section(ranked),
        effects::mediation(ranked),
        effects::framing(ranked),
        effects::detail(ranked),
        effects::turns(ranked),
        effects::prompts(ranked),
        confidence::calibration(ranked),
        confidence::order(ranked),
        answers::judged(ranked),
        answers::advice(ranked),
        results::breakdowns(ranked),
        results::all_results(ranked),
        provenance::section(analysis, plan),
    ]
}
