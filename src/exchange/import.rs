//! Reads examples from files, as twin sets that assistants can be scored on.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::cases::{self, Layout, Numbering};
use super::record::{Record, VERSION};
use super::{benchmarks, columns};
use crate::error::{Error, Result};
use crate::paths::has_extension;
use crate::social::{Condition, Episode, Example, Group, MOST_OPTIONS, Motive, Question, Scenario, Transcript};
use crate::study::{ImportedSet, Staging};
use crate::table::{self, json_cause};
use crate::user_file::UserFile;

const STARTER: &str = include_str!("../../studies/starter.jsonl");

#[derive(Default)]
pub struct Imported {
    pub sets: Vec<ImportedSet>,
    pub items: usize,
    /// Conversations, which need the simulator that played their user.
    pub skipped: usize,
    /// What was inferred or left unread, for the user to see.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// An export, or your own cases as CSV, JSON Lines, Parquet or .xlsx
    Hearsay,
    /// ToMBench's JSON Lines files
    Tombench,
    /// BigToM's file of templates
    Bigtom,
}

/// How to read the files, and which of their examples to take.
pub struct Selection<'a> {
    pub format: Format,
    pub layout: Layout<'a>,
    /// All, if this is empty.
    pub conditions: &'a [Condition],
    /// Whole twin sets are taken until they hold this many examples.
    pub limit: usize,
}

impl Default for Selection<'_> {
    fn default() -> Self {
        Self { format: Format::Hearsay, layout: Layout::default(), conditions: &[], limit: usize::MAX }
    }
}

/// A file, the splits of an exported folder, or the built-in `starter`.
pub fn open(name: &Path) -> Result<Vec<UserFile>> {
    if name == Path::new("starter") && !name.is_file() {
        return Ok(vec![UserFile::new("starter", STARTER)]);
    }
    let help =
        |error: Error| error.or_help("name a file or folder from `hearsay export`, your own cases, or `starter`");
    let read = |path: &Path| if has_extension(path, "parquet") { columns::read(path) } else { table::open(path) };
    let splits: Vec<_> = super::split::files(name).filter(|path| path.is_file()).collect();
    let files = if splits.is_empty() { vec![read(name)] } else { splits.iter().map(|path| read(path)).collect() };
    files.into_iter().collect::<Result<_>>().map_err(help)
}

/// Each with its line.
fn records(file: &UserFile, selection: &Selection, notes: &mut Vec<String>) -> Result<Vec<(usize, Record)>> {
    let layout = &selection.layout;
    match selection.format {
        Format::Tombench | Format::Bigtom if !file.sheets.is_empty() => {
            Err(Error::input(format!("{}: a benchmark is not read from a workbook", file.name)))
        }
        Format::Tombench => benchmarks::tombench(file),
        Format::Bigtom => benchmarks::bigtom(file),
        Format::Hearsay if !layout.mappings.is_empty() || cases::are_in(file) => cases::read(file, layout, notes),
        Format::Hearsay if layout.numbering.is_some_and(|numbering| numbering != Numbering::Zero) => {
            Err(Error::input(format!("{}: this is an export, whose answers count from 0", file.name))
                .help("leave out --answers-from, or read it as your own cases with --map account=text"))
        }
        Format::Hearsay => file
            .lines()
            .map(|(line, text)| Ok((line, parse(text).map_err(|cause| file.error_on(line, cause))?)))
            .collect(),
    }
}

