//! pprof's gzipped protocol buffer, with one sample type for each view.

use std::io::{Result, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use rustc_hash::FxHashMap;

use super::text::{command_line, printable};
use crate::metric::{Metric, Unit};
use crate::profile::{Profile, View};

/// Declares the part of `profile.proto` that is used. Every text is an index into the string table.
macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = ($($encoding:tt)*)),* })*) => {
        $(#[derive(Message)] struct $name { $(#[prost($($encoding)*)] $field: $type),* })*
    };
}

messages! {
    Export {
        types: Vec<Pair> = (message, repeated, tag = "1"),
        samples: Vec<Sample> = (message, repeated, tag = "2"),
        locations: Vec<Location> = (message, repeated, tag = "4"),
        functions: Vec<Function> = (message, repeated, tag = "5"),
        strings: Vec<String> = (string, repeated, tag = "6"),
        duration_ns: u64 = (uint64, tag = "10"),
        comments: Vec<u64> = (uint64, repeated, tag = "13"),
        default_type: u64 = (uint64, tag = "14")
    }
    Sample {
        locations: Vec<u64> = (uint64, repeated, tag = "1"),
        values: Vec<u64> = (uint64, repeated, tag = "2"),
        labels: Vec<Pair> = (message, repeated, tag = "3")
    }
    Location { id: u64 = (uint64, tag = "1"), lines: Vec<Pair> = (message, repeated, tag = "4") }
    Function { id: u64 = (uint64, tag = "1"), name: u64 = (uint64, tag = "2"), file: u64 = (uint64, tag = "4") }
}

/// A type and its unit, a label and its text, or a function and a line: all three are encoded alike.
#[derive(Message)]
struct Pair(#[prost(uint64, tag = "1")] u64, #[prost(uint64, tag = "2")] u64);

pub fn write(profile: &Profile, default: View, out: &mut dyn Write) -> Result<()> {
    let (mut strings, mut indices) = (vec![String::new()], FxHashMap::from_iter([(String::new(), 0)]));
    let mut intern = |text: &str| {
        *indices.entry(printable(text)).or_insert_with_key(|text| {
            strings.push(text.clone());
            strings.len() as u64 - 1
        })
    };
    let (report, views) = (&profile.report, profile.views());
    let mut export = Export { duration_ns: report.value(Metric::WallTime).unwrap_or(0), ..Export::default() };
    export.comments.push(intern(&command_line(&report.command)));
    export.default_type = intern(&default.name());
    for view in &views {
        let unit = if view.metric.unit() == Unit::Count { "count" } else { "bytes" };
        export.types.push(Pair(intern(&view.name()), intern(unit)));
        let measured = &report.metrics[&view.metric];
        let doubt =
            measured.reason.as_ref().map(|why| format!("{} is {}: {why}", view.name(), measured.quality.name()));
        export.comments.extend(doubt.map(|doubt| intern(&doubt)));
    }
    for (frame, id) in profile.calls.frames.iter().zip(1..) {
        let (file, line) = frame.source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
        export.functions.push(Function { id, name: intern(&frame.name), file: intern(file) });
        export.locations.push(Location { id, lines: vec![Pair(id, line.into())] });
    }
    for site in &profile.sites {
        export.samples.push(Sample {
            locations: profile.calls.frame_indices(site.stack).map(|index| index as u64 + 1).collect(),
            values: views.iter().map(|&view| site.value(view)).collect(),
            labels: vec![Pair(intern("program"), intern(profile.program(site)))],
        });
    }
    export.strings = strings;
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&export.encode_to_vec())?;
    packed.finish().map(drop)
}
