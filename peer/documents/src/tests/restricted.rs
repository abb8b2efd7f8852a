//! What a member learns of a restricted document by sending requests that no command would.

use std::sync::Arc;

use super::world::World;
use crate::protocol::{Exchange, Holding, Request};
use crate::{Entry, Right, listing::Summary};

#[test]
fn no_request_gives_a_stranger_a_restricted_entry() {
    World::run(3, 0, async |world| {
        let (owner, reader, stranger) = (world.at(1), world.at(2), world.at(3));
        let readers = vec![owner.grantee("p2").unwrap()];
        let restrict = |rights: &mut crate::Rights| {
            rights.rules.insert((Right::Read, "pay".into()), readers);
            Ok(())
        };
        owner.change_rights(restrict).unwrap();
        let id = world.put(1, "pay", "<pay/>").id;
        reader.replicate("pay@p1", None).await.unwrap();
        assert_eq!(
            reader.call::<Vec<Arc<Entry>>>(owner.name(), &Request::History { id }).await.unwrap().len(),
            1
        );
        for holder in [owner.name(), reader.name()] {
            let holdings = Request::Holdings { ids: vec![id], settle: true };
            assert!(stranger.call::<Vec<Holding>>(holder, &holdings).await.unwrap().is_empty());
            assert!(
                stranger.call::<Vec<Arc<Entry>>>(holder, &Request::History { id }).await.unwrap().is_empty()
            );
            let summaries = vec![Summary { key: owner.key(), step: 0, digest: 1 }];
            let everything =
                Exchange { summaries, entries: Vec::new(), thorough: true, restricted: (1, 1), shared: None };
            let reply: Exchange = stranger.call(holder, &Request::Exchange(everything)).await.unwrap();
            assert!(reply.entries.is_empty() && reply.shared.unwrap().is_empty());
            assert_eq!(reply.summaries[0].digest, 0);
        }
    });
}
