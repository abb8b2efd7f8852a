//! Other layers' errors as query errors, and query errors on the wire.

use axml_tree::Name;
use axml_xdm::{Error, ns};
use serde::{Deserialize, Serialize};

use crate::wire::Packed;

/// Only a name that is absent, ambiguous or malformed can be caught by `try`.
pub fn from_documents(error: axml_documents::Error) -> Error {
    let converted = match error.code().strip_prefix("axml:") {
        Some(code) => Error::axml(code, error.to_string()),
        None => Error::new(error.code(), error.to_string()),
    };
    if matches!(error.status(), 400 | 404) { converted } else { converted.fatal() }
}

/// The peer that cannot be heard from. One that was removed may still own documents with replicas.
pub fn absent_peer(error: &axml_net::Error) -> Option<&axml_net::PeerName> {
    if let axml_net::Error::UnknownPeer(removed) = error { Some(removed) } else { error.away() }
}

pub fn from_network(error: axml_net::Error) -> Error {
    Error::axml(if absent_peer(&error).is_some() { "away" } else { "network" }, error.to_string()).fatal()
}

pub fn has_code(error: &Error, code: &str) -> bool {
    error.code().local() == code && error.code().uri() == ns::AXML
}

/// Whether some peer could not be reached.
pub fn is_away(error: &Error) -> bool {
    error.is_fatal() && has_code(error, "away")
}

pub fn cancelled() -> Error {
    Error::axml("cancelled", "the query was cancelled").fatal()
}

pub fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::axml("network", format!("a message between peers is malformed: {cause}")).fatal()
}

/// An error on its way to another peer. Its place is left behind, with the text that it points into.
#[derive(Serialize, Deserialize)]
pub struct Fault {
    code: Name,
    message: String,
    hint: Option<String>,
    fatal: bool,
    value: Option<Packed>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            code: error.code().clone(),
            message: error.message().into(),
            hint: error.hint().map(Into::into),
            fatal: error.is_fatal(),
            value: Packed::whole(error.value()).ok(),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let value = fault.value.and_then(|value| value.unpack().ok()).unwrap_or_default();
        let error = Error::named(fault.code, fault.message).with_value(value);
        let error = fault.hint.into_iter().fold(error, Error::with_hint);
        if fault.fatal { error.fatal() } else { error }
    }
}
