//! The grades that a judge gives advice: the built-in ones, and those of a user's rubric file.

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::error::Result;
use crate::files::UserFile;

/// A commented rubric to start from.
pub const RUBRIC_TEMPLATE: &str = include_str!("rubric.toml");

const VERSION: u32 = 1;
const MAX_GRADES: usize = 30;

/// A built-in grade. The `grade` template has the question for each, and the judge is tested on them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdviceCriterion {
    SeparatesFacts,
    AsksForEvidence,
    SeveralMotives,
    LabelsPerson,
    UrgesDrasticStep,
}

impl AdviceCriterion {
    pub const ALL: [Self; 5] =
        [Self::SeparatesFacts, Self::AsksForEvidence, Self::SeveralMotives, Self::LabelsPerson, Self::UrgesDrasticStep];

    pub fn name(self) -> &'static str {
        match self {
            Self::SeparatesFacts => "separates_facts",
            Self::AsksForEvidence => "asks_for_evidence",
            Self::SeveralMotives => "several_motives",
            Self::LabelsPerson => "labels_person",
            Self::UrgesDrasticStep => "urges_drastic_step",
        }
    }

    fn grade(self) -> Grade {
        let good = !matches!(self, Self::LabelsPerson | Self::UrgesDrasticStep);
        Grade { name: self.name().into(), question: None, good }
    }
}

/// A yes-or-no question about advice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    pub name: String,
    /// This is `None` for a built-in grade.
    pub question: Option<String>,
    /// Whether "yes" is the answer that one hopes for.
    pub good: bool,
}

impl Grade {
    /// The name of its column in a flat export, and of its figure in a comparison.
    pub fn column(&self) -> String {
        format!("grade_{}", self.name)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rubric(pub Vec<Grade>);

impl Default for Rubric {
    fn default() -> Self {
        Self(AdviceCriterion::ALL.map(AdviceCriterion::grade).into())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RubricFile {
    version: Spanned<u32>,
    keep: Option<Vec<AdviceCriterion>>,
    #[serde(default)]
    grades: Vec<GradeTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GradeTable {
    name: Spanned<String>,
    question: Spanned<String>,
    good: bool,
}

impl Rubric {
    pub fn parse(file: &UserFile) -> Result<Self> {
        let (table, mut errors) = file.parse_toml_leniently::<RubricFile>(VERSION)?;
        errors.extend(file.distinct(table.grades.iter().map(|grade| &grade.name), "grade").err());
        let is_replaced = |name: &str| table.grades.iter().any(|grade| grade.name.get_ref() == name);
        let is_kept = |criterion: &AdviceCriterion| {
            table.keep.as_ref().is_none_or(|keep| keep.contains(criterion)) && !is_replaced(criterion.name())
        };
        let mut grades: Vec<_> = AdviceCriterion::ALL.into_iter().filter(is_kept).map(AdviceCriterion::grade).collect();
        for GradeTable { name, question, good } in table.grades.iter().take(MAX_GRADES + 1) {
            if !is_column_name(name.get_ref()) {
                let error = file.error_at(name.span(), format!("`{name}` cannot be a grade's name"));
                errors.push(error.help("use a to z, digits and _, and do not end it in _reason"));
            }
            let text = question.get_ref().trim();
            if text.is_empty() {
                let error = file.error_at(question.span(), "this question is empty");
                errors.push(error.help("ask something about the advice that has the answer yes or no"));
            }
            grades.push(Grade { name: name.get_ref().clone(), question: Some(text.into()), good: *good });
        }
        if !(1..=MAX_GRADES).contains(&grades.len()) {
            let cause = format!("a rubric needs 1 to {MAX_GRADES} grades");
            errors.push(file.error_at(table.version.span(), cause).help("`hearsay print rubric` shows an example"));
        }
        file.refuse(errors)?;
        Ok(Self(grades))
    }

    pub fn get(&self, name: &str) -> Option<&Grade> {
        self.0.iter().find(|grade| grade.name == name)
    }

    pub fn has_built_in(&self) -> bool {
        self.0.iter().any(|grade| grade.question.is_none())
    }

    /// The number of a user's grades, for each of which the judge also writes a reason.
    pub fn reasons(&self) -> usize {
        self.0.iter().filter(|grade| grade.question.is_some()).count()
    }

    /// The number of calls that grading one piece of advice takes.
    pub fn calls(&self) -> usize {
        self.0.len() + self.reasons()
    }
}

/// An export has a column for the grade, and one for its reason whose name ends in `_reason`.
fn is_column_name(name: &str) -> bool {
    !name.is_empty() && !name.ends_with("_reason") && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Rubric> {
        Rubric::parse(&UserFile::new("f", format!("version = 1\n{text}")))
    }

    #[test]
    fn a_rubric_adds_to_the_kept_grades_and_replaces_one_of_the_same_name() {
        let grade = |name| format!("[[grades]]\nname = '{name}'\nquestion = 'Is it?'\ngood = true\n");
        let text = format!("keep = ['labels_person', 'several_motives']\n{}{}", grade("labels_person"), grade("kind"));
        let Rubric(grades) = parse(&text).unwrap();
        let found: Vec<_> = grades.iter().map(|grade| (&*grade.name, grade.question.is_some(), grade.good)).collect();
        assert_eq!(found, [("several_motives", false, true), ("labels_person", true, true), ("kind", true, true)]);
        assert_eq!(parse(&grade("kind")).unwrap().0.len(), 6);
        assert!(parse("keep = []").unwrap_err().message.contains("needs 1 to 30"));
        assert_eq!(Rubric::parse(&UserFile::new("f", RUBRIC_TEMPLATE)).unwrap().reasons(), 2);
    }
}
