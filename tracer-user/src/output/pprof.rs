//! pprof's gzipped protocol buffer.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{Result, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::text::{command_line, printable};
use crate::metric::{Metric, Unit};
use crate::profile::{Frame, Index, Profile, Site, View};

/// Some readers take an address for a signed number.
const ADDRESS_LIMIT: u64 = 1 << 62;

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
        mappings: Vec<Mapping> = (message, repeated, tag = "3"),
        locations: Vec<Location> = (message, repeated, tag = "4"),
        functions: Vec<Function> = (message, repeated, tag = "5"),
        strings: Vec<String> = (string, repeated, tag = "6"),
        time_ns: u64 = (uint64, tag = "9"),
        duration_ns: u64 = (uint64, tag = "10"),
        period_type: Option<Pair> = (message, optional, tag = "11"),
        period: u64 = (uint64, tag = "12"),
        comments: Vec<u64> = (uint64, repeated, tag = "13"),
        default_type: u64 = (uint64, tag = "14")
    }
    Sample {
        locations: Vec<u64> = (uint64, repeated, tag = "1"),
        values: Vec<u64> = (uint64, repeated, tag = "2"),
        labels: Vec<Pair> = (message, repeated, tag = "3")
    }
    Mapping {
        id: u64 = (uint64, tag = "1"),
        limit: u64 = (uint64, tag = "3"),
        file: u64 = (uint64, tag = "5"),
        has_functions: bool = (bool, tag = "7")
    }
    Location {
        id: u64 = (uint64, tag = "1"),
        mapping: u64 = (uint64, tag = "2"),
        address: u64 = (uint64, tag = "3"),
        lines: Vec<Pair> = (message, repeated, tag = "4")
    }
    Function { id: u64 = (uint64, tag = "1"), name: u64 = (uint64, tag = "2"), file: u64 = (uint64, tag = "4") }
}

/// A type and its unit, a label and its text, or a function and a line: all three are encoded alike.
#[derive(Message)]
struct Pair(#[prost(uint64, tag = "1")] u64, #[prost(uint64, tag = "2")] u64);

/// With one sample type for each view.
pub fn write(profile: &Profile, default: View, out: &mut dyn Write) -> Result<()> {
    let types: Vec<_> = profile.views().into_iter().map(|view| (view.name(), view)).collect();
    let duration_ns = profile.report.value(Metric::WallTime).unwrap_or(0);
    encode(Export { duration_ns, ..Export::default() }, profile, &types, &default.name(), profile.sites.iter(), out)
}

/// What is held now, under the names of Go's heap profile, which Pyroscope and Parca look for. They take the
/// differences of the `alloc_` types between scrapes, so those count from the start.
pub fn write_heap(profile: &Profile, time: SystemTime, out: &mut dyn Write) -> Result<()> {
    const IN_USE: &str = "inuse_space";
    let named =
        [("alloc_objects", Metric::HeapAllocations), ("alloc_space", Metric::HeapAllocated), (IN_USE, Metric::EndRss)];
    let measured = named.into_iter().filter(|&(_, metric)| profile.report.value(metric).is_some());
    let blame = profile.report.settings.blame;
    let types: Vec<_> = measured.map(|(name, metric)| (name.to_owned(), View { metric, blame })).collect();
    let time_ns = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let sites = profile.sites.iter().filter(|site| !site.file_backed);
    encode(Export { time_ns, ..Export::default() }, profile, &types, IN_USE, sites, out)
}

fn encode<'a>(
    mut export: Export,
    profile: &'a Profile,
    types: &[(String, View)],
    default_type: &str,
    sites: impl Iterator<Item = &'a Site>,
    out: &mut dyn Write,
) -> Result<()> {
    let (mut strings, mut index) = (Vec::new(), Index::default());
    let mut intern = |text: &str| u64::from(index.intern(&mut strings, printable(text)));
    // The format wants the empty string first.
    intern("");
    export.comments.push(intern(&command_line(&profile.report.command)));
    export.default_type = intern(default_type);
    (export.period_type, export.period) = (Some(Pair(intern("space"), intern("bytes"))), 1);
    for (name, view) in types {
        let unit = if view.metric.unit() == Unit::Count { "count" } else { "bytes" };
        export.types.push(Pair(intern(name), intern(unit)));
        let measured = &profile.report.metrics[&view.metric];
        let doubt = measured.reason.as_ref().map(|why| format!("{name} is {}: {why}", measured.quality.name()));
        export.comments.extend(doubt.map(|doubt| intern(&doubt)));
    }
    add_frames(&mut export, &profile.calls.frames, &mut intern);
    let mut stacks = BTreeMap::new();
    for site in sites.filter(|site| types.iter().any(|&(_, view)| site.value(view) > 0)) {
        let sums = stacks.entry((profile.program(site), site.stack)).or_insert_with(|| vec![0; types.len()]);
        sums.iter_mut().zip(types).for_each(|(sum, &(_, view))| *sum += site.value(view));
    }
    for ((program, stack), values) in stacks {
        let locations = profile.calls.frame_indices(stack).map(|index| index as u64 + 1).collect();
        export.samples.push(Sample { locations, values, labels: vec![Pair(intern("program"), intern(program))] });
    }
    export.strings = strings;
    let mut packed = GzEncoder::new(out, Compression::fast());
    packed.write_all(&export.encode_to_vec())?;
    packed.finish().map(drop)
}

