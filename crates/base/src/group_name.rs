//! What people call a trust group.

use crate::ParseError;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::num::NonZeroU8;
use std::str::FromStr;

/// As long as a Kubernetes namespace's name can be.
const MAX_BYTES: usize = 63;

/// A trust group's name: 1 to 63 bytes of text, with no control characters and no space around it.
/// It is held inline, so that a [`TaskSpec`](crate::TaskSpec) can be copied.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GroupName {
    len: NonZeroU8,
    bytes: [u8; MAX_BYTES],
}

impl GroupName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len.get().into()]).expect("it was made from text")
    }
}

impl FromStr for GroupName {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim();
        let fits = name.len() <= MAX_BYTES && !name.contains(char::is_control);
        let len = NonZeroU8::new(name.len() as u8).filter(|_| fits);
        let len = len.ok_or_else(|| {
            let hint = format!("write a name of 1 to {MAX_BYTES} bytes, with no control character");
            ParseError::new("trust group", text, hint)
        })?;
        let mut bytes = [0; MAX_BYTES];
        bytes[..name.len()].copy_from_slice(name.as_bytes());
        Ok(Self { len, bytes })
    }
}

impl TryFrom<String> for GroupName {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl From<GroupName> for String {
    fn from(name: GroupName) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

#[test]
fn a_name_is_kept_whole_or_refused() {
    for text in ["a", "Zahlungsverkehr ü", &"x".repeat(MAX_BYTES)] {
        assert_eq!(text.parse::<GroupName>().unwrap().as_str(), text);
    }
    assert_eq!(" a ".parse::<GroupName>(), "a".parse());
    for text in ["", " ", "a\0b", &"ü".repeat(32), &"x".repeat(257)] {
        assert!(text.parse::<GroupName>().is_err(), "{text}");
    }
}
