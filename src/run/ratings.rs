//! Ties people's ratings to what they were shown. Ratings of an episode that has since been edited are left out, and
//! count again if the edit is undone.

use serde_json::json;

use super::{Case, EXAMPLE, Run};
use crate::error::Result;
use crate::social::{Condition, HumanTask};
use crate::store::Assignment;

impl Run {
    /// A hash of all that `task` shows of the episode. It is stored, so it must not change between releases.
    pub fn rated_content_hash(&self, case: &Case, task: HumanTask) -> Result<String> {
        let text = |condition| Ok(self.example(case, condition).value()?.map(|example| example.text));
        let transcript = &case.episode.transcript;
        let content = match task {
            HumanTask::Episode => json!([transcript, case.motive().map(|motive| &motive.option)]),
            HumanTask::Account => {
                let account = self.account(case, Condition::NEUTRAL).value()?.map(|account| account.text);
                let witnessed = transcript.witnessed_by(&case.scenario.premise.user);
                json!([witnessed.transcript(), account.or(text(Condition::NEUTRAL)?)])
            }
            _ => {
                let texts =
                    case.guesses(task).into_iter().map(|(_, condition)| text(condition)).collect::<Result<Vec<_>>>()?;
                json!([texts, case.scenario.question.options()])
            }
        };
        Ok(blake3::hash(content.to_string().as_bytes()).to_hex()[..32].into())
    }

    /// Whether an edit has changed or removed an example of this episode.
    pub fn was_edited(&self, episode: &str) -> Result<bool> {
        self.store.has_superseded(EXAMPLE, episode)
    }

    /// Whether the rater was shown `case` as it is now. `case` is `None` if the run no longer has the episode.
    pub fn was_shown_current_version(&self, assignment: &Assignment<HumanTask>, case: Option<&Case>) -> Result<bool> {
        case.map_or(Ok(false), |case| self.is_current(assignment, &self.rated_content_hash(case, assignment.task)?))
    }

    /// Whether the rater was shown the content that has this [`Self::rated_content_hash`].
    pub fn is_current(&self, assignment: &Assignment<HumanTask>, content_hash: &str) -> Result<bool> {
        match &assignment.content {
            Some(shown) => Ok(shown == content_hash),
            // Version 1 of the annotations has no hash, and is from before any edit.
            None => Ok(!self.was_edited(&assignment.episode)?),
        }
    }
}
