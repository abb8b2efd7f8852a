//! Replicas, and the faults that users of other replicated stores have met.

use std::sync::Arc;
use std::time::Duration;

use axml_store::disk::MemoryDisk;

use super::world::World;
use super::{ledger, name, xml};
use crate::{Change, Entry, Expect, Pattern, Settings, Space};

#[test]
fn a_replica_follows_its_owner_and_answers_for_it_anywhere() {
    World::run(3, 0, async |world| {
        world.put(1, "notes", "<one/>");
        world.put(1, "alone", "<alone/>");
        world.replicate(2, "notes").await;
        assert_eq!(world.held(2, "notes@p1").unwrap(), "<one/>");
        world.put(1, "notes", "<two/>");
        assert_eq!(world.read(2, "notes@p1").await, "<two/>");
        world.settle().await;
        assert_eq!(world.traffic(async || {}).await, 0, "an idle network is silent");
        world.crash(1);
        for asker in [2, 3] {
            assert_eq!(world.read(asker, "notes@p1").await, "<two/> (stale)");
            assert_eq!(world.read(asker, "alone@p1").await, "axml:away");
            assert_eq!(world.read(asker, "never@p1").await, "axml:away");
        }
        let refusal = world.at(2).locate(Space::Document, &name("notes@p1"), true).await.unwrap_err();
        assert!(refusal.to_string().contains("p1"));
        world.at(2).unreplicate("notes@p1", None).await.unwrap();
        assert_eq!(world.held(2, "notes@p1"), None);
    });
}

#[test]
fn a_bare_name_is_the_askers_own_or_else_the_only_one() {
    World::run(3, 0, async |world| {
        let resolve = async |asker, text| match world.at(asker).resolve(Space::Document, text).await {
            Ok(name) => name.to_string(),
            Err(error) => error.to_string(),
        };
        world.put(1, "d", "<a/>");
        assert_eq!(resolve(3, "d").await, "d@p1");
        world.put(2, "d", "<b/>");
        world.settle().await;
        world.crash(2);
        assert_eq!(resolve(1, "d").await, "d@p1");
        assert!(resolve(3, "d").await.ends_with("d@p1, d@p2"));
        assert!(resolve(3, "other").await.contains("p2 is unreachable"));
    });
}

#[test]
fn a_small_change_to_a_large_document_ships_little() {
    World::run(2, 0, async |world| {
        world.put(1, "big", &ledger(20_000, usize::MAX));
        assert!(world.traffic(async || world.replicate(2, "big@p1").await).await > 500_000);
        for row in [3, 10_000] {
            let text = ledger(20_000, row);
            let moved = world.traffic(async || drop(world.put(1, "big", &text))).await;
            assert!(moved < 16_000, "{moved}");
            assert!(world.held(2, "big@p1").unwrap() == text);
        }
    });
}

#[test]
fn a_transfer_that_is_cut_off_resumes_after_a_restart_from_any_holder() {
    World::run(3, 0, async |world| {
        let text = ledger(70_000, 0);
        world.put(1, "big", &text);
        world.state().page_requests_left = Some(100);
        let whole = world.traffic(async || world.replicate(2, "big@p1").await).await;
        let all_but_the_last = 99 - world.state().page_requests_left.unwrap();
        world.state().page_requests_left = Some(all_but_the_last);
        assert_eq!(world.at(3).replicate("big@p1", None).await.unwrap_err().code(), "axml:unavailable");
        let replica = world.at(3).copies().await.remove(0);
        assert_eq!((replica.version, replica.behind, replica.error.is_some()), (None, 1, true));
        world.crash_onto(3, world.disk(3));
        world.crash(1);
        world.state().page_requests_left = None;
        assert!(world.traffic(async || world.start(3)).await < whole * 2 / 3);
        assert!(world.held(3, "big@p1").unwrap() == text);
    });
}

