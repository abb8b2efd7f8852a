//! Moves, promotions, conflicts and externalised subtrees.

use axml_tree::Test;

use super::world::World;
use super::{name, xml};
use crate::Quorum::{Majority, Reachable};
use crate::{Expect, Settings, Space};

/// The text of each version of `d@p1` that lost.
async fn conflicts(world: &World, peer: usize) -> Vec<String> {
    let (snapshot, mut texts) = (world.at(peer).snapshot(), Vec::new());
    for entry in snapshot.get(Space::Document, &name("d@p1")).unwrap().conflicts() {
        texts.push(world.at(peer).fetch_entry(entry.clone()).await.unwrap().document().to_xml());
    }
    texts
}

#[test]
fn a_moved_document_keeps_its_old_names_its_replicas_and_its_author() {
    World::run(4, 0, async |world| {
        world.put(1, "d", "<one/>");
        world.put(2, "d", "<other/>");
        world.replicate(4, "d@p1").await;
        let clash = world.at(1).move_to(Space::Document, "d", "p2", None).await.unwrap_err();
        assert!(clash.to_string().contains("--as"));
        world.at(1).move_to(Space::Document, "d", "p2", Some("e")).await.unwrap();
        let entry = world.at(2).move_to(Space::Document, "e", "p3", None).await.unwrap();
        assert_eq!((entry.name.to_string(), &*entry.author), ("e@p3".into(), "p1"));
        assert_eq!(world.at(1).put("d", xml("<late/>"), Expect::Any).unwrap_err().code(), "axml:moved");
        world.put(3, "e", "<two/>");
        for old in ["d@p1", "e@p2", "e@p3"] {
            assert_eq!(world.read(1, old).await, "<two/>");
        }
        world.settle().await;
        assert_eq!([1, 2, 4].map(|peer| world.held(peer, "d@p1")), [None, None, Some("<two/>".into())]);
        assert!(world.at(1).snapshot().conflicts().is_empty());
    });
}

#[test]
fn writes_that_a_promotion_did_not_see_come_back_as_a_conflict() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<seen/>");
        world.replicate(2, "d@p1").await;
        assert!(world.promote(2, Reachable).await.unwrap_err().contains("is up"));
        world.set_links(1, false);
        let unseen = world.put(1, "d", "<unseen/>");
        world.promote(3, Majority).await.unwrap();
        assert_eq!(world.read(2, "d@p1").await, "<seen/>");
        world.set_links(1, true);
        world.settle().await;
        world.put(3, "d", "<later/>");
        world.at(1).set_settings(Settings { keep_versions: 0, ..Settings::default() }).unwrap();
        world.at(1).reclaim().unwrap();
        assert_eq!(world.read(1, "d@p1").await, "<later/>");
        assert_eq!(conflicts(world, 2).await, ["<unseen/>"]);
        assert_eq!(
            world.at(1).resolve_conflicts(Space::Document, "d", None).await.unwrap_err().code(),
            "axml:not-owner"
        );
        world.at(3).resolve_conflicts(Space::Document, "d", Some(&unseen.version.to_string())).await.unwrap();
        assert_eq!(world.read(2, "d@p1").await, "<unseen/>");
        assert!(conflicts(world, 2).await.is_empty());
    });
}

#[test]
fn a_document_of_a_removed_member_is_stale_until_it_is_promoted() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<d/>");
        world.replicate(2, "d@p1").await;
        world.settle().await;
        world.remove(1);
        assert_eq!(world.read(3, "d@p1").await, "<d/> (stale)");
        world.promote(2, Majority).await.unwrap();
        assert_eq!(world.read(3, "d@p1").await, "<d/>");
    });
}

#[test]
fn a_peer_that_missed_a_move_and_the_new_owners_removal_learns_of_both() {
    World::run(4, 0, async |world| {
        world.put(1, "d", "<old/>");
        world.put(2, "gone", "<gone/>");
        for peer in [3, 4] {
            world.replicate(peer, "*@*").await;
        }
        world.set_links(3, false);
        world.at(1).move_to(Space::Document, "d", "p2", None).await.unwrap();
        world.put(2, "d", "<new/>");
        world.delete(2, "gone");
        world.settle().await;
        world.remove(2);
        world.set_links(3, true);
        assert_eq!(world.read(3, "d@p1").await, "<new/> (stale)");
        assert!(world.at(3).locate(Space::Document, &name("d@p1"), true).await.is_err());
        assert_eq!(world.held(3, "gone@p2"), None);
        world.promote(4, Majority).await.unwrap();
        assert_eq!(world.read(3, "d@p1").await, "<new/>");
        assert!(conflicts(world, 3).await.is_empty());
    });
}

