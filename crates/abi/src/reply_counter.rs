//! How an operator tells the daemon to count an unmodified service's replies.

use cotenant_base::{Class, TaskSpec};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

/// The longest that one may be as text, in bytes.
const LONGEST: usize = 4096;

/// What counts a service's replies in place of its sends on sockets. Paths are absolute, and mean
/// what they would to the service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum ReplyCounter {
    /// `function:SYMBOL` or `function:SYMBOL@LIBRARY`: each call is a reply.
    Function {
        /// Its name in the symbol table.
        symbol: String,
        /// The file that defines it, if that is not the program.
        library: Option<PathBuf>,
    },
    /// `file:PATH`: the service keeps the number of its replies there.
    File(PathBuf),
}

impl ReplyCounter {
    /// Why a task like this cannot have one, if it cannot.
    pub fn contradiction(spec: &TaskSpec) -> Option<&'static str> {
        (spec.class == Class::Be).then_some("only an LC task has a reply counter")
    }
}

impl FromStr for ReplyCounter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST || text.contains(char::is_control) {
            return Err(format!(
                "a reply counter has at most {LONGEST} bytes, and no control characters"
            ));
        }
        let path = |path: &str| match path.starts_with('/') && !path.ends_with('/') {
            true => Ok(PathBuf::from(path)),
            false => Err(format!(
                "{path:?} is not a file's absolute path; write it as the service sees it, from /"
            )),
        };
        let unclear = || {
            format!(
                "{text:?} is not a reply counter; write file:PATH, function:SYMBOL or function:SYMBOL@LIBRARY"
            )
        };
        match text.split_once(':').ok_or_else(unclear)? {
            ("file", rest) => path(rest).map(Self::File),
            ("function", rest) => {
                let mut parts = rest.splitn(2, '@');
                let is_symbol =
                    |name: &&str| !name.is_empty() && !name.contains([' ', '/', '(', ':']);
                Ok(Self::Function {
                    symbol: parts.next().filter(is_symbol).ok_or_else(unclear)?.into(),
                    library: parts.next().map(path).transpose()?,
                })
            }
            _ => Err(unclear()),
        }
    }
}

impl fmt::Display for ReplyCounter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "file:{}", path.display()),
            Self::Function { symbol, library } => {
                write!(f, "function:{symbol}")?;
                (library.iter()).try_for_each(|path| write!(f, "@{}", path.display()))
            }
        }
    }
}

impl From<ReplyCounter> for String {
    fn from(counter: ReplyCounter) -> Self {
        counter.to_string()
    }
}

impl TryFrom<String> for ReplyCounter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[test]
fn a_counter_reads_back_as_it_prints_and_a_vague_one_is_refused() {
    for text in [
        "file:/run/a b:c@d",
        "function:_Z5replyv",
        "function:f@/opt/a@1/b.so",
    ] {
        assert_eq!(text.parse::<ReplyCounter>().unwrap().to_string(), text);
    }
    let vague = "|reply|/run/n|file:|file:n|file:/run/|file:/a\nb|function:|function:f@|\
                 function:@/a|function:f@libc.so.6|function:/a.so:f|function:f()|http://a/b";
    for text in vague.split('|') {
        assert!(text.parse::<ReplyCounter>().is_err(), "{text}");
    }
}
