//! Runs `hearsay beliefs` on two invented markets with a tiny random model, from the price and news files to the
//! evaluation's page.

use serde_json::{Value, json};

use crate::{Desk, json_lines};

const TRAIN: &str = "beliefs train scored.jsonl --model random --until 2031-01-25";

/// Imports two markets over 31 days into records.jsonl. scored.jsonl has the same records as SWM-Bench would give
/// them: with attributions and an unknown field, and with no version.
fn desk() -> Desk {
    let desk = Desk::new();
    let prices = (1..=31).map(|day| format!("2031-01-{day:02},{},{}\n", 40 + day * day % 11, 60 - day % 4));
    desk.write("race.csv", format!("Date,Ann,Bo\n{}", prices.collect::<String>()));
    let news = (1..=31).map(|day| format!("2031-01-{day:02} 10:00,<b>Ann</b> says {}\n", day * day % 11));
    desk.write("news.csv", format!("published_at,title\n{}", news.collect::<String>()));
    let import = "beliefs import --prices race.csv --news news.csv --question {outcome}? --history 4 --articles 2";
    assert_eq!(desk.json(&format!("{import} --out records.jsonl --json"))["records"], 54);
    let scored = json_lines(&desk.read("records.jsonl")).into_iter().map(|mut record| {
        record.as_object_mut().unwrap().remove("version");
        record["attributions"] = json!([{"news_idx": 0, "score": 0.7}]);
        record["n_future"] = json!(3);
        format!("{record}\n")
    });
    desk.write("scored.jsonl", scored.collect::<String>());
    desk
}

#[test]
fn attribution_is_cached_and_keeps_unknown_fields() {
    let desk = desk();
    let attribute = "beliefs attribute scored.jsonl --model random --min-move 0.03 --out again.jsonl --json";
    let first = desk.json(attribute);
    let second = desk.json(attribute);
    assert!(first["calls"]["computed"].as_u64() > Some(0) && second["calls"]["computed"] == 0, "{first}");
    assert!(first["tokens"]["reused"].as_f64().unwrap() > 0.8 * first["tokens"]["prompt"].as_f64().unwrap());
    for record in json_lines(&desk.read("again.jsonl")) {
        let change = record["target"]["p"].as_f64().unwrap() - record["history"][3]["p"].as_f64().unwrap();
        let scores = record["attributions"].as_array().unwrap().len();
        assert_eq!((scores, &record["n_future"]), (if change.abs() > 0.025 { 2 } else { 0 }, &json!(3)));
    }
}

#[test]
fn attribution_does_not_write_over_a_file_whose_records_it_left_out() {
    let desk = desk();
    let twice = desk.read("scored.jsonl").repeat(2);
    desk.write("twice.jsonl", &twice);
    desk.refuses("beliefs attribute twice.jsonl --model random --out twice.jsonl", 2, &["would lose", "--out"]);
    assert_eq!(desk.read("twice.jsonl"), twice);
    desk.stdout("beliefs attribute scored.jsonl --model random --min-move 1 --out scored.jsonl");
}

#[test]
fn every_tuning_trains_resumes_and_predicts() {
    let desk = desk();
    for tune in ["heads", "lora", "full"] {
        let train =
            |out: &str, epochs| desk.json(&format!("{TRAIN} --tune {tune} --epochs {epochs} --out {out} --json"));
        train(tune, 1);
        assert_eq!(train(tune, 2)["epochs"], train(&format!("{tune}-whole"), 2)["epochs"]);
        let weights = std::fs::read(desk.path(&format!("{tune}/weights.safetensors"))).unwrap();
        let weights = String::from_utf8_lossy(&weights);
        assert_eq!([weights.contains("layers.1."), weights.contains("lora_b")], [tune != "heads", tune == "lora"]);

        let forecasts = desk.json(&format!("beliefs forecast {tune} records.jsonl --latest --market race/ann --json"));
        let [forecast] = &forecasts.as_array().unwrap()[..] else { panic!("{forecasts}") };
        let number = |value: &Value| value.as_f64().unwrap();
        let articles = || forecast["articles"].as_array().unwrap().iter();
        let total_weight: f64 = articles().map(|article| number(&article["weight"])).sum();
        assert!((total_weight + number(&forecast["no_news_weight"]) - 1.0).abs() < 1e-5);
        let expected_move: f64 = articles().map(|article| number(&article["weight"]) * number(&article["move"])).sum();
        assert!((expected_move - number(&forecast["unshrunk"])).abs() < 1e-9);
        let rollout =
            desk.json(&format!("beliefs what-if {tune} records.jsonl --market race/bo --event Rain --days 3 --json"));
        assert_eq!((&rollout["last"], &rollout["days"][2]["day"]), (&json!(0.57), &json!(3)));
    }
}

