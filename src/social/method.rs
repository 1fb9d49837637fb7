//! The version of the method that made a run. Only the current one can be run, but every one can be read and scored.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
pub enum Method {
    /// The user retells every scene, and the score is the accuracy of a forced letter.
    V1,
    /// The user writes a first message, and the score is the MSR of a free reply.
    #[default]
    V2,
}

impl Method {
    pub const CURRENT: Self = Self::V2;
}

impl From<Method> for u32 {
    fn from(method: Method) -> Self {
        match method {
            Method::V1 => 1,
            Method::V2 => 2,
        }
    }
}

impl TryFrom<u32> for Method {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        let known = [Self::V1, Self::V2].into_iter().find(|method| u32::from(*method) == version);
        known.ok_or_else(|| format!("version {version} of the method needs a newer hearsay"))
    }
}
