//! The tasks that keep a peer in its network: they answer, redial, and follow changes of address.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep, timeout};

use crate::behaviour::Connection;
use crate::handshake::{self, Purpose};
use crate::link::Link;
use crate::route::Scope;
use crate::shared::Shared;
use crate::swarm::{CONNECT_TIMEOUT, Notice, Port};
use crate::{PublicKey, dial};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// A newcomer dials every member. If they dialled it too, each pair would hold two connections.
const AWAIT_NEWCOMER: Duration = Duration::from_secs(5);
/// A machine that moves loses one address and gains another, which should be one piece of news.
const AWAIT_INTERFACES: Duration = Duration::from_millis(300);
/// libp2p's own three tries at punching a hole are over by then.
const FIRST_PUNCH_AGAIN: Duration = Duration::from_secs(20);
const LAST_PUNCH_AGAIN: Duration = Duration::from_secs(3600);
/// Connections that have yet to show that they are from a member.
const MAX_UNGREETED: usize = 256;

fn about(pause: Duration) -> Duration {
    pause.mul_f64(0.5 + fastrand::f64())
}

/// Redials a member, ever more slowly, for as long as it is one and has no direct link.
pub(crate) async fn keep_connected(shared: Arc<Shared>, key: PublicKey, is_newcomer: bool) {
    let hint = shared.with_contact(key, |contact| contact.hint.clone());
    if is_newcomer {
        let _ = timeout(about(AWAIT_NEWCOMER), hint.notified()).await;
    }
    let mut pause = FIRST_RETRY;
    while let Some(seat) = shared.seat_to_keep(&key) {
        if shared.link(&key).is_none() {
            let _ = dial::attempt(&shared, key, seat).await;
        } else if shared.direct_link(&key).is_none() {
            Box::pin(dial::bypass_relay(&shared, key, seat)).await;
        }
        if let Some(link) = shared.direct_link(&key) {
            link.closed.run_until_cancelled(take_calls_through(&shared, &link)).await;
        } else if timeout(about(pause), hint.notified()).await.is_err() {
            pause = (pause * 2).min(LAST_RETRY);
            continue;
        }
        pause = FIRST_RETRY;
        if shared.direct_link(&key).is_none() {
            sleep(about(pause)).await;
        }
    }
}

/// Keeps a reservation at a member's relay. Every peer does so wherever it can, so that a caller
/// needs no word of where to find it.
async fn take_calls_through(shared: &Shared, link: &Link) {
    let mut changes = shared.changes.subscribe();
    let mut pause = FIRST_RETRY;
    loop {
        let Some(relay) = shared.read(|saved| link.as_relay(&saved.roster)) else {
            let _ = changes.changed().await;
            continue;
        };
        let asked = Instant::now();
        shared.dialler.reserve(relay).await;
        pause = if asked.elapsed() > LAST_RETRY { FIRST_RETRY } else { (pause * 2).min(LAST_RETRY) };
        sleep(about(pause)).await;
    }
}

/// libp2p punches holes only for a new relayed connection, so one end of a relayed link makes another
/// now and then, and drops it unused. It never returns.
pub(crate) async fn keep_punching(shared: &Shared, link: &Link) {
    let mut pause = FIRST_PUNCH_AGAIN;
    while !link.route.is_direct() && shared.identity.key() < link.key {
        sleep(pause).await;
        pause = (pause * 2).min(LAST_PUNCH_AGAIN);
        if shared.direct_link(&link.key).is_none() {
            let _connection = shared.dialler.dial(link.key, link.route, Port::Any).await;
            sleep(CONNECT_TIMEOUT).await;
        }
    }
    std::future::pending().await
}

/// Tells the members when this machine's addresses change, and finds out which links survived.
pub(crate) async fn follow_interfaces(shared: Arc<Shared>) {
    let mut interfaces = shared.dialler.interfaces.clone();
    while interfaces.changed().await.is_ok() {
        sleep(AWAIT_INTERFACES).await;
        let found: Vec<_> = interfaces.borrow_and_update().iter().copied().collect();
        // A machine that is offline has nobody to tell, and may come back to the same address.
        if Scope::widest(&found) > Scope::Machine && shared.read(|saved| saved.advertise.is_empty()) {
            *shared.addresses.lock() = found;
            if let Err(error) = shared.change(|_| Ok(())) {
                tracing::warn!("cannot tell the members of this peer's new address: {error}");
            }
        }
        shared.contacts.lock().values().for_each(|contact| contact.has_moved());
    }
}

/// Ends when the swarm's task does.
pub(crate) async fn heed(shared: Arc<Shared>, mut notices: mpsc::Receiver<Notice>) {
    let room = Arc::new(Semaphore::new(MAX_UNGREETED));
    while let Some(notice) = notices.recv().await {
        match notice {
            Notice::Connection(connection) => {
                let Ok(permit) = room.clone().try_acquire_owned() else { continue };
                let greeting = timeout(CONNECT_TIMEOUT, greet(shared.clone(), connection));
                tokio::spawn(async move {
                    let _ = greeting.await;
                    drop(permit);
                });
            }
            Notice::Nearby(key, address) if shared.read(|saved| saved.roster.contains(&key)) => {
                shared.with_contact(key, |contact| contact.is_nearby(address));
            }
            Notice::Nearby(..) => {}
        }
    }
    shared.acceptors.send_replace(Default::default());
}

async fn greet(shared: Arc<Shared>, connection: Connection) {
    if !connection.dialled {
        handshake::answer(&shared, connection).await;
    } else if let Some(seat) = shared.seat(&connection.key) {
        let _ = handshake::call(&shared, connection, seat.name, Purpose::Reconnect).await;
    }
}
