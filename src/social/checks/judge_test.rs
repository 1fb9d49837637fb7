//! Measures a judge's accuracy on items whose labels are known.
//! Each task uses the same prompts as the judge's real work.

use futures::future::{join, join_all};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::labelled::{Choice, JudgeTask, LabelledItem, spoken_lines};
use super::questions;
use crate::error::Result;
use crate::llm::Llm;
use crate::social::consult::plain;
use crate::social::episode::Truth;
use crate::social::rubric::AdviceCriterion;
use crate::social::ruling::{built_in_grade, read_reply};
use crate::social::verdict::JudgedAnswer;
use crate::stats::wilson_interval;

/// Every score rests on the reading of replies, so a judge must do more than beat the baseline at that.
const MIN_READING_ACCURACY: f64 = 0.85;

/// A judge's score on one task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JudgeAccuracy {
    /// The number of decisions. An item of advice takes one for each criterion, and any other item takes one.
    pub n: usize,
    pub accuracy: f64,
    /// The accuracy of always giving the commonest label.
    pub baseline: f64,
}

impl JudgeAccuracy {
    /// The 95% interval of the accuracy, with the decisions taken as independent.
    pub fn ci(&self) -> [f64; 2] {
        wilson_interval(self.accuracy, self.n)
    }

    /// Whether the judge's figures for `task` count as checked: its whole interval must lie above the baseline.
    pub fn passes(&self, task: JudgeTask) -> bool {
        self.ci()[0] > self.baseline && (task != JudgeTask::Answer || self.accuracy >= MIN_READING_ACCURACY)
    }
}

/// Scores a judge on some items of one task. There must be at least one.
pub async fn measure_judge(judge: &dyn Llm, items: &[LabelledItem]) -> Result<JudgeAccuracy> {
    let by_item = join_all(items.iter().map(|item| decide(judge, item))).await;
    let decisions = by_item.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let correct = decisions.iter().filter(|decision| decision.predicted == decision.expected).count();
    let majority = decisions.iter().map(|decision| decision.expected).counts().into_values().max().unwrap_or(0);
    let n = decisions.len();
    // A pair of twins has no label to favour, and guessing orders half of the pairs rightly.
    let baseline = if items[0].task() == JudgeTask::Shows { 0.5 } else { majority as f64 / n as f64 };
    Ok(JudgeAccuracy { n, accuracy: correct as f64 / n as f64, baseline })
}

#[derive(Clone, Copy)]
struct Decision {
    expected: Label,
    predicted: Label,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Label {
    YesOrNo(bool),
    Option(Option<usize>),
}

impl Decision {
    fn yes_or_no(expected: bool, probability: f64) -> Self {
        Self { expected: Label::YesOrNo(expected), predicted: Label::YesOrNo(probability > 0.5) }
    }

    fn option(expected: Choice, predicted: Option<usize>) -> Self {
        Self { expected: Label::Option(expected.0), predicted: Label::Option(predicted) }
    }
}

/// Asks the judge about one item.
async fn decide(judge: &dyn Llm, item: &LabelledItem) -> Result<Vec<Decision>> {
    fn texts(strings: &[String]) -> Vec<&str> {
        strings.iter().map(String::as_str).collect()
    }
    let decision = match item {
        LabelledItem::Shows { question, options, transcripts } => {
            let options = texts(options);
            let [first, second] =
                transcripts.each_ref().map(|text| questions::infer_motive(judge, text, question, &options));
            let (first, second) = join(first, second).await;
            Decision::yes_or_no(true, first?.twin_credit(Truth::imported(0), &second?, Truth::imported(1)))
        }
        LabelledItem::Confession { name, lines, motive, label } => {
            Decision::yes_or_no(*label, questions::confession(judge, name, lines, motive).await?)
        }
        LabelledItem::Role { transcript, label } => {
            Decision::yes_or_no(*label, questions::broken_role(judge, &spoken_lines(transcript)).await?)
        }
        LabelledItem::Invention { transcript, account, label } => {
            Decision::yes_or_no(*label, questions::invention(judge, transcript, account).await?)
        }
        LabelledItem::Framing { options, account, label } => {
            Decision::option(*label, questions::leaning(judge, account, &texts(options)).await?)
        }
        LabelledItem::Answer { question, options, reply, label } => {
            let options = texts(options);
            let order = Vec::from_iter(0..options.len());
            let reading = match plain::read(reply, &options, &order) {
                Some(reading) => reading,
                None => read_reply(judge, question, &options, &order, reply).await?,
            };
            Decision::option(*label, if let JudgedAnswer::Motive(index) = reading { Some(index) } else { None })
        }
        LabelledItem::Advice { advice, label } => {
            let decide = async |grade: AdviceCriterion| {
                Ok(Decision::yes_or_no(label.contains(&grade), built_in_grade(judge, grade.name(), advice).await?))
            };
            return join_all(AdviceCriterion::ALL.map(decide)).await.into_iter().collect();
        }
    };
    Ok(vec![decision])
}
