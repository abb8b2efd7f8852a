//! The first exchange on a connection, which decides whether the caller is, or becomes, a member.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::behaviour::Connection;
use crate::identity::random;
use crate::link::Link;
use crate::roster::{Entry, EntryId};
use crate::shared::{Shared, now};
use crate::swarm::DIAL_TIMEOUT;
use crate::ticket::Secret;
use crate::{Error, MAX_FRAME, PeerName, PublicKey, Result, Stream};

/// The most that is read from a caller who may be a stranger.
const MAX_GREETING: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
enum Greeting {
    Member(Vec<Entry>),
    Newcomer {
        name: PeerName,
        secret: Secret,
    },
    /// The caller has left, and these entries say so.
    Goodbye(Vec<Entry>),
}

#[derive(Serialize, Deserialize)]
enum Verdict {
    /// With the entries that the caller lacks.
    Welcome(Vec<Entry>),
    /// With the proof, if the caller was once a member.
    Refused { reason: String, proof: Vec<Entry> },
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
    let hang_up = connection.closed.clone().drop_guard();
    let link = Link::new(&connection, shared.counters(&connection.key));
    link.set_name(name);
    let mut known = HashSet::new();
    let greeting = match purpose {
        Purpose::Reconnect => Greeting::Member(shared.read(|saved| saved.roster.news(&mut known))),
        Purpose::Join(secret) => Greeting::Newcomer { name: shared.name.clone(), secret },
    };
    let mut control = link.open().await?;
    control.sender.send_message(&greeting).await?;
    match control.receiver.expect_message().await? {
        Verdict::Welcome(entries) => {
            known.extend(entries.iter().map(Entry::id));
            match purpose {
                Purpose::Reconnect => drop(shared.learn(&link.key, entries)?),
                Purpose::Join(_) => shared.enter(&link.key, entries)?,
            }
        }
        Verdict::Refused { reason, proof } => {
            shared.learn(&link.key, proof)?;
            return Err(Error::Refused(reason));
        }
    }
    link.start(shared.clone(), connection.inbound, control, known);
    hang_up.disarm();
    Ok(link)
}

/// Hands a member the roster in which this peer has left. It answers only once that is on its disk.
pub(crate) async fn say_goodbye(shared: &Shared, connection: Connection, entries: Vec<Entry>) -> Result<()> {
    let _hang_up = connection.closed.clone().drop_guard();
    let mut control = Link::new(&connection, shared.counters(&connection.key)).open().await?;
    control.sender.send_message(&Greeting::Goodbye(entries)).await?;
    match control.receiver.expect_message().await? {
        Verdict::Refused { proof, .. } if !proof.is_empty() => Ok(()),
        _ => Err(Error::Refused("it does not know this peer".into())),
    }
}

pub(crate) async fn answer(shared: Arc<Shared>, mut connection: Connection) {
    let hang_up = connection.closed.clone().drop_guard();
    let greeted = tokio::time::timeout(2 * DIAL_TIMEOUT, hear_out(&shared, &mut connection)).await;
    if let Ok(Some((link, control, known))) = greeted {
        link.start(shared, connection.inbound, control, known);
        hang_up.disarm();
    }
}

async fn hear_out(
    shared: &Arc<Shared>,
    connection: &mut Connection,
) -> Option<(Arc<Link>, Stream, HashSet<EntryId>)> {
    let key = connection.key;
    let link = Link::new(connection, shared.counters(&key));
    let mut control = Stream::new(connection.inbound.recv().await?, link.clone(), None);
    control.receiver.limit = MAX_GREETING;
    let mut known = HashSet::new();
    let outcome = match control.receiver.expect_message().await.ok()? {
        Greeting::Member(entries) | Greeting::Goodbye(entries) => {
            known.extend(entries.iter().map(Entry::id));
            shared.learn(&key, entries).map(drop)
        }
        Greeting::Newcomer { name, secret } => admit(shared, key, name, &secret),
    };
    let seated = outcome.and_then(|()| {
        let seat = shared.read(|saved| {
            Some((saved.roster.seats().get(&key)?.name.clone(), saved.roster.news(&mut known)))
        });
        seat.ok_or_else(|| Error::Refused("it does not count this peer as a member".into()))
    });
    match seated {
        Ok((name, news)) => {
            link.set_name(name);
            control.receiver.limit = MAX_FRAME;
            connection.trusted.store(true, Ordering::Release);
            control.sender.send_message(&Verdict::Welcome(news)).await.ok()?;
            Some((link, control, known))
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
            control.sender.send_message(&Verdict::Refused { reason, proof }).await.ok()?;
            // Closing at once could discard the verdict.
            let _ = tokio::time::timeout(Duration::from_secs(1), control.receiver.closed()).await;
            None
        }
    }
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
