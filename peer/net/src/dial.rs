//! Getting and keeping a connection to each member.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{sleep, timeout};

use crate::handshake::{self, Purpose};
use crate::link::Link;
use crate::roster::Seat;
use crate::shared::Shared;
use crate::swarm::DIAL_TIMEOUT;
use crate::{Error, PublicKey, Result, Ticket};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// How long a request waits for a peer that has already failed to answer in time. One query may
/// meet the same frozen peer several times, and must not pay the full wait at each.
const SECOND_CHANCE: Duration = Duration::from_secs(1);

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
    let (attempt, silent) = shared.with_contact(key, |contact| {
        let attempt = contact.attempt.get_or_insert_with(|| {
            let task = shared.runtime.spawn(attempt(shared.clone(), key, seat));
            task.map(|joined| joined.unwrap_or_else(|_| Err("this peer is stopping".into()))).boxed().shared()
        });
        (attempt.clone(), contact.silent)
    });
    let called_in = async {
        loop {
            let _ = changes.changed().await;
            if let Some(link) = shared.link(&key) {
                return link;
            }
        }
    };
    let outcome = tokio::select! {
        outcome = attempt => outcome,
        link = called_in => Ok(link),
        () = async { sleep(SECOND_CHANCE).await }, if silent => Err(NO_ANSWER.into()),
    };
    outcome.map_err(|reason| Error::Unreachable { peer, reason })
}

async fn attempt(shared: Arc<Shared>, key: PublicKey, seat: Seat) -> Result<Arc<Link>, String> {
    let outcome = in_time(async {
        let connection = shared.dialler.dial(key, &seat.addresses).await?;
        handshake::call(&shared, connection, seat.name, Purpose::Reconnect).await.map_err(reason)
    })
    .await;
    shared.with_contact(key, |contact| {
        contact.attempt = None;
        contact.silent = outcome.as_ref().is_err_and(|reason| reason == NO_ANSWER);
    });
    outcome
}

/// Redials a member, ever more slowly, for as long as it is one.
pub(crate) async fn keep_connected(shared: Arc<Shared>, key: PublicKey) {
    let mut pause = FIRST_RETRY;
    while let Some(seat) = shared.seat_to_keep(&key) {
        if let Ok(link) = connect(&shared, key, seat).await {
            link.closed.cancelled().await;
            pause = FIRST_RETRY;
        }
        sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = (pause * 2).min(LAST_RETRY);
    }
}

pub(crate) async fn join(shared: &Arc<Shared>, ticket: &Ticket) -> Result<()> {
    let joined = in_time(async {
        let connection = shared.dialler.dial(ticket.key, &ticket.addresses).await?;
        let link = handshake::call(shared, connection, ticket.sponsor.clone(), Purpose::Join(ticket.secret));
        link.await.map_err(reason)
    });
    let link = joined.await.map_err(|reason| {
        let addresses: Vec<String> = ticket.addresses.iter().map(ToString::to_string).collect();
        Error::Join(format!("{} at {}: {reason}", ticket.sponsor, addresses.join(", ")))
    })?;
    // It is a member by now, so a busy sponsor is no failure. The link gives up on a silent one.
    link.settle().await;
    Ok(())
}

/// Tells the other members that this peer leaves. One of them is enough to tell the rest.
pub(crate) async fn announce_leaving(shared: &Arc<Shared>) -> bool {
    let mut roster = shared.read(|saved| saved.roster.clone());
    roster.remove(&shared.identity, &shared.identity.key());
    let goodbyes = roster.seats().iter().map(|(key, seat)| {
        in_time(async {
            let connection = shared.dialler.dial(*key, &seat.addresses).await?;
            handshake::say_goodbye(shared, connection, roster.clone().into()).await.map_err(reason)
        })
    });
    roster.seats().is_empty() || futures::future::join_all(goodbyes).await.iter().any(Result::is_ok)
}

async fn in_time<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(DIAL_TIMEOUT, work).await.unwrap_or_else(|_| Err(NO_ANSWER.into()))
}

fn reason(error: Error) -> String {
    match error {
        Error::Unreachable { reason, .. } => reason,
        Error::Broken { .. } => "it hung up".into(),
        other => other.to_string(),
    }
}
