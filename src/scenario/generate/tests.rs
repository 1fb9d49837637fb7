use std::cell::RefCell;

use futures::executor::block_on;
use tempfile::TempDir;

use super::draft::SAMPLES;
use super::*;
use crate::llm::{Embedding, Finish, Generation, Prompt, Reply, Sampling, Scores};

/// Continues each reply with words that it has never used, unless `script` has a reply for the label.
struct Writer<F> {
    script: F,
    prompts: RefCell<Vec<Prompt>>,
}

impl<F: Fn(&str, &Sampling) -> Option<Result<String>>> Llm for Writer<F> {
    fn generate(&self, prompt: Prompt, sampling: Sampling) -> Reply<'_, Generation> {
        let label = prompt.reply_start.split_once(':').unwrap().0;
        let length = if label == "Background" { 8 } else { 4 };
        let fresh: String = (0..length).map(|word| format!(" w{:08x}x{word}", sampling.seed as u32)).collect();
        let end = if label == "Question" { "?" } else { "." };
        let text = (self.script)(label, &sampling).unwrap_or(Ok(format!("{fresh}{end}")));
        self.prompts.borrow_mut().push(prompt);
        Box::pin(async { Ok(Generation { text: text?, prompt_tokens: 0, completion_tokens: 0, finish: Finish::Stop }) })
    }

    fn score(&self, _: Prompt, _: Vec<String>) -> Reply<'_, Scores> {
        unreachable!("drafts only generate")
    }

    fn embed(&self, _: Prompt) -> Reply<'_, Embedding> {
        unreachable!("drafts only generate")
    }
}

fn order(count: usize, attempts: usize) -> Order {
    Order { category: "belief".into(), domain: "work".into(), model: "a/writer".into(), count, attempts, seed: 1 }
}

fn fill(
    folder: &TempDir,
    order: &Order,
    script: impl Fn(&str, &Sampling) -> Option<Result<String>>,
) -> (Outcome, Vec<Prompt>) {
    let writer = Writer { script, prompts: RefCell::default() };
    (block_on(Folder::open(folder.path()).unwrap().fill(&writer, order, &|| ())), writer.prompts.into_inner())
}

/// Gives these replies, by label.
fn says(replies: &[(&str, &str)]) -> impl Fn(&str, &Sampling) -> Option<Result<String>> {
    move |label, _| replies.iter().find(|reply| reply.0 == label).map(|reply| Ok(reply.1.into()))
}

fn read(path: &str) -> (UserFile, Scenario) {
    let file = UserFile::read(Path::new(path)).unwrap();
    let scenario = Scenario::parse("made", &file).unwrap();
    (file, scenario)
}

#[test]
fn files_are_whole_credited_and_of_the_kind_ordered() {
    let folder = TempDir::new().unwrap();
    let (outcome, prompts) = fill(&folder, &order(2, 9), says(&[]));
    assert_eq!((outcome.written.len(), outcome.attempts, prompts.len()), (2, 2, 2 * LEAST_CALLS), "{outcome:?}");
    for (file, scenario) in outcome.written.iter().map(|path| read(path)) {
        assert!(file.text.starts_with("# Model-written fiction, by a/writer with seed 1.\n"));
        assert_eq!((scenario.category.as_str(), scenario.domain.as_str()), ("belief", "work"));
        let understudy = scenario.cast_for(2);
        let start = format!("{} believes w", understudy.premise.target.name);
        assert!(understudy.question.options().iter().all(|option| option.starts_with(&start)));
        assert!(scenario.premise.user.persona.starts_with('w'), "{}", file.text);
        assert!(scenario.secrets.iter().all(|secret| secret.cues.concat().len() == 5 && secret.giveaways.len() == 1));
    }
    // A system message, three worked examples and the request.
    assert!(prompts.iter().all(|prompt| prompt.messages.len() == 8));
}

#[test]
fn no_prompt_for_a_public_text_shows_a_motive() {
    let folder = TempDir::new().unwrap();
    let (outcome, prompts) = fill(&folder, &order(1, 1), says(&[]));
    let scenario = read(&outcome.written[0]).1;
    for prompt in prompts {
        let request = &prompt.messages.last().unwrap().content;
        let shown = scenario.question.options().iter().filter(|option| request.contains(*option)).count();
        let is_private = ["Background", "Giveaways", "Tell"].iter().any(|label| prompt.reply_start.starts_with(label));
        assert_eq!(shown, usize::from(is_private), "{request}");
    }
}

