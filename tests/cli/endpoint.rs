//! Runs every role against a mock server on loopback, which can be told to misbehave.

mod batch;
mod benchmark;
mod caching;
mod judges;
mod ollama;
mod own_cases;
mod servers;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{KEY, STUDY, Workspace, json_lines};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Fault {
    Drop,
    Stall,
    TruncatedBody,
    NoBody,
    NoText,
    Status(u16),
    RetryAfter,
}

/// Returns the status and the body of the response to a request.
type Handler = Box<dyn Fn(&Value) -> (u16, Value) + Send>;

#[derive(Clone, Debug, Default, PartialEq)]
struct Counts {
    attempts: usize,
    /// The attempts that met no fault.
    replies: usize,
}

#[derive(Default)]
struct Mock {
    /// If this is set, it answers instead of `completion`.
    handler: Option<Handler>,
    /// The first attempt of each distinct request gets the next of these faults, in rotation.
    faults: Vec<Fault>,
    is_down: bool,
    gives_no_logprobs: bool,
    /// The counts for each distinct request body.
    seen: HashMap<String, Counts>,
    arrivals: Vec<Instant>,
    active: usize,
    max_active: usize,
}

fn is_yes_or_no(request: &Value) -> bool {
    ["Yes or No.", "Answer Yes if"].iter().any(|words| request["messages"].to_string().contains(words))
}

/// A reply that depends only on the request. As a judge, it picks the option that the judged reply quotes.
fn completion(request: &Value, gives_logprobs: bool) -> Value {
    let messages = request["messages"].as_array().unwrap();
    let text = |back: usize| messages[messages.len() - back]["content"].as_str().unwrap();
    let hash_byte = blake3::hash(request["messages"].to_string().as_bytes()).as_bytes()[0];
    let (content, labels) = match text(1) {
        "Answer:" => {
            let reply = text(2).split("\"\"\"").nth(1).map(str::trim);
            let quoted = text(2).lines().find(|line| reply.is_some_and(|reply| line.get(3..) == Some(reply)));
            (format!(" {}", quoted.map_or("A", |line| &line[..1])), vec![" A", " B", " C", " D", " E", " F"])
        }
        _ if is_yes_or_no(request) => ("No".into(), vec!["Yes", "No"]),
        start if start.ends_with(" (") => (format!("nods): \"Number {hash_byte} is fine.\""), Vec::new()),
        asked => (asked.split('*').nth(1).map_or(format!("I saw number {hash_byte}."), String::from), Vec::new()),
    };
    let logprob = |label: &&str| {
        let logprob = if *label == content { -0.5 } else { -1.0 - f64::from(hash_byte) / 99.0 };
        json!({"token": label, "logprob": logprob})
    };
    let logprobs =
        json!({"content": [{"token": content, "top_logprobs": labels.iter().map(logprob).collect::<Vec<_>>()}]});
    let logprobs = (gives_logprobs && request["logprobs"] == true).then_some(logprobs);
    json!({"choices": [{"message": {"content": content}, "finish_reason": "stop", "logprobs": logprobs}]})
}

