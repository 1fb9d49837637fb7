//! Links from a chart or a table to the cases behind it. A link is a URL fragment such as `#cases?model=m`, from
//! which `html/cases.js` reads its filter.

#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Link(String);

impl Link {
    /// A link to the cases with no filter.
    pub fn all() -> Self {
        Self("#cases?".into())
    }

    pub fn to(model: &str, condition: impl ToString) -> Self {
        Self::all().with("model", model).with("condition", condition)
    }

    /// Adds a filter, and percent-encodes its value.
    pub fn with(mut self, key: &str, value: impl ToString) -> Self {
        if !self.0.ends_with('?') {
            self.0.push('&');
        }
        self.0 += &format!("{key}=");
        for byte in value.to_string().bytes() {
            match byte {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' => self.0.push(byte.into()),
                _ => self.0 += &format!("%{byte:02X}"),
            }
        }
        self
    }

    pub fn href(&self) -> &str {
        &self.0
    }
}