#[test]
fn an_owner_that_missed_a_promotion_and_the_new_owners_removal_stops_answering_as_the_owner() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<old/>");
        world.replicate(3, "d@p1").await;
        world.crash(1);
        world.promote(2, Majority).await.unwrap();
        world.put(2, "d", "<new/>");
        world.settle().await;
        world.remove(2);
        world.start(1);
        world.settle().await;
        assert_eq!(world.read(1, "d@p1").await, "<new/> (stale)");
        world.promote(1, Majority).await.unwrap();
        assert_eq!(world.read(3, "d@p1").await, "<new/>");
    });
}

#[test]
fn a_peer_that_is_cut_off_from_a_living_owner_cannot_take_its_document() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<d/>");
        world.replicate(2, "d@p1").await;
        world.set_link(1, 2, false);
        for quorum in [Majority, Reachable] {
            assert!(world.promote(2, quorum).await.unwrap_err().contains("p3 is in touch"));
        }
        world.set_links(2, false);
        assert!(world.promote(2, Majority).await.unwrap_err().contains("no answer from p3"));
        world.promote(2, Reachable).await.unwrap();
    });
}

#[test]
fn an_owner_takes_back_what_was_promoted_and_not_what_it_gave_away() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<first/>");
        world.replicate(2, "d@p1").await;
        world.crash(1);
        world.promote(2, Majority).await.unwrap();
        world.put(2, "d", "<meanwhile/>");
        world.start(1);
        world.settle().await;
        assert!(world.promote(3, Reachable).await.unwrap_err().contains("is up"));
        assert_eq!(world.promote(1, Majority).await.unwrap().name, name("d@p1"));
        assert_eq!(world.held(1, "d@p1").unwrap(), "<meanwhile/>");
        world.at(1).move_to(Space::Document, "d", "p2", None).await.unwrap();
        assert!(world.promote(1, Reachable).await.unwrap_err().contains("is up"));
    });
}

#[test]
fn of_two_promotions_the_greater_key_wins_and_the_other_is_kept() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<d/>");
        for peer in [2, 3] {
            world.replicate(peer, "d@p1").await;
        }
        world.crash(1);
        world.set_link(2, 3, false);
        for peer in [2, 3] {
            world.promote(peer, Reachable).await.unwrap();
            world.put(peer, "d", &format!("<by{peer}/>"));
        }
        world.set_link(2, 3, true);
        world.settle().await;
        assert_eq!(world.read(2, "d@p1").await, "<by3/>");
        assert_eq!(conflicts(world, 3).await, ["<by2/>"]);
    });
}

#[test]
fn a_write_from_a_restored_folder_forks_and_destroys_nothing() {
    World::run(2, 0, async |world| {
        world.put(1, "d", "<first/>");
        let backup = world.disk(1).after_power_cut(0);
        world.put(1, "d", "<second/>");
        world.put(1, "d", "<third/>");
        world.replicate(2, "d@p1").await;
        world.crash_onto(1, backup);
        world.start(1);
        world.put(1, "d", "<fork/>");
        world.settle().await;
        assert_eq!(world.read(1, "d@p1").await, "<third/>");
        world.put(1, "d", "<fourth/>");
        assert_eq!(conflicts(world, 1).await, ["<fork/>"]);
    });
}

#[test]
fn a_subtree_goes_out_behind_a_call_and_comes_back_with_its_changes() {
    World::run(2, 0, async |world| {
        let text = r#"<log xmlns="urn:log">a<old n="1"><e/></old>b</log>"#;
        world.put(1, "log", text);
        let externalise = async |local: &str| {
            let tree = world.at(1).fetch(Space::Document, &name("log@p1"), true).await.unwrap().document();
            let element = tree.descendants(tree.root(), &Test::element("urn:log", local)).next().unwrap();
            world.at(1).externalise(&tree, element, "p2", "it's old").await
        };
        assert!(externalise("log").await.unwrap_err().to_string().contains("below the root"));
        world.at(2).set_settings(Settings { quota: 0, ..Settings::default() }).unwrap();
        assert!(externalise("old").await.is_err());
        assert_eq!(world.read(1, "log@p1").await, text);
        world.at(2).set_settings(Settings::default()).unwrap();
        externalise("old").await.unwrap();
        let call = r#"<axml:call xmlns:axml="urn:axml:1" xmlns="" query="doc('it''s old@p1')/*"/>"#;
        assert_eq!(world.read(1, "log@p1").await, format!(r#"<log xmlns="urn:log">a{call}b</log>"#));
        assert_eq!(world.held(2, "it's old@p1").unwrap(), r#"<old xmlns="urn:log" n="1"><e/></old>"#);
        world.put(2, "it's old", r#"<old xmlns="urn:log" n="2"><e/></old>"#);
        assert_eq!(world.at(1).internalise("log", None).await.unwrap(), [name("it's old@p2")]);
        assert_eq!(world.read(2, "log@p1").await, text.replace('1', "2"));
        assert_eq!(world.read(2, "it's old@p2").await, "FODC0002");
    });
}
