//! Each limit at its edge.

use futures::future::{join_all, select_all};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::handshake::{MAX_GREETING, Verdict};
use crate::link::Link;
use crate::route::Route;
use crate::swarm::{self, Port};
use crate::{Error, Identity, MAX_FRAME};

#[test]
fn a_name_has_1_to_64_characters() {
    let is_valid = |length| PeerName::new(&"p".repeat(length)).is_ok();
    assert_eq!([0, 1, 64, 65].map(is_valid), [false, true, true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_end_of_a_link_may_have_2000_requests_under_way() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    let mut held = Vec::new();
    for (from, to) in [(&p1, &p2), (&p2, &p1)] {
        echo(to);
        let exchanges = (0..2000u32).map(async |number| {
            let mut stream = from.open(to.name(), "echo/1").await.unwrap();
            stream.sender.send_message(&number).await.unwrap();
            assert_eq!(stream.receiver.expect_message::<u32>().await.unwrap(), number);
            stream
        });
        held.extend(join_all(exchanges).await);
        assert!(matches!(ask(from, to.name()).await, Err(Error::Busy(peer)) if peer == *to.name()));
    }
    held.pop();
    assert_eq!(ask(&p2, "p1").await.unwrap(), 7);
}

#[tokio::test]
async fn a_frame_past_1_gib_is_not_sent() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    echo(&p2);
    let mut stream = p1.open(p2.name(), "echo/1").await.unwrap();
    let refusal = stream.sender.send(&vec![0; MAX_FRAME + 1]).await.unwrap_err();
    assert_eq!(refusal.to_string(), "cannot exchange a message with peer p2: it is larger than 1 GiB");
    assert_eq!(ask(&p1, "p2").await.unwrap(), 7);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes a gigabyte"]
async fn a_frame_of_1_gib_arrives() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    let (mut incoming, frame) = (p2.accept("test/1"), vec![0; MAX_FRAME]);
    let mut stream = p1.open(p2.name(), "test/1").await.unwrap();
    let receive = async { incoming.next().await.unwrap().receiver.recv().await.unwrap().unwrap().len() };
    assert_eq!(tokio::join!(stream.sender.send(&frame), receive).1, 1 << 30);
}

/// Zeros are the greeting of a member that shows no credentials, at any length.
async fn greet(from: &Identity, to: &Network, length: usize) -> Result<(), String> {
    let stop = CancellationToken::new();
    let caller = swarm::start(from, ([127, 0, 0, 1], 0).into(), false, stop.clone()).await.unwrap();
    let _stop = stop.drop_guard();
    let dial = caller.dialler.dial(to.identity().key(), Route::direct(to.listen_address()), Port::Any);
    let connection = dial.await.unwrap();
    let mut control = Link::new(&connection, Default::default()).open_control().await.unwrap();
    control.sender.send(&vec![0; length]).await.unwrap();
    match control.receiver.expect_message().await.unwrap() {
        Verdict::Welcome(_) => Ok(()),
        Verdict::Refused { reason, .. } => Err(reason),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_known_member_may_greet_with_more_than_1_mib() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    let stranger = Identity::generate();
    assert!(greet(&stranger, &p1, MAX_GREETING).await.unwrap_err().contains("does not count this peer"));
    assert!(greet(&stranger, &p1, MAX_GREETING + 1).await.unwrap_err().contains("limit of 1 MiB"));
    assert_eq!(greet(p2.identity(), &p1, MAX_GREETING + 1).await, Ok(()));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a debug build on a busy machine cannot connect so often before a greeting is due"]
async fn of_257_connections_that_do_not_greet_one_is_closed() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    echo(&p1);
    let stop = CancellationToken::new();
    let _stop = stop.clone().drop_guard();
    let caller = swarm::start(&Identity::generate(), ([127, 0, 0, 1], 0).into(), false, stop).await.unwrap();
    let mut silent = Vec::new();
    for _ in 0..257 {
        let dial = caller.dialler.dial(p1.identity().key(), Route::direct(p1.listen_address()), Port::Any);
        silent.push(dial.await.unwrap());
    }
    select_all(silent.iter().map(|connection| Box::pin(connection.closed.cancelled()))).await;
    assert_eq!(ask(&p2, "p1").await.unwrap(), 7);
    assert_eq!(silent.iter().filter(|connection| connection.closed.is_cancelled()).count(), 1);
    join_all(silent.iter().map(|connection| connection.closed.cancelled())).await;
    assert_eq!(greet(p2.identity(), &p1, MAX_GREETING).await, Ok(()));
}