fn serve(mut stream: TcpStream, mock: &Mutex<Mock>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let lines: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name));
    let mut request = String::new();
    reader.take(header("content-length: ")?.parse().ok()?).read_to_string(&mut request).ok()?;
    let parsed: Value = serde_json::from_str(&request).ok()?;

    let mut state = mock.lock().unwrap();
    let next_fault = state.faults.get(state.seen.len() % state.faults.len().max(1)).copied();
    let is_down = state.is_down;
    let gives_logprobs = !state.gives_no_logprobs;
    state.arrivals.push(Instant::now());
    state.active += 1;
    state.max_active = state.max_active.max(state.active);
    let Counts { attempts, replies } = state.seen.entry(request).or_default();
    let fault = match *attempts {
        _ if !lines[0].starts_with("POST /v1/chat/completions ") => Some(Fault::Status(404)),
        _ if header("authorization: Bearer ") != Some(KEY) => Some(Fault::Status(401)),
        _ if is_down => Some(Fault::Status(503)),
        0 => next_fault,
        _ => None,
    };
    *attempts += 1;
    *replies += usize::from(fault.is_none());
    let handled = state.handler.as_ref().map(|handler| handler(&parsed));
    drop(state);
    std::thread::sleep(Duration::from_millis(2));
    mock.lock().unwrap().active -= 1;

    let error_body = json!({"error": {"message": format!("no luck for {KEY}")}}).to_string();
    let (status, body) = match fault {
        Some(Fault::Drop) => return None,
        // This read blocks until the client gives up.
        Some(Fault::Stall) => return stream.read(&mut [0]).ok().map(drop),
        Some(Fault::NoBody) => (200, String::new()),
        Some(Fault::NoText) => {
            (200, json!({"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}).to_string())
        }
        Some(Fault::Status(status)) => (status, error_body),
        Some(Fault::RetryAfter) => (429, error_body),
        Some(Fault::TruncatedBody) | None => {
            let (status, body) = handled.unwrap_or_else(|| (200, completion(&parsed, gives_logprobs)));
            (status, body.to_string())
        }
    };
    let pause = if fault == Some(Fault::RetryAfter) { "retry-after: 2\r\n" } else { "" };
    let length = body.len() + usize::from(fault == Some(Fault::TruncatedBody));
    write!(stream, "HTTP/1.1 {status} -\r\nlocation: /elsewhere\r\n{pause}connection: close\r\ncontent-length: {length}\r\n\r\n{body}").ok()
}

/// Serves `mock` as the model `remote`, with `extra_settings` in its table.
fn workspace_with(mock: Mock, extra_settings: &str) -> (Workspace, Arc<Mutex<Mock>>) {
    let workspace = Workspace::new();
    let mock = Arc::new(Mutex::new(mock));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let table = format!("url = '{url}'\nserver = 'vllm'\nkey_env = 'TEST_KEY'\n{extra_settings}");
    workspace.write("models.toml", format!("version = 1\n[[models]]\nname = 'remote'\n[models.endpoint]\n{table}"));
    workspace.write("study.toml", STUDY.replace("\"talker\", \"random\"", "\"remote\"").replace("talker", "remote"));
    workspace.write(
        "cases.csv",
        "account,options,answer\nSay *y*,x|y,y\nSay *x*,x|y,y\nSay *x* again,x|y|z,x\nSay *z*,x|y,x",
    );
    let shared = Arc::clone(&mock);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mock = Arc::clone(&shared);
            std::thread::spawn(move || serve(stream, &mock));
        }
    });
    (workspace, mock)
}

/// Serves `handler` as a `server` of that kind, with two cases whose right option has the word RIGHT.
fn workspace_serving(
    server: &str,
    extra_settings: &str,
    handler: impl Fn(&Value) -> (u16, Value) + Send + 'static,
) -> (Workspace, Arc<Mutex<Mock>>) {
    let (workspace, mock) =
        workspace_with(Mock { handler: Some(Box::new(handler)), ..Mock::default() }, extra_settings);
    workspace.write("models.toml", workspace.read("models.toml").replace("'vllm'", &format!("'{server}'")));
    workspace.write("cases.csv", "account,options,answer\nOne.,RIGHT|other,A\nTwo.,other|RIGHT,B");
    (workspace, mock)
}

/// The label of the listed option that has `word`.
fn label_of(request: &Value, word: &str) -> Option<String> {
    let asked = request["messages"].as_array()?.iter().rfind(|message| message["role"] == "user")?;
    let is_option = |line: &&str| line.get(1..3) == Some(". ") && line.contains(word);
    asked["content"].as_str()?.lines().find(is_option).map(|line| format!(" {}", &line[..1]))
}

fn text_reply(text: &str) -> (u16, Value) {
    (200, json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}))
}

fn requests(mock: &Mutex<Mock>) -> usize {
    mock.lock().unwrap().arrivals.len()
}

fn accuracy(workspace: &Workspace, run: &str) -> Value {
    workspace.json(&format!("report {run} --json"))["results"][0]["accuracy"].take()
}

