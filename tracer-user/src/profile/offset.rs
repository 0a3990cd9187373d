//! The name of code that has none: `libfoo.so+0x1234 [build id]`, which is what `addr2line` and a symbol server need.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offset<'a> {
    /// Without its folder.
    pub module: &'a str,
    /// An ELF address.
    pub address: u64,
    /// Only hexadecimal digits, so it is safe in a path and in a URL.
    pub build_id: Option<&'a str>,
}

impl<'a> Offset<'a> {
    /// Reads it back from a frame's name.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (module, rest) = name.rsplit_once("+0x")?;
        let with_id = rest.strip_suffix(']').and_then(|rest| rest.split_once(" ["));
        let (address, build_id) = with_id.map_or((rest, None), |(address, id)| (address, Some(id)));
        let is_hex = |id: &str| !id.is_empty() && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let address = u64::from_str_radix(address, 16).ok()?;
        build_id.is_none_or(is_hex).then_some(Self { module, address, build_id })
    }
}

impl fmt::Display for Offset<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}+{:#x}", self.module, self.address)?;
        self.build_id.map_or(Ok(()), |id| write!(formatter, " [{id}]"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_read_back_unless_its_id_could_be_a_path() {
        for build_id in [None, Some("0a1b")] {
            let offset = Offset { module: "a+0x1 [b]", address: 0x1f00, build_id };
            assert_eq!(Offset::parse(&offset.to_string()), Some(offset));
        }
        assert_eq!(["app+0x10 [../x]", "app+0x10 []", "app+0xz", "main"].map(Offset::parse), [None; 4]);
    }
}
