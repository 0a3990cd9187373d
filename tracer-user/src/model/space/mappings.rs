//! Mappings as intervals.

use super::pages::Page;
use super::pieces::Piece;
use super::{EVERYWHERE, Mapping, Space, length, overlap};
use crate::arch::page_size;
use crate::event::{Address, Backing, FileKind, MapEvent, NewMapping, Purpose, Span};
use crate::model::books::{Books, Group};
use crate::model::ledger::Key;
use crate::model::sites::earlier::Earlier;
use crate::model::sites::{Content, Label, Origin};
use crate::model::window::Gauge;

impl Space {
    pub fn change_mappings(&mut self, books: &mut Books, event: MapEvent) {
        let releases = matches!(event, MapEvent::Unmap(_) | MapEvent::Discard(_));
        match event {
            MapEvent::Map { mapping, fixed } => self.map(books, mapping, fixed),
            MapEvent::Existing(new) => {
                let maker = Origin::Label(if self.is_found { Label::BeforeAttach } else { Label::ProgramData });
                let mut mapping = Mapping { existing: true, ..self.describe(books, &new, maker) };
                if self.is_found {
                    mapping.found_site = books.sites.id(self.owner, Origin::Before(Earlier::of(&new)), Content::Anon);
                    if new.purpose != Purpose::Allocator {
                        mapping.anon_site = mapping.found_site;
                    }
                    if new.backing == Backing::Private {
                        mapping.site = mapping.found_site;
                    }
                }
                for gap in self.mappings.gaps(&new.span).collect::<Vec<_>>() {
                    self.insert_mapping(books, gap, mapping);
                }
            }
            MapEvent::Unmap(span) => self.unmap(books, &span),
            MapEvent::Protect { span, accessible } => {
                for (part, mapping) in self.parts(&self.up_to_hole(span)) {
                    self.book_mapping(books, &part, &mapping, -1);
                    self.insert_mapping(books, part, Mapping { accessible, ..mapping });
                }
            }
            MapEvent::Lock { span, is_locked, populates, later, stack } => {
                let span = if later.is_some() { span } else { self.up_to_hole(span) };
                if populates {
                    self.copy_shared(books, &span, stack.map_or(Origin::Unknown, Origin::Stack));
                }
                self.lock(books, &span, is_locked, stack);
                self.locks_new_mappings = later.unwrap_or(self.locks_new_mappings);
            }
            MapEvent::Remap { from, to, fixed, keep_source } => self.remap(books, from, to, fixed, keep_source),
            MapEvent::Break { address, by_allocator, stack } => {
                let old = self.program_break.replace(address).unwrap_or(address).next_multiple_of(page_size());
                let new = address.next_multiple_of(page_size());
                if new > old {
                    let purpose = if by_allocator { Purpose::Allocator } else { Purpose::General };
                    self.map(books, NewMapping { stack, ..NewMapping::private(old..new, purpose) }, true);
                }
                self.remove(books, &(new..old));
            }
            MapEvent::FoundBreak(address) => self.program_break = Some(address),
            MapEvent::Detach(address) => {
                let is_part = |(_, mapping): &(Span, Mapping)| mapping.purpose == Purpose::Segment(address);
                for (part, _) in self.parts(&(address..EVERYWHERE.end)).into_iter().filter(is_part) {
                    self.remove(books, &part);
                }
            }
            MapEvent::Discard(span) => self.discard(books, &span),
            MapEvent::Punch(span) => {
                self.discard(books, &span);
                for (part, mapping) in self.parts(&span) {
                    // The backend reports when a file shrinks.
                    if let Some((key @ Key::Unnamed(_), base)) = mapping.object {
                        books.objects.punch(&mut books.sites, key, part.start.wrapping_sub(base), length(&part) as u64);
                    }
                }
            }
            MapEvent::LazyFree(span) => {
                let anon_site = books.sites.id(self.owner, Origin::Label(Label::LazilyFreed), Content::Anon);
                for piece in self.take(books, &span) {
                    let mapping = Mapping { anon_site, found_site: anon_site, lazily_freed: true, ..piece.mapping };
                    self.put(books, Piece { mapping, ..piece });
                }
            }
            MapEvent::Resident { span, anon } => {
                for (part, mapping) in self.parts(&span) {
                    let page =
                        Page { anon, toucher: if anon { mapping.found_site } else { mapping.site }, is_found: true };
                    for address in part.step_by(page_size() as usize) {
                        self.insert_page(books, &mapping, address, page);
                    }
                }
            }
            MapEvent::Populate { span, anon_pages, backed_pages, stack } => {
                self.fill(books, &span, false, backed_pages, stack.into());
                self.fill(books, &span, true, anon_pages, stack.into());
            }
        }
        self.settle(books);
        if releases {
            for remainder in &mut self.remainders {
                remainder.carried_limit = remainder.carried.1;
            }
        }
    }

    fn discard(&mut self, books: &mut Books, span: &Span) {
        self.give_up(books, span);
        for (part, mapping) in self.parts(span) {
            self.remove_pages(books, &part, &mapping, |_, _| {});
        }
    }

    pub fn forget_mappings(&mut self, books: &mut Books) {
        self.remove(books, &EVERYWHERE);
        (self.displaced, self.displaced_pages, self.program_break) = Default::default();
        self.settle(books);
    }

