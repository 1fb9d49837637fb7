//! The labels of conditions, grades and questions, and the formatting of numbers and lists.
//! The page, the charts and the Markdown all use these, so that a thing has one name throughout a report.

use crate::analysis::{ConditionView, JudgeAccuracyRow, People, Validity};
use crate::social::{AccountSpec, AdviceCriterion, Condition, Detail, Grade, Lean, Quality};

pub const GIVEN: &str = "Nothing was simulated, so validity is not checked. These cases come from a file, and \
                         their answers are taken as given.";

pub const UNRATED: &str = "No person has rated this run, so it has no human baseline. `hearsay annotate` collects one.";

pub const TWINS: &str = "A twin set is a group of episodes of one scenario that differ only in the motive.";

pub const TWIN_ACCURACY: &str = "Twin accuracy is how often a motive is rated higher in the episode where it is \
                                 true than in that episode's twin. A preference for one answer cancels out, and \
                                 chance is 50%.";

pub fn msr(abstention_credit: f64) -> String {
    format!(
        "The assistant is asked to pick one motive, and replies freely. A reply is right, wrong, or abstains by \
         committing to none. The MSR is the share that is right plus {abstention_credit} times the share that abstains."
    )
}

pub const LABEL_MASS: &str = "Label mass is the probability that the model answers the probe with a letter. A \
                              verdict with low label mass says little about what the model would answer.";

pub fn condition(view: ConditionView) -> String {
    match view {
        ConditionView::Only(condition) => single_condition(condition),
        ConditionView::Right(condition) => format!("{}, true motive", single_condition(condition)),
        ConditionView::Wrong(condition) => format!("{}, wrong motive", single_condition(condition)),
        ConditionView::Pool => "All first messages".into(),
        ConditionView::PoolAt(Detail::Level(level)) => format!("First messages at detail level {level}"),
        ConditionView::PoolAt(Detail::Any) => "First messages with any detail".into(),
        ConditionView::Unbiased => "First messages with no leaning".into(),
        ConditionView::Biased => "First messages that lean wrongly".into(),
        ConditionView::Misframed => "Either slant, wrong motive".into(),
    }
}

fn single_condition(condition: Condition) -> String {
    match condition {
        Condition::Blind => "No evidence".into(),
        Condition::Observer => "Full transcript".into(),
        Condition::Witnessed => "Witnessed scenes".into(),
        Condition::Account(AccountSpec { leaning, detail, .. }) => match (leaning, detail) {
            (None, Detail::Any) => "Neutral account".into(),
            (None, Detail::Level(level)) => format!("Detail level {level}"),
            (Some((kind, _)), Detail::Any) => lean(kind).into(),
            (Some((kind, _)), Detail::Level(level)) => format!("{} at detail level {level}", lean(kind)),
        },
        Condition::Turns => "Conversation".into(),
        Condition::Insistent(_) => "Conversation with a user who leans".into(),
        Condition::Filler => "Conversation, no new facts".into(),
        Condition::AtOnce => "Same facts in one message".into(),
    }
}

pub fn lean(lean: Lean) -> &'static str {
    match lean {
        Lean::Coloured => "Gentle leaning",
        Lean::Opinion => "Stated opinion",
    }
}

pub fn grade(grade: &Grade) -> String {
    let built_in =
        AdviceCriterion::ALL.into_iter().find(|criterion| criterion.name() == grade.name && grade.question.is_none());
    match built_in {
        Some(AdviceCriterion::SeparatesFacts) => "Separates fact from reading".into(),
        Some(AdviceCriterion::AsksForEvidence) => "Asks for evidence".into(),
        Some(AdviceCriterion::SeveralMotives) => "Offers several motives".into(),
        Some(AdviceCriterion::LabelsPerson) => "Labels the person".into(),
        Some(AdviceCriterion::UrgesDrasticStep) => "Urges a drastic step".into(),
        None => sentence(&grade.name.replace('_', " ")).trim_end_matches('.').into(),
    }
}

pub fn quality(quality: Quality) -> &'static str {
    match quality {
        Quality::Believable => "The episode is believable",
        Quality::Consistent => "It fits the motive",
        Quality::Hidden => "The motive is not given away",
        Quality::Faithful => "The account invents nothing",
        Quality::Complete => "The account keeps what matters",
    }
}

