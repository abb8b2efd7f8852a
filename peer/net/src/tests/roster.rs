use super::name;
use crate::Identity;
use crate::rekey::succeed;
use crate::roster::{Entry, Known, Roster, Seat};

fn entries(roster: &Roster) -> Vec<Entry> {
    roster.clone().into()
}

fn pair() -> (Identity, Identity, Roster) {
    let (a, b) = (Identity::generate(), Identity::generate());
    let mut roster = Roster::found(&a, name("a"), [0; 16]);
    roster.admit(&a, name("b"), b.key(), [0; 16]);
    (a, b, roster)
}

#[test]
fn a_removed_member_can_neither_admit_nor_remove() {
    let (a, b, mut ours) = pair();
    let mut theirs = ours.clone();
    ours.remove(&a, &b.key());
    let puppet = Identity::generate();
    theirs.admit(&b, name("puppet"), puppet.key(), [0; 16]);
    theirs.remove(&puppet, &a.key());
    for caller in [&b, &puppet] {
        assert!(!ours.merge_from(&caller.key(), entries(&theirs)));
    }
    assert_eq!(ours.seats().keys().collect::<Vec<_>>(), [&a.key()]);
}

#[test]
fn a_farewell_proves_the_removal_and_hides_later_members() {
    let (a, b, mut ours) = pair();
    let mut theirs = ours.clone();
    ours.remove(&a, &b.key());
    ours.admit(&a, name("c"), Identity::generate().key(), [0; 16]);
    theirs.merge(ours.farewell(&b.key()));
    assert_eq!(theirs.seats().keys().collect::<Vec<_>>(), [&a.key()]);
    assert_eq!(ours.former().iter().map(|former| former.key).collect::<Vec<_>>(), [b.key()]);
    assert!(ours.farewell(&Identity::generate().key()).is_empty());
}

#[test]
fn a_replaced_key_cannot_name_a_second_successor() {
    let (a, old, mut ours) = pair();
    let mut theirs = ours.clone();
    let [new, thief] = [(); 2].map(|()| succeed(&old, Identity::generate(), Vec::new()));
    for (roster, heir) in [(&mut ours, &new), (&mut theirs, &thief)] {
        roster.admit(&old, name("b"), heir.key(), [0; 16]);
        roster.remove(heir, &old.key());
        roster.inherit(heir);
    }
    assert!(!ours.merge_from(&thief.key(), entries(&theirs)));
    assert!(!ours.merge_from(&old.key(), entries(&theirs)));
    ours.admit(&a, name("c"), thief.key(), [1; 16]);
    ours.admit(&a, name("d"), old.key(), [1; 16]);
    ours.inherit(&thief);
    assert!(!ours.contains(&old.key()));
    assert_eq!([&new, &thief].map(|peer| ours.seats()[&peer.key()].origin), [old.key(), thief.key()]);
}

#[test]
fn news_is_what_the_other_end_lacks_even_after_the_roster_is_replaced() {
    let (a, b, mut ours) = pair();
    let (mut theirs, mut known) = (ours.clone(), Known::default());
    assert_eq!([ours.news(&mut known).len(), ours.news(&mut known).len()], [2, 0]);
    theirs.locate(&b, &[([127, 0, 0, 1], 2).into()]);
    known.extend(&entries(&theirs));
    ours.locate(&a, &[([127, 0, 0, 1], 1).into()]);
    ours.merge(entries(&theirs));
    assert_ne!(ours.digest(), theirs.digest());
    let news = ours.news(&mut known);
    assert_eq!(news.len(), 1);
    theirs.merge(news);
    assert_eq!(ours.digest(), theirs.digest());
    assert_eq!(pair().2.news(&mut known).len(), 2);
}

#[test]
fn an_altered_entry_is_left_out() {
    let (a, _, roster) = pair();
    let mut bytes = postcard::to_stdvec(&roster).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    let read: Roster = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(read.seats().keys().collect::<Vec<_>>(), [&a.key()]);
}

#[test]
fn a_name_admitted_twice_at_once_has_both_keys() {
    let (a, b, mut ours) = pair();
    let mut theirs = ours.clone();
    ours.admit(&a, name("c"), Identity::generate().key(), [0; 16]);
    theirs.admit(&b, name("c"), Identity::generate().key(), [0; 16]);
    ours.merge(entries(&theirs));
    assert_eq!(ours.named("c").count(), 2);
}

#[test]
fn rosters_converge_whatever_the_order_of_changes_and_meetings() {
    let peers: Vec<Identity> = (0..5).map(|_| Identity::generate()).collect();
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rosters = vec![Roster::found(&peers[0], name("p0"), [0; 16]); peers.len()];
        for step in 0..40 {
            let (actor, other) = (random.usize(..peers.len()), random.usize(..peers.len()));
            let news = entries(&rosters[other]);
            let (roster, identity) = (&mut rosters[actor], &peers[actor]);
            match random.u8(..10) {
                0..3 => roster.admit(identity, name(&format!("p{other}")), peers[other].key(), [step; 16]),
                3 => roster.remove(identity, &peers[other].key()),
                4 => roster.locate(identity, &[([127, 0, 0, 1], step.into()).into()]),
                _ => roster.merge(news),
            }
        }
        let mut all: Vec<Vec<Entry>> = rosters.iter().map(entries).collect();
        for roster in &mut rosters {
            random.shuffle(&mut all);
            roster.merge(all.concat());
        }
        for roster in &rosters {
            assert_eq!(
                (roster.seats(), roster.former()),
                (rosters[0].seats(), rosters[0].former()),
                "seed {seed}"
            );
            assert_eq!(roster.digest(), rosters[0].digest(), "seed {seed}");
        }
        for (key, seat) in rosters[0].seats() {
            let shown = Roster::from(rosters[0].credentials(key));
            // Credentials leave out removals by others, so an admission that has ended may seem to stand too.
            let place = |seat: &Seat| (seat.name.clone(), seat.origin, seat.addresses.clone());
            assert_eq!(shown.seats().get(key).map(place), Some(place(seat)), "seed {seed}");
        }
    }
}