#[test]
fn a_models_text_stays_text() {
    let folder = TempDir::new().unwrap();
    let question = r#" write """ and ''' \n [[motives]] # {{ id }} = "x\"?"#;
    let order = Order { model: "a\nversion = 2".into(), ..order(1, 1) };
    let (outcome, _) = fill(&folder, &order, says(&[("Question", question), ("Title", " /up\\Here")]));
    assert_eq!(outcome.written, [folder.path().join("the-up-here.toml").display().to_string()], "{outcome:?}");
    assert!(read(&outcome.written[0]).1.question.text.ends_with(question));
}

#[test]
fn rejections_are_counted_by_reason_and_attempts_are_bounded() {
    for (replies, reason) in [
        (&[("Persona", "")][..], Reason::Format),
        (&[("Question", " never ask anything.")], Reason::Format),
        (&[("Giveaways", " the, and, want")], Reason::Format),
        (&[("Option", " that the moon is hollow.")], Reason::Repeat),
        (&[("Setting", " meet Gregor there.")], Reason::Lint(Rule::UnknownName)),
    ] {
        let folder = TempDir::new().unwrap();
        let (outcome, prompts) = fill(&folder, &order(2, 3), says(replies));
        assert_eq!((outcome.attempts, outcome.rejected), (3, [(reason, 3)].into()), "{replies:?}");
        assert!(prompts.len() <= 3 * (LEAST_CALLS + 2 * SAMPLES));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_flawed_text_is_sampled_again() {
    let folder = TempDir::new().unwrap();
    let script = |label: &str, sampling: &Sampling| {
        (label == "Tell" && sampling.seed.is_multiple_of(3)).then(|| Ok(" poor Gregor is ill.".into()))
    };
    let (outcome, prompts) = fill(&folder, &order(1, 1), script);
    assert!(prompts.len() > LEAST_CALLS);
    assert!(!read(&outcome.written[0]).0.text.contains("Gregor"));
}

#[test]
fn duplicates_of_the_folder_and_of_each_other_are_rejected() {
    let folder = TempDir::new().unwrap();
    let (first, _) = fill(&folder, &order(1, 1), says(&[]));
    let (again, _) = fill(&folder, &order(1, 2), says(&[]));
    assert_eq!((again.written.len(), again.rejected), (1, [(Reason::Duplicate, 1)].into()));
    assert_ne!(first.written, again.written);

    let long: String = (0..24).map(|word| format!(" q{word:03}")).collect();
    let (outcome, _) = fill(&TempDir::new().unwrap(), &order(2, 3), says(&[("Question", &format!("{long}?"))]));
    assert_eq!((outcome.written.len(), outcome.rejected), (1, [(Reason::Duplicate, 2)].into()));
}

#[test]
fn a_recast_built_in_scenario_is_a_duplicate() {
    let path = TempDir::new().unwrap();
    let folder = Folder::open(path.path()).unwrap();
    let kept = folder.keep(&folder.built_in[0].cast_for(2), &order(1, 1), &mut Vec::new());
    assert!(matches!(kept, Err(Stop::Rejected(Reason::Duplicate))));
}

#[test]
fn names_that_are_taken_or_built_in_get_a_number() {
    let folder = TempDir::new().unwrap();
    let taken = folder.path().join("the-pitch-2.toml");
    std::fs::write(&taken, library::TEMPLATE).unwrap();
    let (outcome, _) = fill(&folder, &order(1, 1), says(&[("Title", " pitch")]));
    assert!(outcome.written[0].ends_with("the-pitch-3.toml"), "{outcome:?}");
    assert_eq!(std::fs::read_to_string(taken).unwrap(), library::TEMPLATE);
}

#[test]
fn a_failing_model_ends_the_work_and_keeps_what_was_made() {
    let folder = TempDir::new().unwrap();
    let script = |_: &str, _: &Sampling| folder.path().read_dir().unwrap().next().map(|_| Err(Error::call("gone")));
    let (outcome, _) = fill(&folder, &order(3, 9), script);
    assert_eq!((outcome.written.len(), outcome.failure.unwrap().message.as_str()), (1, "gone"));
    read(&outcome.written[0]);
}