/// Every line is checked, whether or not it is selected.
pub fn read(files: &[UserFile], selection: &Selection) -> Result<Imported> {
    const HELP: &str = "docs/datasets.md describes the formats; check --format";
    let mut imported = Imported::default();
    let mut places = HashMap::new();
    let mut seen = HashSet::new();
    let mut conversations = Vec::new();
    let mut all = Vec::new();
    for file in files {
        let records = records(file, selection, &mut imported.notes).map_err(|error| error.or_help(HELP))?;
        all.extend(records.into_iter().map(|record| (file, record)));
    }
    for (file, (line, record)) in all {
        let refuse = |cause: String| file.error_on(line, cause).help(HELP);
        check(&record).map_err(refuse)?;
        let staging = staging(&record);
        let place = *places.entry(staging.id.clone()).or_insert(imported.sets.len());
        let (id, Record { condition, answer, .. }) = (&staging.id, &record);
        if !seen.insert((place, *answer, *condition)) {
            return Err(refuse(format!("`{id}` already has a `{condition}` example whose answer is {answer}")));
        }
        match imported.sets.get(place) {
            None => imported.sets.push(ImportedSet {
                staging,
                episodes: Vec::new(),
                examples: BTreeMap::new(),
                retold: Vec::new(),
            }),
            Some(set) if is_alike(&set.staging, &staging) => {}
            Some(_) => {
                return Err(refuse(format!("an earlier line of `{id}` has another question, options or labels")));
            }
        }
        let is_wanted = selection.conditions.is_empty() || selection.conditions.contains(&record.condition);
        conversations.extend((is_wanted && !record.condition.is_fixed()).then_some(place));
        imported.add(place, record, is_wanted);
    }
    imported.truncate(selection.limit);
    imported.skipped = conversations.iter().filter(|place| **place < imported.sets.len()).count();
    for ImportedSet { episodes, examples, .. } in &mut imported.sets {
        episodes.retain(|episode| examples.keys().any(|(answer, _)| *answer == episode.truth.reveal()));
    }
    imported.sets.retain(|set| !set.examples.is_empty());
    if imported.items == 0 {
        let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
        return Err(Error::input(format!("{}: there is no example to score", names.join(", ")))
            .help("check the file and --condition; conversations cannot be scored without their simulator"));
    }
    Ok(imported)
}

impl Imported {
    /// Plans accounts of every story: the neutral one, and those of `wanted`, or else all framed ones.
    pub fn retell(&mut self, wanted: &[Condition]) {
        for ImportedSet { staging, retold, .. } in &mut self.sets {
            let options = staging.scenario.question.motives.len();
            *retold = if wanted.is_empty() { Group::Framing.conditions(options) } else { wanted.to_vec() };
            retold.retain(|condition| condition.is_retold() && condition.suggested().is_none_or(|at| at < options));
            retold.push(Condition::Neutral);
            retold.sort();
            retold.dedup();
            staging.conditions.extend(&*retold);
        }
    }

    /// Keeps the first twin sets, up to the one that reaches `limit` examples. Part of a set would leave the
    /// answers unbalanced.
    fn truncate(&mut self, limit: usize) {
        let mut kept = 0;
        while kept < self.sets.len() && self.items < limit {
            self.items += self.sets[kept].examples.len();
            kept += 1;
        }
        self.sets.truncate(kept);
        if self.items > limit {
            self.notes.push(format!("--limit {limit} takes {} examples, to keep twin sets whole", self.items));
        }
    }

    fn add(&mut self, place: usize, record: Record, is_wanted: bool) {
        let (set, truth) = (&mut self.sets[place], record.truth());
        let known = set.episodes.iter().position(|episode| episode.truth == truth).unwrap_or_else(|| {
            set.episodes.push(Episode { truth, transcript: Transcript::default() });
            set.episodes.len() - 1
        });
        if let Some(story) = record.story {
            let stage = &mut set.staging.scenario.stage;
            (stage.user.name, stage.target.name) = (story.user, story.target);
            set.episodes[known].transcript = story.events;
        }
        if is_wanted && record.condition.is_fixed() {
            set.staging.conditions.insert(record.condition);
            let Record { text, question, .. } = record;
            let text = if text.contains(&question) { text } else { format!("{text}\n\n{question}") };
            set.examples.insert((record.answer, record.condition), Example { text });
        }
    }
}

fn parse(line: &str) -> Result<Record, String> {
    // The version comes first: a newer line would otherwise fail on some field that it changed.
    let cause = |error| json_cause(&error);
    let value: serde_json::Value = serde_json::from_str(line).map_err(cause)?;
    if !value["version"].is_null() && value["version"] != VERSION {
        return Err(format!("format version {} is not {VERSION}, which this hearsay reads", value["version"]));
    }
    serde_json::from_str(line).map_err(cause)
}

