//! Invitations. One that is accepted must be written and read again unchanged.

use axml_net::Ticket;

use crate::Target;
use crate::cluster::Cluster;

pub struct Tickets;

impl Target for Tickets {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let ticket = Cluster::new(1).invite().unwrap();
        vec![ticket.to_string().into(), postcard::to_stdvec(&ticket).unwrap()]
    }

    fn run(&self, input: &[u8]) {
        // The bytes under the text are tried too, since most changes to base 32 only spoil it.
        let tickets =
            [String::from_utf8_lossy(input).parse().ok(), postcard::from_bytes::<Ticket>(input).ok()];
        for ticket in tickets.into_iter().flatten() {
            assert_eq!(ticket.to_string().parse::<Ticket>().unwrap(), ticket);
        }
    }
}
