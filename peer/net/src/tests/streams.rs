use super::*;
use crate::Error;

#[tokio::test]
async fn frames_of_every_size_arrive_whole() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    echo(&p2);
    let (mut sender, mut receiver) = p1.open(&name("p2"), "echo/1").await.unwrap().split();
    let frames = [0, 1, 1019, 65_531, 65_536, 131_073, 700_000, 3]
        .map(|size| (0..size).map(|n| (n % 251) as u8).collect::<Vec<_>>());
    let send = async {
        for frame in &frames {
            sender.feed(frame).await.unwrap();
        }
        sender.finish().await.unwrap();
    };
    let receive = async {
        for frame in &frames {
            assert!(receiver.recv().await.unwrap().unwrap() == frame);
        }
        assert_eq!(receiver.recv().await.unwrap(), None);
    };
    tokio::join!(send, receive);
}

#[tokio::test]
async fn only_an_end_frame_is_success() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    let mut incoming = p2.accept("test/1");
    let mut pair = async || {
        let mut near = p1.open(&name("p2"), "test/1").await.unwrap();
        near.sender.finish().await.unwrap();
        (near, incoming.next().await.unwrap())
    };
    let (mut near, mut far) = pair().await;
    assert_eq!(far.peer(), &name("p1"));
    far.sender.fail("no such page").await.unwrap();
    assert_eq!(near.receiver.recv().await.unwrap_err().to_string(), "peer p2: no such page");

    let (mut near, far) = pair().await;
    drop(far);
    assert!(matches!(near.receiver.recv().await, Err(Error::Broken { .. })));

    let (near, mut far) = pair().await;
    drop(near);
    far.receiver.closed().await;

    let (mut near, _far) = pair().await;
    p2.shutdown();
    assert_eq!(near.receiver.recv().await.unwrap_err().away(), Some(&name("p2")));
}

/// A runtime that nobody drives keeps its sockets open and answers nothing, like a stopped process.
#[test]
fn a_frozen_peer_fails_its_callers_and_is_used_again_once_it_thaws() {
    let site = Site::new();
    let lively = tokio::runtime::Runtime::new().unwrap();
    let sleepy = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let p1 = lively.block_on(site.start("p1", None)).unwrap();
    let p2 = sleepy.block_on(site.start("p2", Some(invite(&p1)))).unwrap();
    sleepy.block_on(async { echo(&p2) });
    for _ in 0..2 {
        assert_eq!(lively.block_on(ask(&p1, "p2")).unwrap_err().away(), Some(&name("p2")));
    }
    sleepy.block_on(until(|| p1.is_connected(&name("p2"))));
    assert_eq!(sleepy.block_on(ask(&p1, "p2")).unwrap(), 7);
}

/// Each peer runs only while the other stands still, so each turn is half a round trip.
#[test]
fn a_request_takes_one_round_trip() {
    let site = Site::new();
    let [near, far] =
        [(); 2].map(|()| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    let p1 = near.block_on(site.start("p1", None)).unwrap();
    let (p2, far) = near.block_on(async {
        let ticket = invite(&p1);
        let (done, joined) = tokio::sync::oneshot::channel();
        let site = site.config("p2");
        std::thread::spawn(move || {
            let p2 =
                far.block_on(Network::start(Config { name: Some(name("p2")), join: Some(ticket), ..site }));
            done.send((p2.unwrap(), far)).ok().unwrap();
        });
        joined.await.unwrap()
    });
    let mut incoming = p2.accept("test/1");
    // Sending only queues, so the sender's tasks get a moment to reach the socket.
    let send = async |stream: &mut crate::Stream, frame: &[u8]| {
        stream.sender.send(frame).await.unwrap();
        for _ in 0..100 {
            tokio::task::yield_now().await;
        }
    };
    let mut stream = near.block_on(async {
        let mut stream = p1.open(&name("p2"), "test/1").await.unwrap();
        send(&mut stream, b"question").await;
        stream
    });
    far.block_on(async {
        let mut stream =
            tokio::time::timeout(Duration::from_secs(60), incoming.next()).await.unwrap().unwrap();
        assert_eq!(stream.receiver.recv().await.unwrap().unwrap(), "question");
        send(&mut stream, b"answer").await;
    });
    assert_eq!(near.block_on(stream.receiver.recv()).unwrap().unwrap(), "answer");
}
