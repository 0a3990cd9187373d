//! The page's data in a form that a browser unpacks quickly: JSON, compressed, in base64.

use std::io::{self, BufWriter, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::ser::Error;
use serde::{Serialize, Serializer};

pub fn pack(data: &impl Serialize) -> io::Result<String> {
    let mut packed = BufWriter::new(GzEncoder::new(Vec::new(), Compression::new(4)));
    data.serialize(&mut serde_json::Serializer::with_formatter(&mut packed, Ascii))?;
    Ok(BASE64_STANDARD.encode(packed.into_inner()?.finish()?))
}

/// With one other letter in it, a browser would keep the whole text in two bytes for each.
struct Ascii;

impl serde_json::ser::Formatter for Ascii {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        text.encode_utf16().try_for_each(|unit| match unit {
            ..0x80 => out.write_all(&[unit as u8]),
            _ => write!(out, "\\u{unit:04x}"),
        })
    }
}

/// What the page parses only when it is looked at. It is written as a string that holds its JSON.
pub struct Later<T>(pub T);

impl<T: Serialize> Serialize for Later<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&serde_json::to_string(&self.0).map_err(S::Error::custom)?)
    }
}
