//! An endpoint's API key. It goes from the environment into one header, and its type cannot be printed.

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use crate::error::{Error, Result};
use crate::models::EndpointSettings;

#[derive(Default)]
pub struct ApiKey {
    secret: String,
    pub(super) header: HeaderMap,
}

impl ApiKey {
    /// Reads the key of the model `name` from its environment variable. The key is empty if the endpoint needs none.
    pub fn of(name: &str, settings: &EndpointSettings) -> Result<Self> {
        let Some(variable) = &settings.key_env else { return Ok(Self::default()) };
        let refuse = |cause| {
            Error::input(format!("`{name}` takes its key from {variable}, which {cause}"))
                .help(format!("set {variable} to the key"))
        };
        let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
        if secret.is_empty() {
            return Err(refuse("is not set"));
        }
        let (header, value) = match &settings.key_header {
            Some(header) => (HeaderName::try_from(header).map_err(Error::input)?, secret.clone()),
            None => (AUTHORIZATION, format!("Bearer {secret}")),
        };
        let mut value =
            HeaderValue::try_from(value).map_err(|_| refuse("has a character that an HTTP header cannot hold"))?;
        value.set_sensitive(true);
        Ok(Self { secret, header: HeaderMap::from_iter([(header, value)]) })
    }

    /// Removes the key from a server's error message, which may quote it.
    pub(super) fn redact(&self, text: &str) -> String {
        if self.secret.is_empty() { text.into() } else { text.replace(&self.secret, "[key]") }
    }
}