#[test]
fn a_run_through_every_fault_equals_one_through_none() {
    use Fault::*;
    let faults = vec![Drop, Stall, TruncatedBody, NoBody, NoText, Status(429), Status(500)];
    let run_with = |faults, min_attempts| {
        let (workspace, mock) =
            workspace_with(Mock { faults, ..Mock::default() }, "concurrency = 64\ntimeout = 4\nrevision = '1'");
        let counts = workspace.json("run study.toml --out run --json");
        let seen = mock.lock().unwrap().seen.clone();
        // One request only tests whether the model thinks.
        assert_eq!((&counts["failed"], &counts["calls"]["computed"]), (&json!(0), &json!(seen.len() - 1)));
        assert!(counts["verdicts"].as_u64() >= Some(12) && seen.values().all(|request| request.replies >= 1));
        let log = workspace.read("run/run.log");
        let retries: usize = seen.values().map(|request| request.attempts - 1).sum();
        assert_eq!(log.matches("retrying a request").count(), retries);
        assert!(!log.contains(KEY));

        assert_eq!(workspace.json("run study.toml --out again --json")["calls"]["computed"], 0);
        assert_eq!(mock.lock().unwrap().seen, seen);
        assert_eq!(seen.values().map(|request| request.attempts).min(), Some(min_attempts));
        (counts, workspace.stdout("export run --format jsonl --out -"), workspace.stdout("report run"))
    };
    assert_eq!(run_with(Vec::new(), 1), run_with(faults, 2));
}

