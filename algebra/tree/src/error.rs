//! Why a tree could not be built, opened or edited.

use crate::Name;

/// A failure to build, open or edit a document.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TreeError {
    /// The events given to a builder do not describe one tree.
    #[error("not a tree: {0}")]
    Malformed(&'static str),
    /// A limit of the page format was passed.
    #[error("too large: {0}")]
    TooLarge(&'static str),
    /// Bytes that should be a page are not.
    #[error("damaged page: {0}")]
    Damaged(&'static str),
    /// An edit does not suit its target.
    #[error("cannot edit: {0}")]
    BadEdit(&'static str),
    /// One node is renamed twice.
    #[error("one node is renamed twice")]
    RenamedTwice,
    /// One node is replaced twice.
    #[error("one node is replaced twice")]
    ReplacedTwice,
    /// The value of one node is set twice.
    #[error("the value of one node is replaced twice")]
    SetTwice,
    /// An edit would give an element two attributes of one name.
    #[error("an element would have two attributes named {0}")]
    DuplicateAttribute(Name),
    /// The prefix of a new name is already bound to another namespace.
    #[error("the prefix of {0} is already bound to another namespace")]
    PrefixInUse(Name),
    /// Two new names on one element bind one prefix to different namespaces.
    #[error("two edits bind the prefix of {0} to different namespaces")]
    PrefixClash(Name),
}

impl TreeError {
    pub(crate) const TOO_MANY_PAGES: Self = Self::TooLarge("a document takes over 1,048,575 pages");

    /// The error code that XQuery or its Update Facility gives this failure, if any.
    pub fn code(&self) -> Option<&'static str> {
        Some(match self {
            Self::Malformed(_) | Self::Damaged(_) | Self::BadEdit(_) => return None,
            Self::TooLarge(_) => "XPDY0130",
            Self::RenamedTwice => "XUDY0015",
            Self::ReplacedTwice => "XUDY0016",
            Self::SetTwice => "XUDY0017",
            Self::DuplicateAttribute(_) => "XUDY0021",
            Self::PrefixInUse(_) => "XUDY0023",
            Self::PrefixClash(_) => "XUDY0024",
        })
    }
}
