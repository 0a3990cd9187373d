//! gimli's slice reader, with each read reported to a [`Meter`].

use std::borrow::Cow;
use std::fmt;

use gimli::{EndianSlice, LittleEndian, Reader, ReaderOffsetId, Result};

use super::meter::Meter;

#[derive(Clone, Copy)]
pub struct Metered<'a> {
    slice: EndianSlice<'a, LittleEndian>,
    meter: &'a Meter,
}

impl<'a> Metered<'a> {
    pub fn new(bytes: &'a [u8], meter: &'a Meter) -> Self {
        Self { slice: EndianSlice::new(bytes, LittleEndian), meter }
    }

    pub fn bytes(self) -> &'a [u8] {
        self.slice.slice()
    }

    /// For a caller that goes on to use every byte.
    fn whole(&self) -> Result<&EndianSlice<'a, LittleEndian>> {
        self.meter.read(self.len()).map(|()| &self.slice)
    }
}

impl fmt::Debug for Metered<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.slice.fmt(formatter)
    }
}

impl Reader for Metered<'_> {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    fn len(&self) -> usize {
        self.slice.len()
    }

    fn empty(&mut self) {
        self.slice.empty();
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.slice.truncate(length)
    }

    fn offset_from(&self, base: &Self) -> usize {
        self.slice.offset_from(base.slice)
    }

    fn offset_id(&self) -> ReaderOffsetId {
        self.slice.offset_id()
    }

    fn lookup_offset_id(&self, id: ReaderOffsetId) -> Option<usize> {
        self.slice.lookup_offset_id(id)
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let found = Reader::find(&self.slice, byte);
        self.meter.read(found.map_or(self.len(), |index| index + 1)).and(found)
    }

    fn skip(&mut self, length: usize) -> Result<()> {
        self.slice.skip(length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        Ok(Self { slice: Reader::split(&mut self.slice, length)?, meter: self.meter })
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        self.whole()?.to_slice()
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        Reader::to_string(self.whole()?)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Reader::to_string_lossy(self.whole()?)
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.meter.read(buffer.len())?;
        Reader::read_slice(&mut self.slice, buffer)
    }
}
