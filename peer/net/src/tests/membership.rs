use super::*;
use crate::Error;
use crate::saved::Saved;

#[tokio::test]
async fn members_outlive_restarts_and_the_founder() {
    let site = Site::new();
    let [p1, p2, p3] = site.network().await;
    stop(p1).await;
    stop(p3).await;
    let p4 = site.start("p4", Some(invite(&p2))).await.unwrap();
    stop(p2).await;
    let p3 = Network::start(site.config("p3")).await.unwrap();
    echo(&p3);
    assert_eq!(ask(&p4, "p3").await.unwrap(), 7, "p4 shows its admission to a peer that never heard of it");
    assert_eq!(p3.others(), ["p1", "p2", "p4"].map(name));
    assert_eq!(ask(&p4, "p1").await.unwrap_err().away(), Some(&name("p1")));
}

#[tokio::test]
async fn a_peer_that_moves_is_found_again() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    stop(p2).await;
    let p2 =
        Network::start(Config { listen: "127.0.0.1:0".parse().ok(), ..site.config("p2") }).await.unwrap();
    until(|| p1.members()[1].addresses == [p2.listen_address()]).await;
}

#[tokio::test]
async fn joining_needs_an_open_ticket_and_a_free_name() {
    let site = Site::new();
    let [p1] = site.network().await;
    let refusal = async |folder, peer, ticket| {
        let config = Config { name: Some(name(peer)), join: Some(ticket), ..site.config(folder) };
        Network::start(config).await.err().unwrap().to_string()
    };
    let ticket = invite(&p1);
    assert!(refusal("a", "a", Ticket { secret: [0; 16], ..ticket.clone() }).await.contains("used up"));
    assert!(refusal("b", "b", p1.invite(Duration::ZERO, 1).unwrap()).await.contains("expired"));
    assert!(refusal("p2", "p1", ticket.clone()).await.contains("p1 is taken"));
    let p2 = site.start("p2", Some(ticket.clone())).await.unwrap();
    assert!(refusal("c", "c", ticket.clone()).await.contains("used up"));
    stop(p2).await;
    site.start("p2", Some(ticket)).await.expect("the first command line works again");
    assert_eq!(p1.others(), [name("p2")]);
}

#[tokio::test]
async fn a_stranger_reaches_no_protocol_and_learns_no_member() {
    let site = Site::new();
    let [p1, _p2] = site.network().await;
    echo(&p1);
    // The stranger counts p1 among its own members, so it dials with all the right manners.
    let stranger = site.start("stranger", None).await.unwrap();
    let mut saved = Saved::read(&site.config("stranger").dir).unwrap().unwrap();
    saved.roster.admit(stranger.identity(), name("p1"), p1.identity().key(), [0; 16]);
    saved.roster.locate(p1.identity(), &[p1.listen_address()]);
    stop(stranger).await;
    saved.write(&site.config("stranger").dir).unwrap();
    let stranger = Network::start(site.config("stranger")).await.unwrap();
    assert!(
        ask(&stranger, "p1").await.unwrap_err().to_string().contains("does not count this peer as a member")
    );
    assert_eq!((stranger.others(), p1.others()), (vec![name("p1")], vec![name("p2")]));
}

#[tokio::test]
async fn a_removed_peer_learns_of_it_and_can_be_invited_again() {
    let site = Site::new();
    let [p1, p2, p3] = site.network().await;
    p2.remove(p3.identity().key()).await.unwrap();
    until(|| p3.others().is_empty() && p1.others() == [name("p2")]).await;
    assert!(matches!(ask(&p1, "p3").await, Err(Error::UnknownPeer(_))));
    stop(p3).await;
    let p3 = site.start("p3", Some(invite(&p1))).await.unwrap();
    echo(&p2);
    assert_eq!(ask(&p3, "p2").await.unwrap(), 7);
}

#[tokio::test]
async fn leaving_needs_a_witness_and_spares_those_invited() {
    let site = Site::new();
    let [p1, p2, p3] = site.network().await;
    p1.leave().await.unwrap();
    assert!(p1.others().is_empty());
    until(|| p2.others() == [name("p3")] && p3.others() == [name("p2")]).await;
    stop(p3).await;
    assert!(p2.leave().await.unwrap_err().to_string().contains("no other member can be reached"));
}

#[tokio::test]
async fn an_address_that_leads_to_another_peer_does_not_hide_the_right_one() {
    let site = Site::new();
    let [p1, p2] = site.network().await;
    let listen = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let ticket = Ticket { addresses: vec![listen, p2.listen_address(), p1.listen_address()], ..invite(&p1) };
    let config =
        Config { name: Some(name("p3")), listen: Some(listen), join: Some(ticket), ..site.config("p3") };
    assert_eq!(Network::start(config).await.unwrap().others(), ["p1", "p2"].map(name));
}

#[tokio::test]
async fn a_file_without_the_later_settings_is_read() {
    let site = Site::new();
    let [p1, _p2] = site.network().await;
    stop(p1).await;
    let dir = site.config("p1").dir;
    let saved = Saved { mdns: true, ..Saved::read(&dir).unwrap().unwrap() };
    saved.write(&dir).unwrap();
    assert!(Saved::read(&dir).unwrap().unwrap().mdns);
    let body = postcard::to_stdvec(&(
        &saved.name,
        saved.listen,
        &saved.advertise,
        &saved.roster,
        &saved.invitations,
    ));
    let body = body.unwrap();
    std::fs::write(
        dir.join("network"),
        [&b"axml network 1\n"[..], blake3::hash(&body).as_bytes(), &body].concat(),
    )
    .unwrap();
    let read = Saved::read(&dir).unwrap().unwrap();
    assert_eq!((read.mdns, read.roster.seats()), (false, saved.roster.seats()));
}

#[tokio::test]
async fn a_port_in_use_is_refused() {
    let site = Site::new();
    let [p1] = site.network().await;
    let config = Config { name: Some(name("p2")), listen: Some(p1.listen_address()), ..site.config("p2") };
    assert!(matches!(Network::start(config).await, Err(Error::Listen { .. })));
}