#[test]
fn an_evaluation_scores_a_file_of_forecasts_and_keeps_news_as_text() {
    let desk = desk();
    desk.stdout(&format!("{TRAIN} --epochs 2 --out model"));
    let true_prices = (25..=31).map(|day| format!("race/bo,2031-01-{day},0.{}\n", 60 - day % 4));
    desk.write("seer.csv", format!("market_id,date,p\n{}", true_prices.collect::<String>()));
    let evaluation = desk.json("beliefs eval model scored.jsonl --forecasts seer.csv --json");
    let row =
        |method: &str| evaluation["results"].as_array().unwrap().iter().find(|row| row["method"] == method).unwrap();
    assert_eq!([&row("file:seer")["n"], &row("file:seer")["missing"], &evaluation["records"]], [7, 7, 14]);
    assert_eq!([&row("file:seer")["mase"]["estimate"], &row("no-change")["mase"]["estimate"]], [0.0, 1.0]);
    assert_eq!([&row("swm")["usable"], &row("swm-oracle")["usable"]], [true, false]);
    // Random weights write no price, which counts as missing and not as wrong.
    assert_eq!(row("prompted")["missing"], 14);
    let page = desk.read("model/report.html");
    assert!(page.contains("&lt;b&gt;Ann") && !page.contains("<b>Ann") && page.contains("may have read about"));
}

#[test]
fn tomorrows_interval_adapts_to_the_days_since_training_or_warns_that_it_cannot() {
    let desk = desk();
    desk.stdout("beliefs train scored.jsonl --model random --until 2031-01-20 --epochs 1 --out model");
    let import = "beliefs import --prices race.csv --news news.csv --question {outcome}? --history 4 --articles 2";
    assert_eq!(desk.json(&format!("{import} --latest --out live.jsonl --json"))["records"], 56);
    let tomorrow = &desk.json("beliefs forecast model live.jsonl --latest --market race/bo --json")[0];
    assert_eq!(tomorrow["t"].as_i64().unwrap() - tomorrow["calibrated_until"].as_i64().unwrap(), 86_400);
    let rollout = desk.stdout("beliefs what-if model live.jsonl --market race/bo --event Rain --level 0.8");
    assert!(rollout.contains("nowcast for 2031-02-01") && rollout.contains("80% interval"), "{rollout}");

    desk.write("alone.jsonl", desk.read("live.jsonl").lines().last().unwrap());
    let warning = "the interval for 2031-02-01 was last calibrated on 2031-01-19";
    assert!(desk.hearsay("beliefs forecast model alone.jsonl").stderr.contains(warning));
    assert!(!desk.hearsay("beliefs forecast model live.jsonl").stderr.contains("was last calibrated on"));
}

#[test]
fn an_unusable_out_is_refused_before_any_work() {
    let desk = desk();
    desk.refuses("beliefs attribute records.jsonl --model random --out - --json", 2, &["share standard output"]);
    desk.refuses("beliefs attribute records.jsonl --model random --out scored/", 2, &["this is a folder"]);
    desk.refuses("beliefs eval model scored.jsonl --out evaluation/", 2, &["this is a folder"]);
}

#[test]
fn mistakes_are_explained() {
    let desk = desk();
    desk.refuses("beliefs import --prices race.csv --news news.csv --outcome Anne --out r", 2, &["did you mean `Ann`"]);
    desk.refuses("beliefs import --prices race.csv --news news.csv --out news.csv", 2, &["one of the inputs"]);
    desk.refuses("beliefs train records.jsonl --model random --out model", 2, &["beliefs attribute"]);
    desk.write("bad.jsonl", desk.read("records.jsonl").replacen("\"p\":0.45", "\"p\":45", 1));
    desk.refuses("beliefs attribute bad.jsonl --model random --out r", 2, &["bad.jsonl:1: the price 45"]);

    desk.stdout("beliefs train scored.jsonl --model random --epochs 1 --out model");
    desk.refuses("beliefs eval model scored.jsonl", 2, &["after 2031-01-31", "--until"]);
    desk.refuses("beliefs forecast model records.jsonl --model talker", 2, &["has other files"]);
    desk.refuses("beliefs what-if model records.jsonl --event Rain", 2, &["race/ann, race/bo"]);
    desk.write("model/model.json", desk.read("model/model.json").replacen("\"version\": 1", "\"version\": 2", 1));
    desk.refuses("beliefs forecast model records.jsonl", 2, &["format version 2"]);
}
