//! The raters' web app: a page, and the three calls that it makes. A browser learns no episode's id, and
//! no step before its turn.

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
use super::ledger::{Ledger, now, random_token};
use crate::error::{Error, Result};
use crate::store::Answer;

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("web/page.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("web/page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("web/page.js")),
];

const SAFEGUARDS: [(HeaderName, &str); 3] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Server {
    listener: TcpListener,
    desk: Desk,
}

struct Desk {
    ledger: Ledger,
    access: Access,
}

/// Who is let in. Every call carries the token of a link.
enum Access {
    /// Only these raters, each with the token that is printed for them.
    Named(Vec<(usize, String)>),
    /// Every rater who has a link. The invitation lets its holders join under a new name while the server runs.
    Open {
        invitation: String,
        /// The token that each request to join was given, by the request's nonce.
        joined: HashMap<String, String>,
    },
}

type Shared = State<Arc<Mutex<Desk>>>;

/// A status, and words for the rater.
struct Refusal(StatusCode, String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(if error.is_input() { StatusCode::BAD_REQUEST } else { StatusCode::SERVICE_UNAVAILABLE }, error.message)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl Server {
    pub fn bind(mut ledger: Ledger, address: SocketAddr, names: &[String]) -> Result<Self> {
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
        Ok(Self { listener, desk: Desk { ledger, access } })
    }

    /// The invitation, or else each named rater's link and name.
    pub fn links(&self) -> Result<Vec<String>> {
        let address = self.listener.local_addr().map_err(Error::failure)?;
        let named = sysinfo::System::host_name().filter(|_| address.ip().is_unspecified());
        let page =
            format!("http://{}/", named.map_or(address.to_string(), |host| format!("{host}:{}", address.port())));
        // A browser keeps what follows # out of its requests' addresses, and so out of a proxy's log.
        let link =
            |(rater, token): &(usize, String)| format!("{page}#{token}\t{}", self.desk.ledger.raters[*rater].name);
        Ok(match &self.desk.access {
            Access::Named(raters) => raters.iter().map(link).collect(),
            Access::Open { invitation, .. } => vec![format!("{page}#{invitation}")],
        })
    }

    /// Until the process is stopped, which is safe at any moment.
    pub fn run(self) -> Result<()> {
        let file = |app: Router<_>, (path, kind, text)| {
            app.route(path, get(move || async move { (SAFEGUARDS, [(header::CONTENT_TYPE, kind)], text) }))
        };
        let app = FILES.into_iter().fold(Router::new(), file);
        let app = app.route("/api/join", post(join)).route("/api/next", post(next)).route("/api/answer", post(answer));
        let app = app.with_state(Arc::new(Mutex::new(self.desk)));
        let serve = async {
            self.listener.set_nonblocking(true)?;
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, app).await
        };
        // One thread is enough: every call takes the one lock, and waits for the one disk.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.and_then(|runtime| runtime.block_on(serve)).map_err(Error::failure)
    }
}

#[derive(Deserialize)]
struct Joining {
    name: String,
    /// It is random, and tells a request that is sent again from another person's.
    nonce: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    item: String,
    step: usize,
    /// For each question, the place of the chosen option as it was shown.
    choices: Vec<usize>,
}

fn at_desk(State(desk): Shared, work: impl FnOnce(&mut Desk) -> Result<Value, Refusal>) -> Response {
    work(&mut desk.lock().unwrap_or_else(PoisonError::into_inner)).map(Json).into_response()
}

async fn join(desk: Shared, headers: HeaderMap, Json(joining): Json<Joining>) -> Response {
    at_desk(desk, |desk| Ok(json!({"token": desk.join(&headers, joining)?})))
}

async fn next(desk: Shared, headers: HeaderMap) -> Response {
    at_desk(desk, |desk| desk.screen(desk.rater(&headers)?))
}

async fn answer(desk: Shared, headers: HeaderMap, Json(reply): Json<Reply>) -> Response {
    at_desk(desk, |desk| {
        let rater = desk.rater(&headers)?;
        desk.take(rater, &reply)?;
        desk.screen(rater)
    })
}

fn bearer_token(headers: &HeaderMap) -> &[u8] {
    headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer ")).unwrap_or_default()
}

