//! Runs `hearsay beliefs` on two invented markets with a tiny random model, from the price and news files to the
//! evaluation's page.

use serde_json::{Value, json};

use crate::{Workspace, json_lines};

const TRAIN: &str = "beliefs train scored.jsonl --model random --until 2031-01-25";

/// Imports two markets over 31 days into records.jsonl. scored.jsonl has the same records as SWM-Bench would give
/// them: with attributions and an unknown field, and with no version.
fn workspace() -> Workspace {
    let workspace = Workspace::new();
    let prices = (1..=31).map(|day| format!("2031-01-{day:02},{},{}\n", 40 + day * day % 11, 60 - day % 4));
    workspace.write("race.csv", format!("Date,Ann,Bo\n{}", prices.collect::<String>()));
    let news = (1..=31).map(|day| format!("2031-01-{day:02} 10:00,<b>Ann</b> says {}\n", day * day % 11));
    workspace.write("news.csv", format!("published_at,title\n{}", news.collect::<String>()));
    let import = "beliefs import --prices race.csv --news news.csv --question {outcome}? --history 4 --articles 2";
    assert_eq!(workspace.json(&format!("{import} --out records.jsonl --json"))["records"], 54);
    let scored = json_lines(&workspace.read("records.jsonl")).into_iter().map(|mut record| {
        record.as_object_mut().unwrap().remove("version");
        record["attributions"] = json!([{"news_idx": 0, "score": 0.7}]);
        record["n_future"] = json!(3);
        format!("{record}\n")
    });
    workspace.write("scored.jsonl", scored.collect::<String>());
    workspace
}

#[test]
fn attribution_is_cached_and_keeps_unknown_fields() {
    let workspace = workspace();
    let attribute = "beliefs attribute scored.jsonl --model random --min-move 0.03 --out again.jsonl --json";
    let first = workspace.json(attribute);
    let second = workspace.json(attribute);
    assert!(first["calls"]["computed"].as_u64() > Some(0) && second["calls"]["computed"] == 0, "{first}");
    assert!(first["tokens"]["reused"].as_f64().unwrap() > 0.8 * first["tokens"]["prompt"].as_f64().unwrap());
    for record in json_lines(&workspace.read("again.jsonl")) {
        let change = record["target"]["p"].as_f64().unwrap() - record["history"][3]["p"].as_f64().unwrap();
        let scores = record["attributions"].as_array().unwrap().len();
        assert_eq!((scores, &record["n_future"]), (if change.abs() > 0.025 { 2 } else { 0 }, &json!(3)));
    }
}

#[test]
fn attribution_does_not_write_over_a_file_whose_records_it_left_out() {
    let workspace = workspace();
    let twice = workspace.read("scored.jsonl").repeat(2);
    workspace.write("twice.jsonl", &twice);
    workspace.refuses("beliefs attribute twice.jsonl --model random --out twice.jsonl", 2, &["would lose", "--out"]);
    assert_eq!(workspace.read("twice.jsonl"), twice);
    workspace.stdout("beliefs attribute scored.jsonl --model random --min-move 1 --out scored.jsonl");
}

#[test]
fn every_tuning_trains_resumes_and_predicts() {
    let workspace = workspace();
    for tune in ["heads", "lora", "full"] {
        let train =
            |out: &str, epochs| workspace.json(&format!("{TRAIN} --tune {tune} --epochs {epochs} --out {out} --json"));
        train(tune, 1);
        assert_eq!(train(tune, 2)["epochs"], train(&format!("{tune}-whole"), 2)["epochs"]);
        let weights = std::fs::read(workspace.path(&format!("{tune}/weights.safetensors"))).unwrap();
        let weights = String::from_utf8_lossy(&weights);
        assert_eq!([weights.contains("layers.1."), weights.contains("lora_b")], [tune != "heads", tune == "lora"]);

        let forecasts =
            workspace.json(&format!("beliefs forecast {tune} records.jsonl --latest --market race/ann --json"));
        let [forecast] = &forecasts.as_array().unwrap()[..] else { panic!("{forecasts}") };
        let number = |value: &Value| value.as_f64().unwrap();
        let articles = || forecast["articles"].as_array().unwrap().iter();
        let total_weight: f64 = articles().map(|article| number(&article["weight"])).sum();
        assert!((total_weight + number(&forecast["no_news_weight"]) - 1.0).abs() < 1e-5);
        let expected_move: f64 = articles().map(|article| number(&article["weight"]) * number(&article["move"])).sum();
        assert!((expected_move - number(&forecast["unshrunk"])).abs() < 1e-9);
        let rollout = workspace
            .json(&format!("beliefs what-if {tune} records.jsonl --market race/bo --event Rain --days 3 --json"));
        assert_eq!((&rollout["last"], &rollout["days"][2]["day"]), (&json!(0.57), &json!(3)));
    }
}

