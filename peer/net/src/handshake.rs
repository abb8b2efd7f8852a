//! The first exchange on a connection, which decides whether the caller is, or becomes, a member.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::behaviour::Connection;
use crate::identity::random;
use crate::link::{Control, Link};
use crate::roster::{Digest, Entry, Known};
use crate::route::Scope;
use crate::saved::Saved;
use crate::shared::{Shared, now};
use crate::ticket::Secret;
use crate::{Error, MAX_FRAME, PeerName, PublicKey, Result, Stream};

/// The most that is read from a caller who is not known as a member.
pub(crate) const MAX_GREETING: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
enum Greeting {
    /// With the caller's credentials, and followed by the digest of its roster.
    Member(Vec<Entry>),
    Newcomer {
        name: PeerName,
        secret: Secret,
    },
    /// The caller has left, and these entries say so.
    Goodbye(Vec<Entry>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Verdict {
    /// With the entries that the caller may lack, and followed by a [`Postscript`].
    Welcome(Vec<Entry>),
    /// With the proof, if the caller was once a member.
    Refused { reason: String, proof: Vec<Entry> },
}

#[derive(Serialize, Deserialize)]
struct Postscript {
    /// If the rosters differ, the caller sends its news next, and neither end uses the link before.
    in_step: bool,
    /// Where the call came from, unless it was relayed.
    seen_at: Option<SocketAddr>,
}

/// What this peer has to say on a connection that it dialled.
pub(crate) enum Purpose {
    Reconnect,
    Join(Secret),
}

pub(crate) async fn call(
    shared: &Arc<Shared>,
    connection: Connection,
    name: PeerName,
    purpose: Purpose,
) -> Result<Arc<Link>> {
    let link = Link::new(&connection, shared.counters(&connection.key));
    link.set_name(name);
    let (credentials, digest, all) = shared.read(|saved| {
        let roster = &saved.roster;
        (roster.credentials(&shared.identity.key()), roster.digest(), roster.all_known())
    });
    let mut known = Known::default();
    let mut control = link.open_control().await?;
    match purpose {
        Purpose::Reconnect => {
            known.extend(&credentials);
            control.sender.send_message(&(Greeting::Member(credentials), digest)).await?;
        }
        Purpose::Join(secret) => {
            control.sender.send_message(&Greeting::Newcomer { name: shared.name.clone(), secret }).await?;
        }
    }
    let (verdict, postscript) = control.receiver.expect_extended::<Verdict, Postscript>().await?;
    let entries = match verdict {
        Verdict::Welcome(entries) => entries,
        Verdict::Refused { reason, proof } => {
            shared.learn(&link.key, proof)?;
            return Err(Error::Refused(reason));
        }
    };
    known.extend(&entries);
    match purpose {
        Purpose::Join(_) => shared.enter(&link.key, entries)?,
        Purpose::Reconnect if postscript.as_ref().is_some_and(|postscript| postscript.in_step) => known = all,
        Purpose::Reconnect => {
            shared.learn(&link.key, entries)?;
            let news = shared.read(|saved| saved.roster.news(&mut known));
            control.sender.send_message(&Control::News(news)).await?;
        }
    }
    if let Some(address) = postscript.and_then(|postscript| postscript.seen_at) {
        note_outside_address(shared, address).await;
    }
    link.start(shared.clone(), connection, control, known);
    Ok(link)
}

/// The call may have left from another port than the listening one, which most NATs map to itself.
async fn note_outside_address(shared: &Shared, seen_at: SocketAddr) {
    let listen = shared.read(|saved| saved.listen);
    if Scope::of(&seen_at).min(Scope::of(&listen)) > Scope::Machine {
        shared.dialler.seen_at(seen_at).await;
        shared.dialler.seen_at(SocketAddr::new(seen_at.ip(), listen.port())).await;
    }
}

/// Hands a member the roster in which this peer has left. It answers only once that is on its disk.
pub(crate) async fn say_goodbye(shared: &Shared, connection: Connection, entries: Vec<Entry>) -> Result<()> {
    let mut control = Link::new(&connection, shared.counters(&connection.key)).open_control().await?;
    control.sender.send_message(&Greeting::Goodbye(entries)).await?;
    match control.receiver.expect_message().await? {
        Verdict::Refused { proof, .. } if !proof.is_empty() => Ok(()),
        _ => Err(Error::Refused("it does not know this peer".into())),
    }
}

pub(crate) async fn answer(shared: &Arc<Shared>, mut connection: Connection) -> Option<()> {
    let key = connection.key;
    let link = Link::new(&connection, shared.counters(&key));
    let mut control = Stream::new(connection.inbound.recv().await?, link.clone(), None);
    if !shared.read(|saved| saved.roster.contains(&key)) {
        control.receiver.limit = MAX_GREETING;
    }
    let mut known = Known::default();
    let (greeting, digest) = match control.receiver.expect_extended::<Greeting, Digest>().await {
        Err(_) if control.receiver.is_over_limit() => {
            let reason =
                "it has not heard of this peer, whose chain of invitations is over the limit of 1 MiB";
            return refuse(control, reason.into(), Vec::new()).await;
        }
        received => received.ok()?,
    };
    let outcome = match greeting {
        Greeting::Member(entries) | Greeting::Goodbye(entries) => {
            known.extend(&entries);
            shared.learn(&key, entries).map(drop)
        }
        Greeting::Newcomer { name, secret } => admit(shared, key, name, &secret),
    };
    let seated = outcome.and_then(|()| {
        let seat = shared.read(|Saved { roster, .. }| {
            let in_step = digest == Some(roster.digest());
            if in_step {
                known = roster.all_known();
            }
            Some((roster.seats().get(&key)?.name.clone(), roster.news(&mut known), in_step))
        });
        seat.ok_or_else(|| Error::Refused("it does not count this peer as a member".into()))
    });
    match seated {
        Ok((name, news, in_step)) => {
            link.set_name(name);
            control.receiver.limit = MAX_FRAME;
            connection.trusted.store(true, Ordering::Release);
            let seen_at = connection.route.is_direct().then_some(connection.route.address);
            control
                .sender
                .send_message(&(Verdict::Welcome(news), Postscript { in_step, seen_at }))
                .await
                .ok()?;
            if digest.is_some() && !in_step {
                let Control::News(entries) = control.receiver.expect_message().await.ok()? else {
                    return None;
                };
                known.extend(&entries);
                shared.learn(&key, entries).ok()?;
            }
            link.start(shared.clone(), connection, control, known);
            Some(())
        }
        Err(error) => {
            let reason = match error {
                Error::Refused(reason) => reason,
                other => {
                    tracing::warn!("turned a caller away: {other}");
                    "it cannot save its list of members".into()
                }
            };
            let proof = shared.read(|saved| {
                if saved.roster.contains(&key) { Vec::new() } else { saved.roster.farewell(&key) }
            });
            refuse(control, reason, proof).await
        }
    }
}

async fn refuse(mut control: Stream, reason: String, proof: Vec<Entry>) -> Option<()> {
    control.sender.send_message(&Verdict::Refused { reason, proof }).await.ok()?;
    // Closing at once could discard the verdict.
    tokio::time::timeout(Duration::from_secs(1), control.receiver.closed()).await.ok()
}

fn admit(shared: &Arc<Shared>, key: PublicKey, name: PeerName, secret: &Secret) -> Result<()> {
    shared.change(|saved| {
        // A member that lost the answer, or its own list, needs no second invitation.
        if let Some(seat) = saved.roster.seats().get(&key) {
            let renamed = Error::Refused(format!("this key is already a member, named {}", seat.name));
            return if seat.name == name { Ok(()) } else { Err(renamed) };
        }
        if saved.roster.has_replaced(&key) {
            return Err(Error::Refused("this key has been replaced, and cannot be used again".into()));
        }
        if !saved.invitations.redeem(secret, now()) {
            return Err(Error::Refused(
                "the ticket is used up or has expired; `axml invite` makes another".into(),
            ));
        }
        if saved.roster.named(&name).next().is_some() {
            let reason = format!(
                "the name {name} is taken; choose another, or free it with `axml members remove {name}`"
            );
            return Err(Error::Refused(reason));
        }
        saved.roster.admit(&shared.identity, name, key, random());
        Ok(())
    })
}
