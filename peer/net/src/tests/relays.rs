//! Who may use a relay. The integration tests cross real NATs.

use tokio_util::sync::CancellationToken;

use super::*;
use crate::Identity;
use crate::route::Route;
use crate::swarm::{self, Listening, Port};

/// A swarm that greets nobody, so that it may be a member's or a stranger's.
async fn bare() -> (Identity, Listening) {
    let identity = Identity::generate();
    let listening =
        swarm::start(&identity, ([127, 0, 0, 1], 0).into(), false, CancellationToken::new()).await;
    (identity, listening.unwrap())
}

#[tokio::test]
async fn a_relay_serves_members_and_no_one_else() {
    let [(relay, hub), (a, caller), (b, called), (_, stranger)] =
        [bare().await, bare().await, bare().await, bare().await];
    hub.dialler.guests.write().extend([a.key(), b.key()]);
    let mut connections = Vec::new();
    for peer in [&caller, &called, &stranger] {
        connections.push(peer.dialler.dial(relay.key(), Route::direct(hub.bound), Port::Any).await.unwrap());
    }
    let through = Route { address: hub.bound, relay: Some(relay.key()) };
    let calls = async {
        let connection = loop {
            match caller.dialler.dial(b.key(), through, Port::Any).await {
                Ok(connection) => break connection,
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        };
        assert_eq!((connection.key, connection.route), (b.key(), through));
        assert!(stranger.dialler.dial(b.key(), through, Port::Any).await.is_err());
        stranger.dialler.reserve(through).await;
    };
    tokio::select! {
        () = called.dialler.reserve(through) => panic!("a member's reservation ended"),
        done = tokio::time::timeout(Duration::from_secs(60), calls) => done.unwrap(),
    }
}
