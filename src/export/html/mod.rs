//! One page with everything in it. The numbers go in as JSON, and the scripts put names on the page
//! only as text nodes.

mod data;

use std::io::{self, Write};

use super::folded::FRAMES;
use super::{Output, Source, note_remarks};
use crate::error::Result;
use crate::report::Aggregator;
use crate::{idle, pc};
use data::Data;

const HEAD: &str = include_str!("head.html");
const STYLE: &str = include_str!("page.css");
const BODY: &str = include_str!("body.html");
const SCRIPTS: [&str; 6] = [
    include_str!("elements.js"),
    include_str!("flame.js"),
    include_str!("kernels.js"),
    include_str!("pc.js"),
    include_str!("idle.js"),
    include_str!("page.js"),
];

pub fn export(source: &Source, output: &Output) -> Result<()> {
    let mut sums = Aggregator::new(&FRAMES);
    let mut analysis = idle::Analysis::new(source.filter());
    let mut samples = pc::Analysis::new(source.filter());
    let profile = source.read(&mut (&mut sums, &mut (&mut analysis, &mut samples)))?;
    let summary = sums.finish(&profile.catalog);
    let idle = analysis.finish(&profile);
    note_remarks(source, &profile, &summary.total);
    let data = Data::new(source, &profile, &summary, &idle, &samples.finish(&profile));
    output.write(|out| write(out, &data))
}

fn write(out: &mut dyn Write, data: &Data) -> io::Result<()> {
    // Without a `<`, no name can end the element that it is in.
    let json = serde_json::to_string(data)?.replace('<', "\\u003c");
    write!(out, "{HEAD}<style>\n{STYLE}</style>\n{BODY}")?;
    writeln!(
        out,
        r#"<script id="data" type="application/json">{json}</script>"#
    )?;
    writeln!(
        out,
        "<script>\n\"use strict\";\n{}</script>",
        SCRIPTS.concat()
    )
}
