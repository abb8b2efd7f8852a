//! DTD files, as `cast` and `validate` read them, and then documents validated against them.

use axml_casting::{Dtd, validate};
use axml_tree::Document;

use crate::{Target, seeds, xml};

pub struct Dtds(Vec<Document>);

impl Dtds {
    pub fn new() -> Self {
        let small = ["<a x='1' id='i'><b ref='i'/>t<c><a/></c></a>".to_owned(), "<r><a/><b/></r>".to_owned()];
        Self(
            seeds::files("examples", "gazette.xml")
                .iter()
                .chain(&small)
                .map(|text| xml::parsed(text))
                .collect(),
        )
    }
}

impl Target for Dtds {
    fn seeds(&self) -> Vec<Vec<u8>> {
        seeds::bytes([
            seeds::files("examples", ".dtd"),
            seeds::literals("algebra/casting/src", "<!"),
            seeds::literals("algebra/formats/src", "<!"),
        ])
    }

    fn run(&self, input: &[u8]) {
        if let Ok(dtd) = Dtd::parse(&String::from_utf8_lossy(input)) {
            self.0.iter().for_each(|doc| _ = validate(doc, &dtd));
        }
    }
}