/// Frame `n` becomes location `n + 1`, in the mapping of its module.
///
/// Alloy tells stacks apart by their addresses alone, also from one scrape to the next. Python's frames and bracketed
/// ones have none, and inlined ones share theirs, so an address is a hash of what names the frame.
/// `has_functions` keeps pprof from looking it up, and has Pyroscope drop it and go by mapping, function and line.
fn add_frames(export: &mut Export, frames: &[Frame], intern: &mut impl FnMut(&str) -> u64) {
    let (mut modules, mut index) = (Vec::new(), Index::default());
    for (frame, id) in frames.iter().zip(1..) {
        let (file, line) = frame.source.as_ref().map_or(("", 0), |(file, line)| (file, *line));
        let module = frame.module.as_deref().unwrap_or_default();
        let identity = (module, &frame.scope, &frame.name, file, line);
        let address = BuildHasherDefault::<DefaultHasher>::new().hash_one(identity) % ADDRESS_LIMIT;
        let mapping = u64::from(index.intern(&mut modules, module)) + 1;
        export.functions.push(Function { id, name: intern(&frame.name), file: intern(file) });
        export.locations.push(Location { id, mapping, address, lines: vec![Pair(id, line.into())] });
    }
    let mapping = |(module, id)| Mapping { id, limit: ADDRESS_LIMIT, file: intern(module), has_functions: true };
    export.mappings = modules.into_iter().zip(1..).map(mapping).collect();
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::profile::FrameKind;

    fn addresses(frames: &[Frame]) -> Vec<u64> {
        let mut export = Export::default();
        add_frames(&mut export, frames, &mut |_| 0);
        export.locations.iter().map(|location| location.address).collect()
    }

    #[test]
    fn each_frame_has_its_own_address_wherever_it_stands() {
        let load = Frame::bare(FrameKind::Function, "load");
        let at = |file: &str, line| Frame { source: Some((file.into(), line)), ..load.clone() };
        let mut frames = vec![
            Frame::bare(FrameKind::Label, "[allocator slack]"),
            Frame::bare(FrameKind::Label, "[unattributed]"),
            at("a.py", 1),
            at("a.py", 2),
            at("b.py", 1),
            Frame { scope: Some("Cache".into()), ..at("a.py", 1) },
            Frame { module: Some("/lib/a.so".into()), ..load.clone() },
            Frame { module: Some("/lib/b.so".into()), ..load.clone() },
        ];
        let mut first = addresses(&frames);
        assert_eq!(BTreeSet::from_iter(&first).len(), frames.len());
        frames.rotate_left(3);
        first.rotate_left(3);
        assert_eq!(addresses(&frames), first);
    }
}