    fn map(&mut self, books: &mut Books, mut new: NewMapping, fixed: bool) {
        // The loader lays a library's zero-filled data over the end of its file.
        if fixed && self.mappings.get(&new.span.start).is_some_and(|old| old.purpose == Purpose::Image) {
            new.purpose = Purpose::Image;
        }
        self.make_room(books, &new.span, fixed);
        let mut mapping = self.describe(books, &new, new.stack.into());
        if new.is_locked || self.locks_new_mappings {
            mapping.lock = self.lock_site(books, &mapping, None);
        }
        self.insert_mapping(books, new.span, mapping);
    }

    fn describe(&self, books: &mut Books, new: &NewMapping, caller: Origin) -> Mapping {
        let content = match new.backing {
            Backing::Private => Content::Anon,
            Backing::SharedAnonymous => Content::Shared,
            Backing::File(file, FileKind::Disk | FileKind::Ring) => Content::Disk(file),
            Backing::File(file, FileKind::Memory) => Content::Memory(file),
            Backing::Kernel => Content::Backed,
        };
        let (maker, holder) = match new.purpose {
            Purpose::General | Purpose::Segment(_) => (caller, caller),
            Purpose::Allocator => (caller, Origin::Label(Label::AllocatorSlack)),
            Purpose::Image => (caller, Origin::Label(Label::ProgramData)),
            Purpose::MainStack | Purpose::ThreadStack => {
                (Origin::Label(Label::ThreadStacks), Origin::Label(Label::ThreadStacks))
            }
        };
        let site = books.sites.id(self.owner, maker, content);
        let object = match (new.backing, new.contents) {
            (Backing::Private | Backing::Kernel, _) => None,
            _ if new.huge_page.is_some() => None,
            (Backing::File(_, FileKind::Ring), _) => {
                let holder = books.sites.with_content(site, Content::Kernel);
                Some((books.objects.add_ring(&mut books.sites, holder, length(&new.span) as u64), new.span.start))
            }
            (_, Some(contents)) => Some((Key::File(contents.inode), new.span.start.wrapping_sub(contents.offset))),
            (_, None) => Some((books.objects.unnamed(), new.span.start)),
        };
        let anon_site = books.sites.id(self.owner, holder, Content::Anon);
        Mapping {
            object,
            lock: None,
            backing: new.backing,
            purpose: new.purpose,
            accessible: new.accessible,
            huge_page: new.huge_page,
            existing: false,
            inherited: false,
            lazily_freed: false,
            group: books.group_id(Group::of(new.backing, new.purpose, new.huge_page.is_some())),
            site,
            anon_site,
            found_site: anon_site,
        }
    }

    /// The mappings in `span`, cut to it.
    pub(super) fn parts(&self, span: &Span) -> Vec<(Span, Mapping)> {
        if span.is_empty() {
            return Vec::new();
        }
        self.mappings.overlapping(span).map(|(whole, &mapping)| (overlap(whole, span), mapping)).collect()
    }

    /// The kernel changes mappings in order, and gives up where there is none.
    fn up_to_hole(&self, span: Span) -> Span {
        let hole = (!span.is_empty()).then(|| self.mappings.gaps(&span).find(|gap| gap.start > span.start)).flatten();
        span.start..hole.map_or(span.end, |hole| hole.start)
    }

    /// `span` must be free, or off the books.
    pub(super) fn insert_mapping(&mut self, books: &mut Books, span: Span, mapping: Mapping) {
        if !span.is_empty() {
            self.book_mapping(books, &span, &mapping, 1);
            self.mappings.insert(span, mapping);
        }
    }

    fn book_mapping(&mut self, books: &mut Books, span: &Span, mapping: &Mapping, sign: i64) {
        let bytes = sign * length(span);
        self.latest_holder = None;
        self.usage.add(Gauge::Virtual, bytes);
        if let Some((key, _)) = mapping.memory_object() {
            books.objects.map(key, mapping.site, bytes);
        } else if mapping.huge_page.is_some() {
            // Nothing says which huge pages are there, so the footprint's are spread over what is mapped.
            let site = books.sites.with_content(mapping.site, Content::Huge);
            books.sites.add_footprint(site, bytes, bytes);
            books.huge_mapped_bytes = books.huge_mapped_bytes.strict_add_signed(bytes);
        }
        let gauge = match mapping.backing {
            Backing::Private | Backing::SharedAnonymous if mapping.accessible => Gauge::VirtualAnon,
            Backing::File(..) if mapping.accessible => Gauge::VirtualFile,
            _ => return,
        };
        self.usage.add(gauge, bytes);
        books.sites.add_mapped(mapping.site, bytes);
        books.group(mapping.group).mapped.add(bytes);
        if mapping.purpose != Purpose::Allocator && !mapping.inherited {
            books.sites.bytes(mapping.site).own_mapped += bytes;
        }
    }

    pub(super) fn remove(&mut self, books: &mut Books, span: &Span) {
        self.give_up(books, span);
        for (part, mapping) in self.parts(span) {
            self.remove_part(books, part, &mapping, |_, _| {});
        }
    }

    pub(super) fn remove_part(
        &mut self,
        books: &mut Books,
        part: Span,
        mapping: &Mapping,
        each: impl FnMut(Address, Page),
    ) {
        self.remove_pages(books, &part, mapping, each);
        self.book_mapping(books, &part, mapping, -1);
        self.mappings.remove(part);
    }
}