fn carries(headers: &HeaderMap, token: &str) -> bool {
    // Hashes compare in constant time.
    blake3::hash(bearer_token(headers)) == blake3::hash(token.as_bytes())
}

fn invalid_link() -> Refusal {
    let why = "This link is not valid. Check that you have all of it, or ask the organiser for a new one.";
    Refusal(StatusCode::FORBIDDEN, why.into())
}

impl Desk {
    /// Adds a rater, and gives the token of their link.
    fn join(&mut self, headers: &HeaderMap, Joining { name, nonce }: Joining) -> Result<String, Refusal> {
        let joined = match &mut self.access {
            Access::Open { invitation, joined } if carries(headers, invitation) => joined,
            _ => return Err(invalid_link()),
        };
        if let Some(token) = nonce.as_ref().and_then(|nonce| joined.get(nonce)) {
            return Ok(token.clone());
        }
        if self.ledger.named(&name).is_some() {
            let why = "Someone already has that name. Is it you? Then open the page that you worked on, or ask the \
                       organiser for your link. If not, choose another name.";
            return Err(Refusal(StatusCode::CONFLICT, why.into()));
        }
        let rater = self.ledger.enrol(&name)?;
        let token = self.ledger.issue_token(rater)?;
        joined.extend(nonce.map(|nonce| (nonce, token.clone())));
        Ok(token)
    }

    fn rater(&self, headers: &HeaderMap) -> Result<usize, Refusal> {
        match (&self.access, self.ledger.rater_with(bearer_token(headers))?) {
            (Access::Named(raters), Some(rater)) if raters.iter().any(|(named, _)| *named == rater) => Ok(rater),
            (Access::Open { .. }, Some(rater)) => Ok(rater),
            (Access::Open { invitation, .. }, None) if carries(headers, invitation) => {
                Err(Refusal(StatusCode::UNAUTHORIZED, "Give your name to begin.".into()))
            }
            _ => Err(invalid_link()),
        }
    }

    fn screen(&mut self, rater: usize) -> Result<Value, Refusal> {
        let key = self.ledger.current(rater, now())?;
        let ledger = &self.ledger;
        let item = |key: &String| {
            let ((_, assignment, steps), at) = (ledger.find(key)?, ledger.pending(key)?);
            let ask = |question: &Question| json!({"text": question.text, "options": question.shown(key)});
            Some(json!({
                "key": key, "brief": ledger.brief(assignment.task), "step": at, "steps": steps.len(),
                "passages": steps[at].passages, "questions": steps[at].questions.iter().map(ask).collect::<Vec<_>>(),
            }))
        };
        let (done, left) = ledger.progress(rater, now());
        Ok(json!({"rater": ledger.raters[rater].name, "done": done, "left": left, "item": key.as_ref().and_then(item)}))
    }

    /// Sending an answer again is harmless, as a browser does that when it hears nothing back.
    fn take(&mut self, rater: usize, Reply { item: key, step, choices }: &Reply) -> Result<(), Refusal> {
        let conflict = |why: &str| Refusal(StatusCode::CONFLICT, why.into());
        let own = self.ledger.find(key).filter(|(owner, assignment, _)| *owner == rater && !assignment.is_exported);
        let (_, assignment, steps) = own.ok_or_else(|| conflict("That item is not yours."))?;
        if steps.is_empty() {
            return Err(conflict("That story has changed since it was shown, so your answer was not stored."));
        }
        let pending = self.ledger.pending(key).unwrap_or(steps.len());
        let shown =
            steps.get(*step).filter(|_| *step <= pending).ok_or_else(|| conflict("That step has not been shown."))?;
        let choose = |(question, place): (&Question, &usize)| {
            let answer = Answer { choice: *question.order(key).get(*place)?, answered_at: now() };
            Some((key.clone(), question.name.clone(), answer))
        };
        let answers: Option<Vec<_>> = shown.questions.iter().zip(choices).map(choose).collect();
        let answers = answers.filter(|_| choices.len() == shown.questions.len());
        let answers = answers.ok_or_else(|| Error::input("Choose one option for each question."))?;
        if *step == pending {
            Ok(self.ledger.record(answers)?)
        } else if answers.iter().all(|(_, name, answer)| assignment.answers[name].choice == answer.choice) {
            Ok(())
        } else {
            Err(conflict("You had answered that already, and your first answer stands."))
        }
    }
}