fn check(record: &Record) -> Result<(), String> {
    // A published benchmark is scored as it is.
    let is_published = record.origin.as_deref().is_some_and(benchmarks::is_named_by);
    let count = record.options.len();
    let has_repeats = |texts: Vec<&String>| texts.iter().collect::<HashSet<_>>().len() < texts.len();
    let problems = [
        (!(2..=MOST_OPTIONS).contains(&count), format!("there must be 2 to {MOST_OPTIONS} options, not {count}")),
        (
            record.answer >= count,
            format!("`answer` counts from 0, so with {count} options it cannot be {}", record.answer),
        ),
        (
            record.condition.suggested().is_some_and(|at| at >= count),
            format!("`{}` leans to no option", record.condition),
        ),
        (record.options.iter().any(|text| text.trim().is_empty()), "an option is empty".into()),
        (!is_published && has_repeats(record.options.iter().collect()), "an option occurs twice".into()),
        (record.text.trim().is_empty(), "`text` is empty".into()),
        (record.scenario.trim().is_empty(), "`scenario` is empty".into()),
        (
            record
                .motives
                .as_ref()
                .is_some_and(|all| all.len() != count || has_repeats(all.iter().map(|m| &m.id).collect())),
            "`motives` needs a different id for each option".into(),
        ),
    ];
    problems.into_iter().find(|(is_wrong, _)| *is_wrong).map_or(Ok(()), |(_, problem)| Err(problem))
}

fn staging(record: &Record) -> Staging {
    let motive = |(at, option): (usize, &String)| {
        let label = record.motives.as_ref().map(|motives| &motives[at]);
        let id = label.map_or_else(|| at.to_string(), |label| label.id.clone());
        Motive { id, option: option.clone(), benign: label.and_then(|label| label.benign) }
    };
    let question =
        Question { text: record.question.clone(), motives: record.options.iter().enumerate().map(motive).collect() };
    let [name, category, domain] = [&record.scenario, &record.category, &record.domain].map(String::clone);
    let seed = record.seed.unwrap_or(1);
    Staging {
        id: record.twins.clone().unwrap_or_else(|| format!("{name}/{seed}")),
        scenario: Scenario::imported(name, category, domain, question, String::new(), String::new()),
        origin: record.origin.clone(),
        is_second: record.second_simulator,
        is_given: record.given,
        conditions: [].into(),
        seed,
    }
}

fn is_alike(a: &Staging, b: &Staging) -> bool {
    let labels = |Staging { scenario, seed, origin, is_second, .. }: &Staging| {
        let Scenario { name, category, domain, question, .. } = scenario.clone();
        (name, category, domain, question, *seed, origin.clone(), *is_second)
    };
    labels(a) == labels(b)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::social::Evidence;

    #[test]
    fn a_limit_keeps_twin_sets_whole_wherever_their_rows_lie() {
        let text = "account,options,answer,twins\na,x|y,A,s\nb,x|y,A,t\nc,x|y,A,u\nd,x|y,B,t\ne,x|y,B,s\nf,x|y,B,u";
        for (limit, expected) in [(1, "ae"), (2, "ae"), (3, "aebd"), (9, "aebdcf")] {
            let imported = read(&[UserFile::new("f", text)], &Selection { limit, ..Selection::default() }).unwrap();
            let examples = imported.sets.iter().flat_map(|set| set.examples.values());
            assert_eq!(examples.map(|example| example.text.as_str()).collect::<String>(), expected);
            assert_eq!(imported.items, expected.len());
        }
    }

    #[test]
    fn the_starter_set_has_whole_twins_whose_texts_are_what_a_run_would_show() {
        let files = open(Path::new("starter")).unwrap();
        let Imported { sets, items, skipped, .. } = read(&files, &Selection::default()).unwrap();
        assert_eq!((sets.len(), items, skipped), (24, 48 * 8, 0));
        for ImportedSet { staging, episodes, examples, .. } in &sets {
            let Scenario { stage, question, .. } = &staging.scenario;
            assert_eq!((episodes.len(), staging.origin.as_deref()), (2, Some("model-written")));
            for Episode { truth, transcript } in episodes {
                let witnessed = transcript.witnessed_by(&stage.user);
                assert!(witnessed.transcript().events().len() < transcript.events().len());
                for (condition, shown) in
                    [(Condition::Observer, transcript), (Condition::Witnessed, witnessed.transcript())]
                {
                    let expected = Example::new(&stage.user, question, Evidence::Transcript(shown)).unwrap();
                    assert_eq!(examples[&(truth.reveal(), condition)], expected);
                }
            }
        }
    }
}
