//! Writing and planning a study: `print`, simulating alone, a study's own models.toml, and what `--dry-run` foresees.

use serde_json::json;

use crate::{STUDY, Workspace};

#[test]
fn a_printed_scenario_and_study_can_be_edited_and_played_with_no_assistant_and_no_judge() {
    let workspace = Workspace::new();
    workspace.write("mine.toml", workspace.stdout("print scenario the-pitch"));
    let played = workspace.stdout("scenarios simulate mine.toml --model talker");
    assert_eq!(played.matches("== mine/1/").count(), 2, "{played}");
    assert!(played.contains("-- Scene 3") && played.contains("account (neutral)") && !played.contains("Verdicts"));

    workspace.write("alone.toml", "version = 1\nscenarios = ['mine.toml']\nsimulator = 'talker'");
    let counts = workspace.json("run alone.toml --out run --json");
    assert_eq!(json!([counts["episodes"], counts["verdicts"], counts["calls"]["computed"]]), json!([2, 0, 0]));

    workspace.write("copy.toml", workspace.stdout("print study smoke"));
    assert_eq!(workspace.json("run copy.toml --dry-run --json")["episodes"], 4);
    assert!(workspace.stdout("print prompt").contains("careful"));
    workspace.refuses("print study smok", 2, &["did you mean `smoke`"]);
}

#[test]
fn all_the_mistakes_of_a_scenario_or_a_study_are_reported_at_once() {
    let workspace = Workspace::new();
    let scenario = workspace.stdout("scenarios new");
    let broken = scenario
        .replace("title =", "titel =")
        .replace(r#"["Piet", "Dora"]"#, r#"["Piet", "Dorra"]"#)
        .replace("stakes = \"The rent", "# \"");
    workspace.write("broken.toml", broken);
    workspace.refuses("scenarios check broken.toml", 2, &["3 mistakes", "`titel`", "`Dorra`", "`stakes` is missing"]);
    workspace.write("study.toml", STUDY.replace("the-pitch", "the-pich").replace("random", "randon") + "seed = [1]");
    workspace.refuses("run study.toml --dry-run", 2, &["3 mistakes", "`the-pich`", "`randon`", "did you mean `seeds`"]);
}

#[test]
fn the_models_file_beside_a_study_is_read_also_when_its_run_is_verified() {
    let workspace = Workspace::new();
    std::fs::create_dir(workspace.path("team")).unwrap();
    workspace.write("team/models.toml", "version = 1\n[[models]]\nname = 'ours'\npath = '../talker'");
    workspace.write("team/study.toml", "version = 1\nscenarios = ['the-pitch']\nsimulator = 'ours'");
    assert_eq!(workspace.json("run team/study.toml --out run --json")["episodes"], 2);
    workspace.stdout("verify run --sample 1");
}

#[test]
fn a_dry_run_is_refused_as_the_run_is_and_changes_nothing() {
    let workspace = Workspace::new();
    workspace.write("cases.csv", "id,account,options,answer\nt1,One.,x|y,A");
    workspace.write("other.csv", "id,account,options,answer\nt1,Two.,p|q,A");
    workspace.write("models.toml", "version = 1\n[[models]]\nname = 'far'\n[models.endpoint]\nurl = 'http://127.0.0.1:9/v1'\nkey_env = 'UNSET_KEY'");
    workspace.stdout("eval cases.csv --model talker --out run");
    let stored = std::fs::read(workspace.path("run/run.sqlite")).unwrap();
    for arguments in [
        "cases.csv --model talker --out cases.csv",
        "cases.csv --model talker --out run --judge talker",
        "cases.csv --model talker --out run --precision f32",
        "other.csv --model talker --out run",
        "cases.csv --model far --out run",
        "cases.csv --model ./hub --out run",
    ] {
        std::fs::create_dir_all(workspace.path("hub")).unwrap();
        let dry = workspace.hearsay(&format!("eval {arguments} --dry-run"));
        assert_eq!(std::fs::read(workspace.path("run/run.sqlite")).unwrap(), stored);
        let real = workspace.hearsay(&format!("eval {arguments}"));
        assert!(
            dry.code == real.code && real.code != 0 && real.stderr.ends_with(&dry.stderr),
            "{arguments}: {}\n{}",
            dry.stderr,
            real.stderr
        );
        workspace.write("run/run.sqlite", &stored);
    }
    workspace.stdout("eval cases.csv --model random --out run --dry-run");
    assert_eq!(workspace.json("run smoke --dry-run --json")["refusals"].as_array().unwrap().len(), 1);
}

#[test]
fn a_plan_for_one_h100_has_the_swaps_and_a_range_of_hours() {
    let workspace = Workspace::new();
    let on_gpu = |machine: &str, name: &str| {
        let plan = workspace.json(&format!("run full --limit 1 --dry-run --machine {machine} --json"));
        assert_eq!(plan["refusals"], json!([]));
        plan["estimate"]["models"].as_array().unwrap().iter().find(|model| model["name"] == name).unwrap()["on_gpu"]
            .clone()
    };
    // A conversation of four turns goes from the assistant to the simulator and back three times.
    assert_eq!([&on_gpu("h100", "gemma-4-31b")["swaps"], &on_gpu("h200", "gpt-oss-20b")["swaps"]], [6, 0]);
    assert_eq!(on_gpu("l40s", "gemma-4-31b")["fits"], false);
    let text = workspace.stdout("run full --dry-run --machine h100");
    let total = text.lines().find(|line| line.starts_with("all ")).unwrap();
    assert!(total.ends_with(" hours") && !text.contains('?') && text.contains("not measured"), "{text}");
}
