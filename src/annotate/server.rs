//! The raters' web app: one page, and the four API calls that it makes. The browser is never sent an episode's id,
//! which names the true motive, or a step that the rater has not yet reached.

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex, PoisonError};

use axum::extract::State;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::items::Question;
use super::ledger::{AssignedItem, Ledger, Progress, now, random_token};
use crate::error::{Error, Result};
use crate::store::Answer;

/// The path, content type and content of each static file.
const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("web/page.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("web/page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("web/page.js")),
];

const SECURITY_HEADERS: [(HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Server {
    listener: TcpListener,
    app: App,
}

struct App {
    ledger: Ledger,
    access: Access,
    /// This is called with the name of a rater who has just failed the attention checks.
    on_exclusion: fn(&str),
}

/// Who may use the app. Every call carries the token of a link.
enum Access {
    /// Only these raters may. Each entry is a rater's index and the token that is printed for them.
    Named(Vec<(usize, String)>),
    /// Any rater with a link may. While the server runs, whoever has the invitation can join under a new name.
    Open {
        invitation: String,
        /// The token that each request to join was given, by the request's nonce.
        joined: HashMap<String, String>,
    },
}

type SharedApp = State<Arc<Mutex<App>>>;

struct ApiError {
    status: StatusCode,
    /// The page shows this to the rater.
    message: String,
}

impl ApiError {
    fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        Self::new(
            if error.is_input() { StatusCode::BAD_REQUEST } else { StatusCode::SERVICE_UNAVAILABLE },
            error.message,
        )
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}

impl Server {
    pub fn bind(mut ledger: Ledger, address: SocketAddr, names: &[String], on_exclusion: fn(&str)) -> Result<Self> {
        if names.is_empty() && !address.ip().is_loopback() {
            return Err(Error::input(format!(
                "{} can be reached from other machines, so each rater needs a link",
                address.ip()
            ))
            .help("name each one with --rater NAME"));
        }
        let refuse = |cause| {
            Error::failure(format!("cannot listen on {address}: {cause}")).help("choose another --host or --port")
        };
        let listener = TcpListener::bind(address).map_err(refuse)?;
        let invite = |name: &String| {
            let rater = ledger.enrol(name)?;
            Ok((rater, ledger.issue_token(rater)?))
        };
        let access = match names {
            [] => Access::Open { invitation: random_token(), joined: HashMap::new() },
            _ => Access::Named(names.iter().map(invite).collect::<Result<_>>()?),
        };
        Ok(Self { listener, app: App { ledger, access, on_exclusion } })
    }

    /// The lines to print: the invitation link, or else each named rater's link and name.
    pub fn links(&self) -> Result<Vec<String>> {
        let address = self.listener.local_addr().map_err(Error::failure)?;
        // An address such as 0.0.0.0 cannot be opened in a browser, so the link names the machine.
        let host = if address.ip().is_unspecified() { sysinfo::System::host_name() } else { None };
        let page = format!("http://{}/", host.map_or(address.to_string(), |host| format!("{host}:{}", address.port())));
        // A browser keeps what follows # out of its requests' addresses, and so out of a proxy's log.
        let link =
            |(rater, token): &(usize, String)| format!("{page}#{token}\t{}", self.app.ledger.raters[*rater].name);
        Ok(match &self.app.access {
            Access::Named(raters) => raters.iter().map(link).collect(),
            Access::Open { invitation, .. } => vec![format!("{page}#{invitation}")],
        })
    }

    /// Serves until the process is stopped, which is safe at any moment.
    pub fn run(self) -> Result<()> {
        let mut router = Router::new()
            .route("/api/status", post(status))
            .route("/api/join", post(join))
            .route("/api/next", post(next))
            .route("/api/answer", post(answer));
        for (path, content_type, text) in FILES {
            let respond = move || async move { (SECURITY_HEADERS, [(header::CONTENT_TYPE, content_type)], text) };
            router = router.route(path, get(respond));
        }
        let router = router.with_state(Arc::new(Mutex::new(self.app)));
        let serve = async {
            self.listener.set_nonblocking(true)?;
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await
        };
        // One thread is enough: every call takes the one lock, and waits for the one disk.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(serve)).map_err(Error::failure)
    }
}

#[derive(Deserialize)]
struct JoinRequest {
    name: String,
    /// A random value that distinguishes a repeated request from another person's request for the same name.
    nonce: Option<String>,
}

#[derive(Deserialize)]
struct AnswerRequest {
    item: String,
    step: usize,
    /// For each question, the position of the chosen option in the order that was shown.
    choices: Vec<usize>,
}

fn with_app(State(app): SharedApp, work: impl FnOnce(&mut App) -> Result<Value, ApiError>) -> Response {
    work(&mut app.lock().unwrap_or_else(PoisonError::into_inner)).map(Json).into_response()
}

async fn join(app: SharedApp, headers: HeaderMap, Json(request): Json<JoinRequest>) -> Response {
    with_app(app, |app| Ok(json!({"token": app.join(&headers, request)?})))
}

/// This assigns nothing, so that the time on the welcome page is not counted as time on the first item.
async fn status(app: SharedApp, headers: HeaderMap) -> Response {
    with_app(app, |app| {
        let assignments = &app.ledger.raters[app.authenticate(&headers)?].assignments;
        Ok(json!({"has_begun": assignments.iter().any(|assignment| !assignment.is_exported)}))
    })
}

async fn next(app: SharedApp, headers: HeaderMap) -> Response {
    with_app(app, |app| app.next_screen(app.authenticate(&headers)?))
}

async fn answer(app: SharedApp, headers: HeaderMap, Json(request): Json<AnswerRequest>) -> Response {
    with_app(app, |app| {
        let rater = app.authenticate(&headers)?;
        let was_excluded = app.ledger.raters[rater].is_excluded;
        app.record_answer(rater, &request)?;
        if app.ledger.raters[rater].is_excluded && !was_excluded {
            (app.on_exclusion)(&app.ledger.raters[rater].name);
        }
        app.next_screen(rater)
    })
}

fn bearer_token(headers: &HeaderMap) -> &[u8] {
    headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")).unwrap_or_default()
}

fn has_token(headers: &HeaderMap, token: &str) -> bool {
    // Hashes compare in constant time.
    blake3::hash(bearer_token(headers)) == blake3::hash(token.as_bytes())
}

fn invalid_link() -> ApiError {
    let why = "This link is not valid. Check that you have all of it, or ask the organiser for a new one.";
    ApiError::new(StatusCode::FORBIDDEN, why)
}

impl App {
    /// Adds a rater, and returns the token of their link.
    fn join(&mut self, headers: &HeaderMap, JoinRequest { name, nonce }: JoinRequest) -> Result<String, ApiError> {
        let joined = match &mut self.access {
            Access::Open { invitation, joined } if has_token(headers, invitation) => joined,
            _ => return Err(invalid_link()),
        };
        if let Some(token) = nonce.as_ref().and_then(|nonce| joined.get(nonce)) {
            return Ok(token.clone());
        }
        if self.ledger.rater_named(&name).is_some() {
            let why = "Someone already has that name. Is it you? Then open the page that you worked on, or ask the \
                       organiser for your link. If not, choose another name.";
            return Err(ApiError::new(StatusCode::CONFLICT, why));
        }
        let rater = self.ledger.enrol(&name)?;
        let token = self.ledger.issue_token(rater)?;
        if let Some(nonce) = nonce {
            joined.insert(nonce, token.clone());
        }
        Ok(token)
    }

    fn authenticate(&self, headers: &HeaderMap) -> Result<usize, ApiError> {
        match (&self.access, self.ledger.rater_with_token(bearer_token(headers))?) {
            (Access::Named(raters), Some(rater)) if raters.iter().any(|(named, _)| *named == rater) => Ok(rater),
            (Access::Open { .. }, Some(rater)) => Ok(rater),
            (Access::Open { invitation, .. }, None) if has_token(headers, invitation) => {
                Err(ApiError::new(StatusCode::UNAUTHORIZED, "Give your name to begin."))
            }
            _ => Err(invalid_link()),
        }
    }

    fn next_screen(&mut self, rater: usize) -> Result<Value, ApiError> {
        let key = self.ledger.current_or_assign(rater, now())?;
        let ledger = &self.ledger;
        let item = |key: &String| {
            let AssignedItem { assignment, steps, .. } = ledger.find(key)?;
            let at = ledger.pending_step(key)?;
            let ask = |question: &Question| json!({"text": question.text, "options": question.shown_options(key)});
            Some(json!({
                "key": key, "brief": ledger.task_text(assignment.task), "step": at, "steps": steps.len(),
                "passages": steps[at].passages, "questions": steps[at].questions.iter().map(ask).collect::<Vec<_>>(),
            }))
        };
        let Progress { done, left } = ledger.progress(rater, now());
        Ok(json!({"rater": ledger.raters[rater].name, "done": done, "left": left, "item": key.as_ref().and_then(item)}))
    }

    /// Sending an answer again is harmless, as a browser does that when it hears nothing back.
    fn record_answer(
        &mut self,
        rater: usize,
        AnswerRequest { item: key, step, choices }: &AnswerRequest,
    ) -> Result<(), ApiError> {
        let conflict = |why: &str| ApiError::new(StatusCode::CONFLICT, why);
        let assigned =
            self.ledger.find(key).filter(|assigned| assigned.rater == rater && !assigned.assignment.is_exported);
        let assigned = assigned.ok_or_else(|| conflict("That item is not yours."))?;
        if assigned.is_superseded() {
            return Err(conflict("That story has changed since it was shown, so your answer was not stored."));
        }
        let AssignedItem { assignment, steps, .. } = assigned;
        let pending = self.ledger.pending_step(key).unwrap_or(steps.len());
        let shown = match steps.get(*step) {
            Some(shown) if *step <= pending => shown,
            _ => return Err(conflict("That step has not been shown.")),
        };
        let choose = |(question, position): (&Question, &usize)| {
            let answer = Answer { choice: *question.order(key).get(*position)?, answered_at: now() };
            Some((key.clone(), question.name.clone(), answer))
        };
        let answers = match shown.questions.iter().zip(choices).map(choose).collect::<Option<Vec<_>>>() {
            Some(answers) if choices.len() == shown.questions.len() => answers,
            _ => return Err(Error::input("Choose one option for each question.").into()),
        };
        if *step == pending {
            Ok(self.ledger.record(answers)?)
        } else if answers.iter().all(|(_, name, answer)| assignment.answers[name].choice == answer.choice) {
            Ok(())
        } else {
            Err(conflict("You had answered that already, and your first answer stands."))
        }
    }
}
