//! Which hosts may be asked, and the credentials for them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use axml_xdm::{Error, Result};
use serde::{Deserialize, Serialize};
use ureq::http::{HeaderName, HeaderValue};
use url::{Host, Url};

/// `HOST` for every port of a host, or `HOST:PORT` for one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostRule {
    host: Host,
    port: Option<u16>,
}

impl HostRule {
    fn covers(&self, url: &Url) -> bool {
        url.host().is_some_and(|host| host == self.host)
            && self.port.is_none_or(|port| url.port_or_known_default() == Some(port))
    }
}

impl FromStr for HostRule {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let wrong = || format!("{text:?} is not HOST or HOST:PORT, such as example.org or localhost:9000");
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| wrong())?)),
            None => (text, None),
        };
        let host = Host::parse(host).ok().filter(|_| !host.contains(['*', ','])).ok_or_else(wrong)?;
        Ok(Self { host, port })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> std::result::Result<Self, String> {
        text.parse()
    }
}

impl From<HostRule> for String {
    fn from(HostRule { host, port }: HostRule) -> Self {
        port.map_or_else(|| host.to_string(), |port| format!("{host}:{port}"))
    }
}

/// A header that proves who is asking.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    host: HostRule,
    header: String,
    value: String,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").field("host", &self.host).finish_non_exhaustive()
    }
}

impl Secret {
    /// `line` is a whole header, such as `Authorization: Bearer abc`.
    pub fn new(host: HostRule, line: &str) -> std::result::Result<Self, String> {
        let parts = line.split_once(':').map(|(header, value)| (header.trim(), value.trim()));
        let valid = |(header, value): &(&str, &str)| {
            HeaderName::from_str(header).is_ok() && HeaderValue::from_str(value).is_ok() && !value.is_empty()
        };
        let (header, value) =
            parts.filter(valid).ok_or("a secret is one header, as in `Authorization: Bearer abc`")?;
        Ok(Self { host, header: header.into(), value: value.into() })
    }

    /// The header, if it may be sent to this address: its own host, and encrypted unless that is this machine.
    pub(crate) fn header_for(&self, url: &Url) -> Option<(&str, &str)> {
        let is_local = match url.host()? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        (self.host.covers(url) && (is_local || url.scheme() == "https"))
            .then_some((&self.header, &self.value))
    }

    /// The value without a scheme such as `Bearer`.
    pub(crate) fn token(&self) -> &str {
        self.value.rsplit(' ').next().unwrap_or(&self.value)
    }
}

/// What a peer's owner has permitted. The default permits nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Access {
    pub hosts: Vec<HostRule>,
    pub secrets: BTreeMap<String, Secret>,
}

fn forbidden(message: String) -> Error {
    Error::axml("forbidden", message)
}

/// `HOST:PORT`.
pub(crate) fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

impl Access {
    pub(crate) fn check(&self, url: &Url) -> Result<()> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(forbidden(format!("only http and https are fetched, not {}", url.scheme())));
        }
        let host = authority(url);
        if !url.username().is_empty() || url.password().is_some() {
            return Err(forbidden(format!("the address for {host} holds credentials")).with_hint(
                "give them to the peer with --secret, and name that in the parameter axml:secret",
            ));
        }
        match self.hosts.iter().any(|rule| rule.covers(url)) {
            true => Ok(()),
            false => {
                Err(forbidden(format!("{host} is not allowed; start the peer with --allow-http {host}")))
            }
        }
    }

    pub(crate) fn secret(&self, name: &str, url: &Url) -> Result<&Secret> {
        let secret = self.secrets.get(name).ok_or_else(|| {
            forbidden(format!("this peer has no secret {name:?}")).with_hint("`axml serve --secret` adds one")
        })?;
        secret.header_for(url).map(|_| secret).ok_or_else(|| {
            forbidden(format!(
                "the secret {name:?} goes only to {}, over https",
                String::from(secret.host.clone())
            ))
        })
    }
}
