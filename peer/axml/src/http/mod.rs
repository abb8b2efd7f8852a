//! The HTTP interface, both ends of it.
//!
//! A request is read, evaluated and answered on one thread, as plain blocking code. So a small query
//! crosses no thread, and a slow reader slows only its own query.

pub mod activity;
pub mod client;
mod connection;
mod driver;
mod exchange;
mod failure;
mod lanes;
pub mod rates;
pub mod routes;
pub mod server;
pub mod tokens;

pub use exchange::Exchange;
pub use failure::Failure;

/// Headers, or trailers if the answer is already under way.
pub const STALE: &str = "axml-stale";
pub const MISSING: &str = "axml-missing";
/// As a request header, asks that a failure midway come as a trailer of this name, not as a cut.
pub const ERROR: &str = "axml-error";

/// Makes any text fit for a header or a path. `percent_decode` undoes it.
pub fn escape(text: &str) -> String {
    const KEPT: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
        .remove(b'/')
        .remove(b'@')
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'*');
    percent_encoding::utf8_percent_encode(text, KEPT).to_string()
}