#[test]
fn a_version_whose_pages_never_arrived_is_fetched_after_a_restart() {
    World::run(2, 0, async |world| {
        world.put(1, "d", "<old/>");
        world.replicate(2, "d@p1").await;
        world.state().page_requests_left = Some(0);
        world.put(1, "d", "<new/>");
        world.settle().await;
        assert_eq!(world.held(2, "d@p1").unwrap(), "<old/>");
        let replica = world.at(1).copies().await.remove(0);
        assert_eq!((&*replica.holder, replica.behind, replica.error.is_some()), ("p2", 1, true));
        world.at(2).flush().unwrap();
        world.crash(2);
        world.state().page_requests_left = None;
        world.start(2);
        world.settle().await;
        assert_eq!(world.held(2, "d@p1").unwrap(), "<new/>");
    });
}

#[test]
fn a_peer_that_was_away_learns_of_deletions_without_the_owner() {
    for puts_again in [false, true] {
        World::run(3, 0, async |world| {
            world.put(1, "gone", "<first/>");
            world.replicate(2, "*@p1").await;
            world.replicate(3, "*@p1").await;
            world.crash(3);
            world.delete(1, "gone");
            if puts_again {
                world.put(1, "gone", "<second/>");
                world.settle().await;
                world.delete(1, "gone");
            }
            world.put(1, "kept", "<kept/>");
            world.settle().await;
            world.crash(1);
            world.start(3);
            world.settle().await;
            for peer in [2, 3] {
                assert_eq!(world.held(peer, "gone@p1"), None);
                assert_eq!(world.held(peer, "kept@p1").unwrap(), "<kept/>");
            }
        });
    }
}

#[test]
fn a_large_batch_and_its_deletion_reach_a_newcomer() {
    let count = std::env::var("AXML_BATCH").map_or(5000, |count| count.parse().unwrap());
    World::run(3, 0, async |world| {
        world.crash(3);
        let names: Vec<String> = (0..count).map(|number| format!("d/{number}")).collect();
        world
            .at(1)
            .commit(names.iter().map(|name| Change::put(name, xml(&format!("<d>{name}</d>")))).collect())
            .unwrap();
        world.replicate(2, "d/*@p1").await;
        let snapshot = world.at(2).snapshot();
        assert_eq!(
            snapshot.list(Space::Document, &Pattern::everything()).iter().filter(|d| d.is_current()).count(),
            count
        );
        world
            .at(1)
            .commit(names[1..].iter().map(|name| Change::remove(Space::Document, name)).collect())
            .unwrap();
        world.settle().await;
        assert!(world.traffic(async || world.start(3)).await < 300 * count, "each entry travels once");
        assert_eq!(world.at(3).snapshot().list(Space::Document, &Pattern::everything()).len(), 1);
    });
}

#[test]
fn a_full_disk_keeps_the_good_copy_and_catches_up_once_there_is_room() {
    World::run(2, 0, async |world| {
        world.put(1, "d", "<old/>");
        world.replicate(2, "d@p1").await;
        for peer in [1, 2] {
            world.disk(peer).set_capacity(Some(world.disk(peer).used()));
        }
        assert_eq!(
            world.at(1).put("d", xml("<refused/>"), Expect::Any).unwrap_err().code(),
            "axml:disk-full"
        );
        assert_eq!(world.read(2, "d@p1").await, "<old/>");
        world.disk(1).set_capacity(None);
        world.put(1, "d", "<new/>");
        world.settle().await;
        assert_eq!(world.read(2, "d@p1").await, "<new/>", "reads go on, and are not stale");
        assert!(world.at(1).copies().await[0].error.as_ref().unwrap().contains("disk is full"));
        world.disk(2).set_capacity(None);
        world.settle().await;
        world.restart(2);
        assert_eq!([1, 2].map(|peer| world.held(peer, "d@p1").unwrap()), ["<new/>", "<new/>"]);
    });
}

