//! Changes of rights and groups.

use axml_documents::{Grantee, Right, check_name};
use axml_net::PeerName;
use axml_xdm::{Error, Result};

use crate::Engine;
use crate::errors::from_documents;

impl Engine {
    /// Gives a right over the names that match a glob to just these peers and `@groups`. `None` drops the rule.
    pub fn allow(&self, right: Right, glob: &str, who: Option<&[String]>) -> Result<()> {
        check_name(&glob.replace(['*', '?'], "x")).map_err(from_documents)?;
        if glob.contains('@') {
            return Err(Error::axml(
                "bad-name",
                "rights are set on this peer's own names; write `?` for an @ in one",
            ));
        }
        let grantees = who.map(|who| self.grantees(who)).transpose()?;
        let changed = self.documents().change_rights(|rights| match grantees {
            Some(grantees) => {
                rights.rules.insert((right, glob.into()), grantees);
                Ok(())
            }
            None => rights.rules.remove(&(right, glob.into())).map(drop).ok_or_else(|| {
                axml_documents::Error::Invalid(format!(
                    "there is no rule to {right} {glob}; `axml allow` lists them"
                ))
            }),
        });
        changed.map_err(from_documents)?;
        match who {
            Some(who) => self.audit(self.documents().name(), &format!("allow-{right}"), glob, &who.join(" ")),
            None => self.audit(self.documents().name(), &format!("reset-{right}"), glob, ""),
        }
    }

    /// Makes a group hold just these peers.
    pub fn set_group(&self, group: &str, peers: &[String]) -> Result<()> {
        let (group, members) = (format!("@{}", group.trim_start_matches('@')), self.grantees(peers)?);
        if PeerName::new(&group[1..]).is_err()
            || members.iter().any(|member| matches!(member, Grantee::Group(_)))
        {
            return Err(Error::axml("invalid", "a group is named like a peer, and holds only peers"));
        }
        let changed = self.documents().change_rights(|rights| {
            rights.groups.insert(group.clone(), members);
            Ok(())
        });
        changed.map_err(from_documents)?;
        self.audit(self.documents().name(), "group", &group, &peers.join(" "))
    }

    pub(crate) fn grantees(&self, who: &[String]) -> Result<Vec<Grantee>> {
        who.iter().map(|text| self.documents().grantee(text).map_err(from_documents)).collect()
    }
}