#[test]
fn an_evaluation_scores_a_file_of_forecasts_and_keeps_news_as_text() {
    let workspace = workspace();
    workspace.stdout(&format!("{TRAIN} --epochs 2 --out model"));
    let true_prices = (25..=31).map(|day| format!("race/bo,2031-01-{day},0.{}\n", 60 - day % 4));
    workspace.write("seer.csv", format!("market_id,date,p\n{}", true_prices.collect::<String>()));
    let evaluation = workspace.json("beliefs eval model scored.jsonl --forecasts seer.csv --json");
    let row =
        |method: &str| evaluation["results"].as_array().unwrap().iter().find(|row| row["method"] == method).unwrap();
    assert_eq!([&row("file:seer")["n"], &row("file:seer")["missing"], &evaluation["records"]], [7, 7, 14]);
    assert_eq!([&row("file:seer")["mase"]["estimate"], &row("no-change")["mase"]["estimate"]], [0.0, 1.0]);
    assert_eq!([&row("swm")["usable"], &row("swm-oracle")["usable"]], [true, false]);
    // Random weights write no price, which counts as missing and not as wrong.
    assert_eq!(row("prompted")["missing"], 14);
    let page = workspace.read("model/report.html");
    assert!(page.contains("&lt;b&gt;Ann") && !page.contains("<b>Ann") && page.contains("may have read about"));
}

#[test]
fn tomorrows_interval_adapts_to_the_days_since_training_or_warns_that_it_cannot() {
    let workspace = workspace();
    workspace.stdout("beliefs train scored.jsonl --model random --until 2031-01-20 --epochs 1 --out model");
    let import = "beliefs import --prices race.csv --news news.csv --question {outcome}? --history 4 --articles 2";
    assert_eq!(workspace.json(&format!("{import} --latest --out live.jsonl --json"))["records"], 56);
    let tomorrow = &workspace.json("beliefs forecast model live.jsonl --latest --market race/bo --json")[0];
    assert_eq!(tomorrow["t"].as_i64().unwrap() - tomorrow["calibrated_until"].as_i64().unwrap(), 86_400);
    let rollout = workspace.stdout("beliefs what-if model live.jsonl --market race/bo --event Rain --level 0.8");
    assert!(rollout.contains("nowcast for 2031-02-01") && rollout.contains("80% interval"), "{rollout}");

    workspace.write("alone.jsonl", workspace.read("live.jsonl").lines().last().unwrap());
    let warning = "the interval for 2031-02-01 was last calibrated on 2031-01-19";
    assert!(workspace.hearsay("beliefs forecast model alone.jsonl").stderr.contains(warning));
    assert!(!workspace.hearsay("beliefs forecast model live.jsonl").stderr.contains("was last calibrated on"));
}

#[test]
fn an_unusable_out_is_refused_before_any_work() {
    let workspace = workspace();
    workspace.refuses("beliefs attribute records.jsonl --model random --out - --json", 2, &["share standard output"]);
    workspace.refuses("beliefs attribute records.jsonl --model random --out scored/", 2, &["this is a folder"]);
    workspace.refuses("beliefs eval model scored.jsonl --out evaluation/", 2, &["this is a folder"]);
}

#[test]
fn mistakes_are_explained() {
    let workspace = workspace();
    workspace.refuses(
        "beliefs import --prices race.csv --news news.csv --outcome Anne --out r",
        2,
        &["did you mean `Ann`"],
    );
    workspace.refuses("beliefs import --prices race.csv --news news.csv --out news.csv", 2, &["one of the inputs"]);
    workspace.refuses("beliefs train records.jsonl --model random --out model", 2, &["beliefs attribute"]);
    workspace.write("bad.jsonl", workspace.read("records.jsonl").replacen("\"p\":0.45", "\"p\":45", 1));
    workspace.refuses("beliefs attribute bad.jsonl --model random --out r", 2, &["bad.jsonl:1: the price 45"]);

    workspace.stdout("beliefs train scored.jsonl --model random --epochs 1 --out model");
    workspace.refuses("beliefs eval model scored.jsonl", 2, &["after 2031-01-31", "--until"]);
    workspace.refuses("beliefs forecast model records.jsonl --model talker", 2, &["has other files"]);
    workspace.refuses("beliefs what-if model records.jsonl --event Rain", 2, &["race/ann, race/bo"]);
    workspace
        .write("model/model.json", workspace.read("model/model.json").replacen("\"version\": 1", "\"version\": 2", 1));
    workspace.refuses("beliefs forecast model records.jsonl", 2, &["format version 2"]);
}