#[test]
fn an_owner_with_an_empty_or_older_folder_recovers_and_deletes_nothing() {
    for empty in [true, false] {
        World::run(2, 0, async |world| {
            world.put(1, "d", "<old/>");
            world.put(1, "deleted", "<x/>");
            let folder = if empty { MemoryDisk::default() } else { world.disk(1).after_power_cut(0) };
            world.put(1, "d", "<new/>");
            world.delete(1, "deleted");
            world.replicate(2, "*@p1").await;
            world.put(1, "d", "<newest/>");
            world.settle().await;
            world.crash_onto(1, folder);
            world.start(1);
            assert_eq!(world.read(2, "d@p1").await, "<newest/>");
            world.settle().await;
            assert_eq!([1, 2].map(|peer| world.held(peer, "d@p1").unwrap()), ["<newest/>", "<newest/>"]);
            assert_eq!(world.read(1, "deleted@p1").await, "FODC0002");
            assert_eq!(world.put(1, "d", "<next/>").version.number, 4);
        });
    }
}

#[test]
fn a_version_whose_pages_are_lost_does_not_hold_up_one_that_repeats_its_step() {
    World::run(2, 0, async |world| {
        world.put(1, "kept", "<old/>");
        world.replicate(2, "*@p1").await;
        let older = world.disk(1).after_power_cut(0);
        world.state().page_requests_left = Some(0);
        let lost = world.put(1, "lost", "<lost/>");
        world.settle().await;
        world.crash_onto(1, older);
        world.start(1);
        assert_eq!(world.put(1, "kept", "<new/>").step, lost.step);
        world.state().page_requests_left = None;
        world.settle().await;
        assert_eq!(world.held(2, "kept@p1").unwrap(), "<new/>");
    });
}

#[test]
fn an_entry_that_its_owner_did_not_sign_is_ignored() {
    World::run(3, 0, async |world| {
        world.set_links(1, false);
        let relay = "p2".parse().unwrap();
        // Alone under its signature, and among others.
        for count in [1, 2, 5, 40] {
            let changes = (0..count).map(|number| Change::put(&format!("{count}/{number}"), xml("<d/>")));
            for entry in world.at(1).commit(changes.collect()).unwrap() {
                let mut forgeries = [(); 5].map(|()| Entry::clone(&entry));
                let [altered, retagged, unsigned, cut, misplaced] = &mut forgeries;
                (altered.content, retagged.content) = (None, None);
                retagged.version.tag = axml_store::Hash::of(&retagged.statement()).short();
                (unsigned.proof, cut.proof) = (Default::default(), entry.proof.slice(1..));
                misplaced.proof =
                    [&entry.proof[..entry.proof.len() - 1], &[0xff, 0xff, 0xff]].concat().into();
                world.at(3).learn(&relay, forgeries.map(Arc::new).into());
                assert!(world.at(3).listing().get(&entry.id).is_none());
                world.at(3).learn(&relay, vec![entry.clone()]);
                assert!(world.at(3).listing().get(&entry.id).is_some());
            }
        }
    });
}

#[test]
fn services_replicate_with_the_documents_that_call_them() {
    World::run(3, 0, async |world| {
        for (peer, service) in [(1, "near"), (1, "unused"), (3, "far")] {
            world.at(peer).put_service(service, "1", Expect::Any).unwrap();
        }
        world.put(
            1,
            "d",
            r#"<d xmlns:axml="urn:axml:1"><axml:call service="near"/><axml:call service="far@p3"/></d>"#,
        );
        world.replicate(2, "d@p1").await;
        world.at(1).put_service("near", "2", Expect::Any).unwrap();
        world.settle().await;
        let snapshot = world.at(2).snapshot();
        let text = |service| snapshot.service(snapshot.find(Space::Service, &name(service)).unwrap()).ok();
        assert_eq!(["near@p1", "far@p3", "unused@p1"].map(text), [Some("2".into()), Some("1".into()), None]);
        world.replicate(2, "unused").await;
        assert!(world.at(2).snapshot().get(Space::Service, &name("unused@p1")).unwrap().is_current());
    });
}

