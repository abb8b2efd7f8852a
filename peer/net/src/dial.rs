//! Getting a connection to a member: at one of its addresses, or else through another member.

use std::cmp::Reverse;
use std::future::Future;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};

use crate::behaviour::Connection;
use crate::handshake::{self, Purpose};
use crate::link::Link;
use crate::roster::Seat;
use crate::route::{Route, Scope};
use crate::shared::Shared;
use crate::swarm::{ADDRESS_TAKEN, CONNECT_TIMEOUT, DIAL_TIMEOUT, Port, STOPPING};
use crate::{Error, PublicKey, Result, Ticket};

/// How long a request waits for a peer that has already failed to answer in time. One query may
/// meet the same frozen peer several times, and must not pay the full wait at each.
const SECOND_CHANCE: Duration = Duration::from_secs(1);
/// The start that each route has on the next relay.
const HEAD_START: Duration = Duration::from_millis(400);
/// The relays that one attempt tries. The next attempt draws others.
const MAX_RELAYS: usize = 6;

const NO_ANSWER: &str = "it does not answer";

/// A dial under way, shared by all who wait for it. The error is a reason in words.
pub(crate) type Attempt = futures::future::Shared<BoxFuture<'static, Result<Arc<Link>, String>>>;

/// The connection to a member, dialled now if there is none.
pub(crate) async fn connect(shared: &Arc<Shared>, key: PublicKey, seat: Seat) -> Result<Arc<Link>> {
    let mut changes = shared.changes.subscribe();
    if let Some(link) = shared.link(&key) {
        return Ok(link);
    }
    let peer = seat.name.clone();
    let patience =
        if shared.with_contact(key, |contact| contact.silent) { SECOND_CHANCE } else { DIAL_TIMEOUT };
    let called_in = async {
        loop {
            let _ = changes.changed().await;
            if let Some(link) = shared.link(&key) {
                return link;
            }
        }
    };
    let outcome = tokio::select! {
        outcome = attempt(shared, key, seat) => outcome,
        link = called_in => Ok(link),
        () = sleep(patience) => {
            shared.with_contact(key, |contact| contact.silent = true);
            Err(NO_ANSWER.into())
        }
    };
    outcome.map_err(|reason| Error::Unreachable { peer, reason })
}

/// Dials a member by every route, unless that is being done.
pub(crate) fn attempt(shared: &Arc<Shared>, key: PublicKey, seat: Seat) -> Attempt {
    let dial = |shared: Arc<Shared>| async move {
        let relays = relays(&shared, &key);
        let limit = if relays.is_empty() { DIAL_TIMEOUT } else { CONNECT_TIMEOUT };
        let outcome = within(limit, call(&shared, key, seat, &relays, Port::Listening)).await;
        shared.with_contact(key, |contact| {
            contact.attempt = None;
            contact.silent = outcome.as_ref().is_err_and(|reason| reason == NO_ANSWER);
        });
        outcome
    };
    shared.with_contact(key, |contact| {
        let attempt = contact.attempt.get_or_insert_with(|| {
            let task = shared.runtime.spawn(dial(shared.clone()));
            task.map(|joined| joined.unwrap_or_else(|_| Err(STOPPING.into()))).boxed().shared()
        });
        attempt.clone()
    })
}

/// Tries for a direct connection to a member whose link is relayed. The listening port is left
/// free for hole punching.
pub(crate) async fn bypass_relay(shared: &Arc<Shared>, key: PublicKey, seat: Seat) {
    let _ = within(DIAL_TIMEOUT, call(shared, key, seat, &[], Port::Any)).await;
}

async fn call(
    shared: &Arc<Shared>,
    key: PublicKey,
    seat: Seat,
    relays: &[Route],
    port: Port,
) -> Result<Arc<Link>, String> {
    let connection = reach(shared, key, &seat.addresses, relays, port).await?;
    handshake::call(shared, connection, seat.name, Purpose::Reconnect).await.map_err(reason)
}

/// The members that may be able to pass a call on. Those at public addresses are the likeliest.
fn relays(shared: &Shared, to: &PublicKey) -> Vec<Route> {
    let mut relays = shared.relays();
    relays.retain(|route| route.relay != Some(*to));
    fastrand::shuffle(&mut relays);
    relays.sort_by_key(|route| Reverse(Scope::of(&route.address)));
    relays.truncate(MAX_RELAYS);
    relays
}

