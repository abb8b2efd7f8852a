//! Invitations: the ticket that a newcomer holds, and the record that its sponsor keeps.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};

use crate::{Error, PeerName, PublicKey, Result, Scope};

const PREFIX: &str = "axml1";

pub(crate) type Secret = [u8; 16];

/// Whom to call, and the secret to present.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub(crate) sponsor: PeerName,
    pub(crate) key: PublicKey,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) secret: Secret,
}

impl Ticket {
    /// From where it can be used.
    pub fn scope(&self) -> Scope {
        Scope::widest(&self.addresses)
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = postcard::to_stdvec(self).map_err(|_| fmt::Error)?;
        write!(f, "{PREFIX}{}", BASE32_DNSSEC.encode(&bytes))
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim().strip_prefix(PREFIX).ok_or(Error::BadTicket)?;
        let bytes = BASE32_DNSSEC.decode(text.as_bytes()).map_err(|_| Error::BadTicket)?;
        postcard::from_bytes(&bytes).map_err(|_| Error::BadTicket)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Invitation {
    secret_hash: [u8; 32],
    expires: u64,
    uses: u32,
}

/// The open invitations of one peer. Times are seconds since 1970.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Invitations(Vec<Invitation>);

impl Invitations {
    pub fn issue(&mut self, secret: &Secret, now: u64, expires: u64, uses: u32) {
        self.0.retain(|invitation| invitation.is_open(now));
        self.0.push(Invitation { secret_hash: blake3::hash(secret).into(), expires, uses });
    }

    /// Spends one use of the invitation, if it is still open.
    pub fn redeem(&mut self, secret: &Secret, now: u64) -> bool {
        let hash = blake3::hash(secret);
        let found =
            self.0.iter_mut().find(|invitation| hash == invitation.secret_hash && invitation.is_open(now));
        found.map(|invitation| invitation.uses -= 1).is_some()
    }
}

impl Invitation {
    fn is_open(&self, now: u64) -> bool {
        self.uses > 0 && now < self.expires
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_form_is_stable() {
        let addresses = vec!["127.0.0.1:4000".parse().unwrap()];
        let ticket =
            Ticket { sponsor: "p1".parse().unwrap(), key: PublicKey([0; 32]), addresses, secret: [0; 16] };
        let bytes = [&b"\x02p1"[..], &[0; 32], &[1, 0, 127, 0, 0, 1, 0xa0, 0x1f], &[0; 16]].concat();
        let text = format!("axml1{}", BASE32_DNSSEC.encode(&bytes));
        assert_eq!(ticket.to_string(), text);
        assert_eq!(format!("{text}\r\n").parse::<Ticket>().unwrap(), ticket);
        assert!((0..text.len()).all(|cut| text[..cut].parse::<Ticket>().is_err()));
    }

    #[test]
    fn an_invitation_ends_with_its_uses_or_its_time() {
        let mut open = Invitations::default();
        open.issue(&[1; 16], 0, 100, 2);
        assert!(!open.redeem(&[2; 16], 1));
        assert!(!open.redeem(&[1; 16], 100));
        assert_eq!([1, 2, 3].map(|now| open.redeem(&[1; 16], now)), [true, true, false]);
    }
}