#[test]
fn a_number_of_copies_is_kept_up_and_can_be_waited_for() {
    World::run(4, 0, async |world| {
        let holders = world.at(1).replicate_times("orders/*", 3).await.unwrap();
        let holders: Vec<usize> = holders.iter().map(|holder| holder[1..].parse().unwrap()).collect();
        let (patience, entry) = (Duration::from_secs(5), [world.put(1, "orders/1", "<o/>")]);
        world.at(1).await_copies(&entry, 3, patience).await.unwrap();
        holders.iter().for_each(|holder| world.restart(*holder));
        let copies =
            || world.running().iter().filter(|peer| peer.listing().all().any(|d| d.is_current())).count();
        assert_eq!(copies(), 3);
        assert!(
            world.at(1).await_copies(&entry, 4, patience).await.unwrap_err().to_string().contains("3 of 4")
        );
        world.remove(holders[0]);
        world.settle().await;
        assert_eq!(copies(), 3);
        world.at(1).await_copies(&[world.delete(1, "orders/1")], 3, patience).await.unwrap();
        world.put(1, "orders/2", "<o/>");
        world.at(1).unreplicate("orders/*", None).await.unwrap();
        world.settle().await;
        assert_eq!((copies(), world.at(1).placements().unwrap().len()), (1, 0));
    });
}

#[test]
fn a_holder_that_stays_away_is_replaced_and_released_when_it_returns() {
    World::run(3, 0, async |world| {
        world.put(1, "d", "<d/>");
        let first: usize = world.at(1).replicate_times("d", 2).await.unwrap()[0][1..].parse().unwrap();
        let other = 5 - first;
        world.crash(first);
        world.settle().await;
        assert_eq!(world.held(other, "d@p1"), None, "a short absence moves nothing");
        tokio::time::sleep(Duration::from_secs(600)).await;
        assert_eq!(world.held(other, "d@p1").unwrap(), "<d/>");
        world.start(first);
        world.settle().await;
        assert_eq!([first, other].map(|peer| world.held(peer, "d@p1").is_some()), [false, true]);
        assert_eq!(world.traffic(async || {}).await, 0);
    });
}

#[test]
fn the_quota_bounds_what_others_place_and_not_what_a_peer_asks_for() {
    World::run(2, 0, async |world| {
        world.at(2).set_settings(Settings { quota: 5000, ..Settings::default() }).unwrap();
        world.put(1, "small", "<s/>");
        world.put(1, "big", &ledger(200, 0));
        world.at(1).replicate("small", Some("p2")).await.unwrap();
        assert!(world.at(1).replicate("big", Some("p2")).await.unwrap_err().to_string().contains("quota"));
        assert!(
            world
                .at(1)
                .move_to(Space::Document, "big", "p2", None)
                .await
                .unwrap_err()
                .to_string()
                .contains("quota")
        );
        world.put(1, "small", &ledger(200, 1));
        world.replicate(2, "big@p1").await;
        world.settle().await;
        assert_eq!(world.held(2, "small@p1").unwrap(), "<s/>");
        world.at(2).set_settings(Settings::default()).unwrap();
        world.settle().await;
        assert_eq!(world.held(2, "small@p1").unwrap(), ledger(200, 1));
    });
}

#[test]
fn a_peer_takes_ten_thousand_rules_and_one_of_those_again() {
    World::run(2, 0, async |world| {
        let rule = |number: usize| {
            let rule = crate::Rule { pattern: format!("d{number}/*@p1"), asker: world.at(2).name().clone() };
            crate::Record::set(crate::records::table::RULES, &rule.key(), &rule)
        };
        world.at(2).set_records((1..10_000).map(rule).collect()).unwrap();
        world.replicate(2, "last/*@p1").await;
        world.replicate(2, "d7/*@p1").await;
        let refusal = world.at(2).replicate("more/*@p1", None).await.unwrap_err();
        assert_eq!(refusal.to_string(), "p2 has 10000 replication rules; use globs");
    });
}