/// Dials all addresses at once and the relays in turn, and takes the first connection. The error is
/// that of the widest address: on another machine, a loopback address fails as a matter of course.
async fn reach(
    shared: &Shared,
    key: PublicKey,
    addresses: &[SocketAddr],
    relays: &[Route],
    port: Port,
) -> Result<Connection, String> {
    let mut direct = shared.with_contact(key, |contact| contact.nearby.clone());
    direct.retain(|address| !addresses.contains(address));
    direct.extend(addresses);
    let mut failure =
        (None, if direct.is_empty() { "its address is not known yet" } else { ADDRESS_TAKEN }.into());
    direct.retain(|address| !shared.dialler.interfaces.borrow().contains(address));
    let own = Scope::widest(&shared.addresses.lock());
    let dial = |route: Route| {
        // Only outwards: if two peers dialled each other between their listening ports, TCP would
        // make one connection of the two, with nobody to answer.
        let port = if Scope::of(&route.address) > own { port } else { Port::Any };
        shared.dialler.dial(key, route, port).map(move |outcome| (route, outcome))
    };
    let mut dials: FuturesUnordered<_> = direct.into_iter().map(Route::direct).map(dial).collect();
    let mut relays = relays.iter().copied();
    loop {
        match timeout(HEAD_START, dials.next()).await {
            Ok(Some((_, Ok(connection)))) => return Ok(connection),
            Ok(Some((route, Err(reason)))) if route.is_direct() => {
                failure = failure.max((Some(Scope::of(&route.address)), reason));
            }
            Ok(None) if relays.len() == 0 => return Err(failure.1),
            _ => dials.extend(relays.next().map(dial)),
        }
    }
}

pub(crate) async fn join(shared: &Arc<Shared>, ticket: &Ticket) -> Result<()> {
    let joined = within(CONNECT_TIMEOUT, async {
        let connection = reach(shared, ticket.key, &ticket.addresses, &[], Port::Listening).await?;
        Ok(handshake::call(shared, connection, ticket.sponsor.clone(), Purpose::Join(ticket.secret)).await)
    });
    let failed = |reason: String| {
        let addresses: Vec<String> = ticket.addresses.iter().map(ToString::to_string).collect();
        Error::Join(format!("{} at {}: {reason}", ticket.sponsor, addresses.join(", ")))
    };
    let answered = joined.await.map_err(|reason| failed(format!("{reason}; {}", advice(ticket))))?;
    let link = answered.map_err(|error| failed(reason(error)))?;
    // It is a member by now, so a busy sponsor is no failure. The link gives up on a silent one.
    link.settle().await;
    Ok(())
}

fn advice(ticket: &Ticket) -> &'static str {
    match ticket.scope() {
        Scope::Machine => {
            "it must be running, and to be joined from another machine it needs --listen 0.0.0.0:PORT"
        }
        Scope::Private => "it must be running, and on the same private network as this peer",
        Scope::Public => "it must be running, with that port open in its firewall",
    }
}

/// Tells the other members that this peer leaves. One of them is enough to tell the rest.
pub(crate) async fn announce_leaving(shared: &Arc<Shared>) -> bool {
    let mut roster = shared.read(|saved| saved.roster.clone());
    roster.remove(&shared.identity, &shared.identity.key());
    let goodbyes = roster.seats().iter().map(|(key, seat)| {
        within(DIAL_TIMEOUT, async {
            let connection = reach(shared, *key, &seat.addresses, &relays(shared, key), Port::Any).await?;
            handshake::say_goodbye(shared, connection, roster.clone().into()).await.map_err(reason)
        })
    });
    roster.seats().is_empty() || futures::future::join_all(goodbyes).await.iter().any(Result::is_ok)
}

async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(limit, work).await.unwrap_or_else(|_| Err(NO_ANSWER.into()))
}

fn reason(error: Error) -> String {
    match error {
        Error::Unreachable { reason, .. } => reason,
        Error::Broken { .. } => "it hung up".into(),
        other => other.to_string(),
    }
}
