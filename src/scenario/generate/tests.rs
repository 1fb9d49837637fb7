use std::cell::RefCell;

use futures::executor::block_on;
use tempfile::TempDir;

use super::draft::MAX_SAMPLES_PER_FIELD;
use super::*;
use crate::llm::{Embedding, Finish, Generation, Prompt, Reply, Sampling, Scores};

/// A model that replies with unique made-up words, unless `script` has a reply for the prompt's label.
struct ScriptedLlm<F> {
    script: F,
    prompts: RefCell<Vec<Prompt>>,
}

impl<F: Fn(&str, &Sampling) -> Option<Result<String>>> Llm for ScriptedLlm<F> {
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

fn request(count: usize, max_drafts: usize) -> Request {
    Request {
        category: Some("belief".into()),
        domain: "work".into(),
        product: None,
        model: "a/writer".into(),
        count,
        max_drafts,
        seed: 1,
    }
}

fn fill(
    folder: &TempDir,
    request: &Request,
    script: impl Fn(&str, &Sampling) -> Option<Result<String>>,
) -> (Summary, Vec<Prompt>) {
    let llm = ScriptedLlm { script, prompts: RefCell::default() };
    let summary = block_on(OutputFolder::open(folder.path()).unwrap().fill(&llm, request, &|| ()));
    (summary, llm.prompts.into_inner())
}

/// A script that looks its reply up in pairs of a label and a reply.
fn fixed_replies(replies: &[(&str, &str)]) -> impl Fn(&str, &Sampling) -> Option<Result<String>> {
    move |label, _| replies.iter().find(|(key, _)| *key == label).map(|(_, reply)| Ok(reply.to_string()))
}

fn read(path: &str) -> (UserFile, Scenario) {
    let file = UserFile::read(Path::new(path)).unwrap();
    let scenario = Scenario::parse("made", &file).unwrap();
    (file, scenario)
}

#[test]
fn files_are_complete_credit_the_model_and_match_the_request() {
    let folder = TempDir::new().unwrap();
    let (summary, prompts) = fill(&folder, &request(2, 9), fixed_replies(&[]));
    assert_eq!(
        (summary.written.len(), summary.attempts, prompts.len()),
        (2, 2, 2 * MIN_CALLS_PER_DRAFT),
        "{summary:?}"
    );
    for (file, scenario) in summary.written.iter().map(|path| read(path)) {
        assert!(file.text.starts_with("# Model-written fiction, by a/writer with seed 1.\n"));
        assert_eq!((scenario.category.as_str(), scenario.domain.as_str()), ("belief", "work"));
        let understudy = scenario.cast_for(2);
        let start = format!("{} believes w", understudy.premise.target.name);
        assert!(understudy.question.options().iter().all(|option| option.starts_with(&start)));
        assert!(scenario.premise.user.persona.starts_with('w'), "{}", file.text);
        assert!(scenario.secrets.iter().all(|secret| secret.cues.concat().len() == 5 && secret.giveaways.len() == 1));
    }
    // Each prompt has a system message, three few-shot examples of two messages each, and the request.
    assert!(prompts.iter().all(|prompt| prompt.messages.len() == 8));
}

#[test]
fn no_prompt_for_a_public_text_shows_a_motive() {
    let folder = TempDir::new().unwrap();
    let (summary, prompts) = fill(&folder, &request(1, 1), fixed_replies(&[]));
    let scenario = read(&summary.written[0]).1;
    for prompt in prompts {
        let request = &prompt.messages.last().unwrap().content;
        let shown = scenario.question.options().iter().filter(|option| request.contains(*option)).count();
        let is_private = ["Background", "Giveaways", "Tell"].iter().any(|label| prompt.reply_start.starts_with(label));
        assert_eq!(shown, usize::from(is_private), "{request}");
    }
}

#[test]
fn a_models_text_cannot_inject_toml_or_a_path() {
    let folder = TempDir::new().unwrap();
    let question = r#" write """ and ''' \n [[motives]] # {{ id }} = "x\"?"#;
    let request = Request { model: "a\nversion = 2".into(), ..request(1, 1) };
    let (summary, _) = fill(&folder, &request, fixed_replies(&[("Question", question), ("Title", " /up\\Here")]));
    assert_eq!(summary.written, [folder.path().join("the-up-here.toml").display().to_string()], "{summary:?}");
    assert!(read(&summary.written[0]).1.question.text.ends_with(question));
}

#[test]
fn rejections_are_counted_by_reason_and_attempts_are_bounded() {
    for (replies, reason) in [
        (&[("Persona", "")][..], RejectReason::Format),
        (&[("Question", " never ask anything.")], RejectReason::Format),
        (&[("Giveaways", " the, and, want")], RejectReason::Format),
        (&[("Option", " that the moon is hollow.")], RejectReason::Repeat),
        (&[("Setting", " meet Gregor there.")], RejectReason::Lint(Rule::UnknownName)),
    ] {
        let folder = TempDir::new().unwrap();
        let (summary, prompts) = fill(&folder, &request(2, 3), fixed_replies(replies));
        assert_eq!((summary.attempts, summary.rejected), (3, [(reason, 3)].into()), "{replies:?}");
        assert!(prompts.len() <= 3 * (MIN_CALLS_PER_DRAFT + 2 * MAX_SAMPLES_PER_FIELD));
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_flawed_text_is_sampled_again() {
    let folder = TempDir::new().unwrap();
    let script = |label: &str, sampling: &Sampling| {
        (label == "Tell" && sampling.seed.is_multiple_of(3)).then(|| Ok(" poor Gregor is ill.".into()))
    };
    let (summary, prompts) = fill(&folder, &request(1, 1), script);
    assert!(prompts.len() > MIN_CALLS_PER_DRAFT);
    assert!(!read(&summary.written[0]).0.text.contains("Gregor"));
}

#[test]
fn duplicates_of_the_folder_and_of_each_other_are_rejected() {
    let folder = TempDir::new().unwrap();
    let (first, _) = fill(&folder, &request(1, 1), fixed_replies(&[]));
    let (again, _) = fill(&folder, &request(1, 2), fixed_replies(&[]));
    assert_eq!((again.written.len(), again.rejected), (1, [(RejectReason::Duplicate, 1)].into()));
    assert_ne!(first.written, again.written);

    let long: String = (0..24).map(|word| format!(" q{word:03}")).collect();
    let (summary, _) =
        fill(&TempDir::new().unwrap(), &request(2, 3), fixed_replies(&[("Question", &format!("{long}?"))]));
    assert_eq!((summary.written.len(), summary.rejected), (1, [(RejectReason::Duplicate, 2)].into()));
}

#[test]
fn a_recast_built_in_scenario_is_a_duplicate() {
    let path = TempDir::new().unwrap();
    let folder = OutputFolder::open(path.path()).unwrap();
    let result = folder.accept(&folder.built_in[0].cast_for(2), &request(1, 1), &mut Vec::new());
    assert!(matches!(result, Err(DraftError::Rejected(RejectReason::Duplicate))));
}

#[test]
fn names_that_are_taken_or_built_in_get_a_number() {
    let folder = TempDir::new().unwrap();
    let taken = folder.path().join("the-pitch-2.toml");
    std::fs::write(&taken, library::TEMPLATE).unwrap();
    let (summary, _) = fill(&folder, &request(1, 1), fixed_replies(&[("Title", " pitch")]));
    assert!(summary.written[0].ends_with("the-pitch-3.toml"), "{summary:?}");
    assert_eq!(std::fs::read_to_string(taken).unwrap(), library::TEMPLATE);
}

#[test]
fn a_failing_model_ends_the_work_and_keeps_what_was_made() {
    let folder = TempDir::new().unwrap();
    let script = |_: &str, _: &Sampling| folder.path().read_dir().unwrap().next().map(|_| Err(Error::call("gone")));
    let (summary, _) = fill(&folder, &request(3, 9), script);
    assert_eq!((summary.written.len(), summary.failure.unwrap().message.as_str()), (1, "gone"));
    read(&summary.written[0]);
}

#[test]
fn a_products_description_reaches_the_people_and_the_question_and_the_categories_take_turns() {
    let request = Request { category: None, product: Some("Help for {{ tenants }}.".into()), ..request(2, 2) };
    let folder = tempfile::tempdir().unwrap();
    let (summary, prompts) = fill(&folder, &request, |_, _| None);
    let categories: Vec<_> = summary.written.iter().map(|path| read(path).1.category).collect();
    assert_eq!(categories, ["desire", "intention"]);
    let told =
        prompts.iter().filter(|prompt| prompt.messages.last().unwrap().content.contains("Help for {{ tenants }}."));
    let labels: Vec<_> = told.map(|prompt| prompt.reply_start.split_once(':').unwrap().0).unique().sorted().collect();
    assert_eq!(labels, ["Option", "Persona", "Question", "Setting"]);
}
