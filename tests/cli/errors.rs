//! Tests bad input and damaged files, which must each give a short error that says what to do.

use crate::{STUDY, TinyModel, Workspace};

impl Workspace {
    /// Asserts that the command exits with `code`, and prints short errors with all of `parts` and some help.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, code: i32, parts: &[&str]) {
        let output = self.hearsay(arguments);
        let stderr = &output.stderr;
        assert_eq!(output.code, code, "{stderr}");
        // Lines of progress come before the error, and their number depends on the machine's speed.
        let (_, error) = stderr.split_once("error: ").unwrap_or_else(|| panic!("there is no error in {stderr}"));
        let listed = error.matches("\n- ").count().max(1);
        assert!(error.lines().count() <= 10 * listed && error.contains("help: "), "{stderr}");
        assert!(parts.iter().all(|part| stderr.contains(part)), "{stderr}");
    }
}

#[test]
fn unknown_names_get_a_suggestion_before_any_work_starts() {
    let workspace = Workspace::new();
    workspace.refuses("run smoke --out run --model smollm2-360", 2, &["unknown model", "did you mean `smollm2-360m`"]);
    workspace.refuses("run study.toml --out run --model a/b", 2, &["`a/b` is not on this machine"]);
    workspace.refuses("run quik --out run", 2, &["unknown study", "did you mean `quick`"]);
    workspace.refuses("report talker", 2, &["not a run folder"]);
    assert!(!workspace.path("run").exists());
}

#[test]
fn a_broken_study_or_scenario_is_explained_at_its_line() {
    let workspace = Workspace::new();
    workspace.write("mine.toml", include_str!("../../scenarios/the-pitch.toml").replacen("title", "titel", 1));
    for (from, to, parts) in [
        ("judge = \"talker\"", "judge = \"nobody\"", ["bad.toml:4: ", "unknown model `nobody`"]),
        ("answer_tokens", "answer_token", ["bad.toml:6: ", "did you mean `answer_tokens`"]),
        ("answer_tokens = 4", "conditions = [\"nuetral\"]", ["bad.toml:6: ", "did you mean `neutral`"]),
        ("answer_tokens = 4", "simulation.temperature = -1", ["bad.toml:6: ", "0 to 2"]),
        ("sunday-visits", "the-pitch", ["bad.toml:2: ", "occurs twice"]),
        ("sunday-visits", "mine.toml", ["mine.toml:4: ", "did you mean `title`"]),
        ("version = 1", "version = 9", ["bad.toml:1: ", "newer hearsay"]),
    ] {
        workspace.write("bad.toml", STUDY.replace(from, to));
        workspace.refuses("run bad.toml --out run", 2, &parts);
    }
    workspace.refuses("scenarios check mine.toml", 2, &["mine.toml:4: ", "\n4 | titel = ", "\n  | ^^^^^\n"]);
}

#[test]
fn damaged_weights_are_named_before_any_work_starts() {
    let workspace = Workspace::new();
    let weights = std::fs::read(workspace.path("random/model.safetensors")).unwrap();
    for damaged in [&weights[..weights.len() / 2], b"<html>Not found</html>", b""] {
        workspace.write("random/model.safetensors", damaged);
        workspace.refuses("run study.toml --out run", 2, &["random/model.safetensors: the file is damaged", "again"]);
    }
    workspace.write("random/model.safetensors", weights);
    let config = workspace.read("random/config.json");
    workspace.write("random/config.json", config.replace("96", "80"));
    workspace.refuses("run study.toml --out run", 2, &["has shape [64, 96], but config.json implies [64, 80]"]);
    workspace.write("random/config.json", config.replace("\"num_hidden_layers\":2", "\"num_hidden_layers\":1"));
    workspace.refuses("run study.toml --out run", 2, &["does not account for the tensor `model.layers.1."]);
    assert!(!workspace.path("run").exists());
}

#[test]
fn weights_that_are_not_numbers_fail_instead_of_scoring() {
    let workspace = Workspace::new();
    let mut weights = std::fs::read(workspace.path("random/model.safetensors")).unwrap();
    let half = weights.len() / 2;
    weights[half..].fill(0xff);
    workspace.write("random/model.safetensors", weights);
    workspace.refuses("run study.toml --out run --limit 1", 1, &["not finite", "may be damaged"]);
    assert_eq!(workspace.json("report run --json")["results"][4]["failed"], 2);
}

#[test]
fn too_little_memory_says_how_much_is_needed() {
    Workspace::new().refuses("run study.toml --out run --memory 1MiB", 2, &["needs at least", "raise --memory"]);
}

#[test]
fn an_assistant_with_too_short_a_context_fails_its_items_and_the_others_are_scored() {
    let workspace = Workspace::new();
    let config = serde_json::json!({"max_position_embeddings": 300});
    TinyModel { config, ..TinyModel::default() }.write(&workspace.path("random"));
    workspace.refuses("run study.toml --out run --limit 1", 1, &["some work failed", "context holds 300"]);
    let report = workspace.stdout("report run");
    assert!(report.contains("random: 4 failed") && report.contains("talker  observer   2"), "{report}");
}

#[test]
fn a_run_is_neither_overwritten_by_an_export_nor_misread_when_newer_or_damaged() {
    let workspace = Workspace::new();
    workspace.stdout("run study.toml --out run --limit 1");
    workspace.refuses("export run --format jsonl --out run/run.sqlite", 2, &["own database"]);
    rusqlite::Connection::open(workspace.path("run/run.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    workspace.refuses("report run", 2, &["format version 99"]);
    workspace.write("run/run.sqlite", "Not a database at all, whatever its name may say.");
    workspace.refuses("run study.toml --out run", 2, &["run.sqlite", "damaged"]);
}
