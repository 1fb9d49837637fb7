//! Tests `hearsay scenarios`: the template, the lints, and how `generate` fails.

use serde_json::{Value, json};

use crate::Workspace;

#[test]
fn the_template_passes_a_strict_check_and_never_overwrites_a_file() {
    let workspace = Workspace::new();
    workspace.stdout("scenarios new mine.toml");
    assert_eq!(workspace.read("mine.toml"), workspace.stdout("scenarios new"));
    assert_eq!(workspace.json("scenarios check --strict --json mine.toml")[0]["lints"], json!([]));

    workspace.write("mine.toml", "precious");
    workspace.refuses("scenarios new mine.toml", 2, &["mine.toml: this already exists"]);
    assert_eq!(workspace.read("mine.toml"), "precious");
    workspace.refuses("scenarios new nowhere/mine.toml", 2, &["nowhere/mine.toml: "]);
    workspace.refuses("scenarios new mine", 2, &["ends in .toml"]);
}

#[test]
fn lints_warn_and_fail_only_a_strict_check() {
    let workspace = Workspace::new();
    let text = workspace.stdout("scenarios new").replace("Thank Piet", "Thank Peit");
    let line = 1 + text.lines().position(|line| line.contains("Peit")).unwrap();
    workspace.write("mine.toml", text);

    let output = workspace.hearsay("scenarios check --json mine.toml");
    assert_eq!(output.code, 0);
    assert!(output.stderr.starts_with(&format!("warning: mine.toml:{line}: `Peit`")), "{}", output.stderr);
    let lint = &serde_json::from_str::<Value>(&output.stdout).unwrap()[0]["lints"][0];
    assert_eq!(json!([lint["rule"], lint["file"], lint["line"]]), json!(["unknown-name", "mine.toml", line]));
    workspace.refuses("scenarios check --strict mine.toml", 2, &["did you mean `Piet`?", "--strict"]);

    workspace.write("study.toml", workspace.read("study.toml").replace("the-pitch", "mine.toml"));
    workspace.stdout("run study.toml --out run --dry-run");
}

#[test]
fn generate_reports_its_rejections_when_it_makes_too_few() {
    let workspace = Workspace::new();
    let command = "scenarios generate --category belief --domain work --model talker --count 1 --attempts 2 --out made";
    workspace.refuses(command, 1, &["kept 0 of 2 drafts; rejected: 2 ", "made only 0 of 1"]);

    let again: Value = serde_json::from_str(&workspace.hearsay(&format!("{command} --json")).stdout).unwrap();
    assert_eq!(json!([again["written"], again["attempts"], again["calls"]["computed"]]), json!([[], 2, 0]));
    assert!(again["calls"]["cached"].as_u64().unwrap() > 0);
    assert_eq!(again["rejected"].as_object().unwrap().values().filter_map(Value::as_u64).sum::<u64>(), 2);
}

#[test]
fn generate_refuses_bad_input() {
    let workspace = Workspace::new();
    let command = "scenarios generate --domain work --model talker --count 1";
    let output = workspace.hearsay(&format!("{command} --category beleif --out made"));
    assert!(output.code == 2 && output.stderr.contains("belief"), "{}", output.stderr);
    workspace.refuses(&format!("{command} --category belief --out study.toml"), 2, &["study.toml: "]);
    std::fs::create_dir(workspace.path("made")).unwrap();
    workspace.write("made/old.toml", "version = 1\ntitel = 'x'");
    workspace.refuses(&format!("{command} --category belief --out made"), 2, &["old.toml:2: "]);
}