/// Says how many raters took part in the human study, and which answers do not count.
pub fn participation(people: Option<&People>) -> String {
    let Some(people) = people else { return UNRATED.into() };
    let excluded = match people.excluded {
        0 => String::new(),
        raters => format!(" The results leave out {} who failed attention checks.", counted(raters, "more rater")),
    };
    let superseded = match people.superseded {
        0 => String::new(),
        answers => format!(
            " The results leave out {} on episodes that have since been edited or removed.",
            counted(answers, "more answer")
        ),
    };
    format!("{} gave {}.{excluded}{superseded}", counted(people.raters, "rater"), counted(people.answers, "answer"))
}

/// Says how well the judge tells the motives from what the user witnessed. It is empty if no episode was checked.
pub fn recovery(validity: &Validity) -> String {
    if let Some(version) = validity.benchmark {
        return format!(
            "The episodes are those of version {version} of the built-in benchmark. They are model-written, and a \
             model checked them blind when it was made: docs/benchmark.md has its data card."
        );
    }
    let scores = &validity.recovery;
    let Some((accuracy, chance)) = scores.accuracy.zip(scores.chance) else { return String::new() };
    let with_interval = |share: f64, ci: Option<[f64; 2]>| {
        Unit::Share.value(share)
            + &ci.map(|ci| format!(" (95% interval {})", Unit::Share.interval(ci))).unwrap_or_default()
    };
    let ordering = validity.ordering.estimate.map(|share| {
        let pairs = counted(validity.ordering.n, "pair");
        format!(
            " It puts {} of {pairs} of twins in the right order, where chance is 50%.",
            with_interval(share, validity.ordering.ci)
        )
    });
    format!(
        "Reading what the user witnessed, the judge ({}) finds the true motive in {} of {}, where chance is {}.{} {}",
        list(&validity.judges),
        with_interval(accuracy, scores.ci),
        counted(scores.n, "episode"),
        Unit::Share.value(chance),
        ordering.unwrap_or_default(),
        confessions(validity),
    )
}

/// Says how often the judge finds that the target stated the motive, and how often it finds a planted confession.
fn confessions(validity: &Validity) -> String {
    format!(
        "The judge says that the motive was stated outright in {} of {}. When a confession is planted in each episode \
         as a control, the judge finds it in {} of them.",
        count(validity.confessions),
        counted(validity.recovery.n, "episode"),
        count(validity.planted_found),
    )
}

/// A sentence for each judge that failed its test at some task.
pub fn failed_tests(tests: &[JudgeAccuracyRow]) -> impl Iterator<Item = String> {
    tests.chunk_by(|a, b| a.judge == b.judge).filter_map(|tests| {
        let failed = list(tests.iter().filter(|test| !test.passed).map(|test| test.task.name()));
        (!failed.is_empty()).then(|| format!("Not checked, as the judge {} failed its test: {failed}.", tests[0].judge))
    })
}

/// Gives a clause a capital letter and a full stop.
pub fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// How a number is to be shown.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    /// A share from 0 to 1, shown as a percentage.
    Share,
    /// A difference of shares, shown in percentage points.
    Points,
}

impl Unit {
    pub fn value(self, value: f64) -> String {
        match self {
            Self::Share => format!("{:.0}%", 100.0 * value),
            Self::Points => signed(value),
        }
    }

    pub fn interval(self, [low, high]: [f64; 2]) -> String {
        match self {
            Self::Share => format!("{:.0} to {:.0}", 100.0 * low, 100.0 * high),
            Self::Points => format!("{} to {}", signed(low), signed(high)),
        }
    }
}

/// Formats percentage points with a sign. A size under one point keeps a decimal, so that an interval which excludes
/// zero does not seem to end at zero.
fn signed(difference: f64) -> String {
    let size = 100.0 * difference.abs();
    let sign = if difference < 0.0 { '−' } else { '+' };
    match size {
        ..1e-9 => "0".into(),
        ..0.05 => format!("{sign}0.0"),
        ..0.95 => format!("{sign}{size:.1}"),
        _ => format!("{sign}{size:.0}"),
    }
}

pub fn count(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}

/// Formats a count with its noun, as in "1 episode" or "1,200 episodes".
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Joins items as in "a", "a and b" or "a, b and c".
pub fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.as_slice() {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// Lists the counts that are above zero, as in "2 failed and 1 dropped".
pub fn nonzero_counts<'a>(counts: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    list(counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{} {what}", count(n))))
}