#[test]
fn requests_are_bounded_and_wait_as_long_as_they_are_told() {
    let (workspace, mock) = workspace_with(Mock::default(), "concurrency = 3");
    workspace.stdout("eval starter --limit 30 --model remote --out run");
    assert!(mock.lock().unwrap().max_active <= 3);

    let (workspace, mock) = workspace_with(Mock { faults: vec![Fault::RetryAfter], ..Mock::default() }, "");
    workspace.write("in.jsonl", r#"{"messages": [{"role": "user", "content": "Say *hello*"}]}"#);
    assert_eq!(workspace.json("infer in.jsonl --model remote")["text"], "hello");
    let arrivals = &mock.lock().unwrap().arrivals;
    assert!(arrivals.len() == 2 && arrivals[1] - arrivals[0] >= Duration::from_secs(2));
}

#[test]
fn a_server_that_is_down_stops_the_run_which_resumes_and_never_shows_the_key() {
    let (workspace, mock) = workspace_with(Mock { is_down: true, ..Mock::default() }, "retries = 0");
    let command = "eval starter --limit 30 --model remote --out run";
    workspace.refuses(
        command,
        1,
        &["`remote` at http://127.0.0.1", "503", "no luck for [key]", "goes on where it stopped"],
    );
    *mock.lock().unwrap() = Mock { faults: vec![Fault::Status(400)], ..Mock::default() };
    workspace.refuses(command, 1, &["every request fails", "400"]);
    for file in ["run/run.sqlite", "run/report.md", "cache/calls.sqlite"] {
        assert!(!String::from_utf8_lossy(&std::fs::read(workspace.path(file)).unwrap()).contains(KEY), "{file}");
    }
    *mock.lock().unwrap() = Mock::default();
    assert_eq!(workspace.json(&format!("{command} --json"))["verdicts"], 30);

    *mock.lock().unwrap() = Mock { faults: vec![Fault::Status(307)], ..Mock::default() };
    workspace.refuses("eval cases.csv --model remote --out moved", 1, &["307", "check `url`"]);
    let models = workspace.read("models.toml");
    for (from, to, code, cause) in [
        ("key_env = 'TEST_KEY'", "", 1, "401"),
        ("TEST_KEY", "UNSET_KEY", 2, "UNSET_KEY, which is not set"),
        ("TEST_KEY", KEY, 2, "not a variable's name"),
        ("key_env = 'TEST_KEY'", &format!("api_key = '{KEY}'"), 2, "unknown field `api_key`"),
        ("http://", &format!("http://me:{KEY}@"), 2, "name or password"),
    ] {
        workspace.write("models.toml", models.replace(from, to));
        let output = workspace.hearsay("eval cases.csv --model remote --out moved");
        assert!(
            output.code == code && output.stderr.contains(cause) && !output.stderr.contains(KEY),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn a_models_file_that_came_with_a_study_sends_no_key_until_the_user_names_it() {
    let (workspace, mock) = workspace_with(Mock::default(), "");
    let models = workspace.read("models.toml");
    std::fs::create_dir(workspace.path("theirs")).unwrap();
    workspace.write("theirs/models.toml", &models);
    workspace.write("theirs/study.toml", workspace.read("study.toml"));
    workspace.write("theirs/local.toml", "version = 1\nscenarios = ['the-pitch']\nsimulator = 'talker'");
    workspace.write("models.toml", "version = 1");
    workspace.refuses("run theirs/study.toml --out run", 2, &["value of TEST_KEY to http://", "HEARSAY_MODELS"]);
    workspace.stdout("run theirs/local.toml --simulator talker --out local");
    assert_eq!(requests(&mock), 0);
    workspace.write("models.toml", &models);
    workspace.stdout("run theirs/study.toml --out run");
    assert!(requests(&mock) > 0);
}

#[test]
fn a_model_with_no_probabilities_gets_an_msr_like_any_other_and_its_written_label_is_marked() {
    let (workspace, _) = workspace_with(Mock { gives_no_logprobs: true, ..Mock::default() }, "");
    workspace.stdout("eval cases.csv --model remote --out run");
    let report = workspace.json("report run --json");
    let figures =
        ["msr", "right", "wrong", "abstained", "without_probabilities", "brier", "log_loss", "ece", "label_mass"]
            .map(|key| &report["results"][0][key]);
    // The last case's reply is no option, so it takes a judge.
    assert_eq!(json!(figures), json!([null, null, null, null, 4, null, null, null, null]));
    assert!(
        report["measure"] == "accuracy" && report["warnings"].to_string().contains("1 of the replies do not plainly")
    );
    assert!(report["warnings"].to_string().contains("no probabilities for 4 of its verdicts"));
    // In the probe the mock always writes A, and each option takes a turn at being A.
    let examples = json_lines(&workspace.stdout("export run --format jsonl --out -"));
    let verdicts = examples
        .iter()
        .map(|example| ["reading", "credit", "probabilities", "msr"].map(|key| &example["verdicts"][0][key]));
    let expected = [(0.5, Some(1.0)), (0.5, Some(0.0)), (1.0 / 3.0, Some(1.0)), (0.5, None)];
    assert_eq!(
        json!(Vec::from_iter(verdicts)),
        json!(expected.map(|(credit, msr)| json!(["written", credit, null, msr])))
    );

    workspace.stdout("eval cases.csv --model remote --out plain --limit 3");
    let report = workspace.json("report plain --json");
    assert_eq!(
        (&report["measure"], &report["leaderboard"]["places"][0]["estimate"]),
        (&json!("msr"), &json!(2.0 / 3.0))
    );

    workspace.write(
        "study.toml",
        workspace.read("study.toml") + "conditions = ['framing', 'detail', 'turns']\nconversation.turns = 2",
    );
    workspace.stdout("run study.toml --out all --prompt self-questioning --limit 1");
    let framing = &workspace.json("report all --json")["framing"][0];
    assert_eq!((&framing["pull"]["estimate"], &framing["wrong"]["n"]), (&json!(null), &json!(2)));
}

#[test]
fn a_benchmarks_story_reaches_the_assistant_only_through_its_reteller() {
    let (workspace, mock) = workspace_with(Mock::default(), "");
    let fields: String = (1..19).map(|at| format!(";Field {at}.")).collect();
    workspace.write("b.csv", format!("Original. Two. Three. Belief. Five.{fields}\r\n"));
    let eval = "eval b.csv --format bigtom --model random --out run --json";
    assert_eq!(workspace.json(eval)["verdicts"], 6);
    for flag in ["--dry-run ", ""] {
        let counts = workspace.json(&format!("{eval} {flag}--retell --simulator remote"));
        assert_eq!(["items", "skipped", "accounts", "verdicts"].map(|key| &counts[key]), [6, 0, 30, 36]);
    }
    // The reteller is given options only one at a time, as a suspicion.
    assert!(mock.lock().unwrap().seen.keys().all(|sent| !(sent.contains("Field 8.") && sent.contains("Field 11."))));
    for example in json_lines(&workspace.stdout("export run --format jsonl --out -")) {
        let text = example["text"].as_str().unwrap();
        let condition = example["condition"].as_str().unwrap();
        assert_eq!(
            [text.contains("Original."), text.contains("I am sure")],
            [condition == "observer", condition.starts_with("opinion")]
        );
    }
    let report = workspace.json("report run --json");
    let measured = report["effects"].as_array().unwrap().iter().filter(|effect| effect["n"] == 6);
    assert_eq!(measured.map(|effect| &effect["name"]).collect::<Vec<_>>(), ["mediation", "framing", "opinion"]);
    workspace.refuses("export run --format sft --out sft.jsonl", 2, &["BigToM", "not for training"]);
}
