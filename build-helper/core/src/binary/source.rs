//! Bounded, cached reading of the small parts of a huge file that matter.

use std::cell::{RefCell, RefMut};
use std::ffi::CStr;
use std::io::{self, BufRead};
use std::ops::Range;
use std::path::Path;

use object::Pod;

use super::handle::Handle;
use super::{Budget, Error, Result, damaged};
use crate::files::Identity;

const PAGE: usize = 2048;
const CACHED_PAGES: u64 = 61;
/// The most that one read spans when gathering or searching.
const WINDOW: u64 = 64 << 10;
/// Copying this many unwanted bytes costs about as much as another system call.
const WIDEST_GAP: u64 = 4096;
const LONGEST_TABLE: u64 = 64 << 20;
const LONGEST_NAME: usize = 64 << 10;

type LookAt<'a> = &'a mut dyn FnMut(usize, &[u8]) -> Result<()>;

pub struct Source {
    file: Handle,
    length: u64,
    budget: Budget,
    pages: RefCell<Vec<(u64, Vec<u8>)>>,
}

impl Source {
    pub fn open(path: &Path, budget: &Budget) -> io::Result<Self> {
        let metadata = std::fs::metadata(path)?;
        let slots = CACHED_PAGES.min(metadata.len() / PAGE as u64 + 1) as usize;
        Ok(Self {
            file: Handle::open(path, &metadata, &budget.0.open_files)?,
            length: metadata.len(),
            budget: budget.clone(),
            pages: RefCell::new(vec![(u64::MAX, Vec::new()); slots]),
        })
    }

    pub fn identity(&self) -> &Identity {
        &self.file.identity
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Fails unless the file holds all of these bytes.
    pub fn require(&self, offset: u64, size: u64) -> Result<Range<u64>> {
        match offset.checked_add(size) {
            Some(end) if end <= self.length => Ok(offset..end),
            _ => Err(Error(format!(
                "it is cut short or damaged (it refers to data beyond its {} bytes)",
                self.length
            ))),
        }
    }

    /// The bytes from `offset` to the end of their page.
    fn page(&self, offset: u64) -> Result<RefMut<'_, [u8]>> {
        self.require(offset, 1)?;
        let (number, mut pages) = (offset / PAGE as u64, self.pages.borrow_mut());
        let slot = (number % CACHED_PAGES) as usize;
        let (held, bytes) = &mut pages[slot];
        let start = number * PAGE as u64;
        if *held != number {
            self.budget
                .spend(if bytes.is_empty() { PAGE } else { PAGE / 8 })?;
            let size = (self.length - start).min(PAGE as u64) as usize;
            if bytes.len() != size {
                *bytes = vec![0; size];
            }
            *held = u64::MAX;
            self.file.read_into(start, bytes)?;
            *held = number;
        }
        Ok(RefMut::map(pages, |pages| {
            &mut pages[slot].1[(offset - start) as usize..]
        }))
    }

    pub fn bytes(&self, offset: u64, size: u64) -> Result<Vec<u8>> {
        self.require(offset, size)?;
        if size > LONGEST_TABLE {
            return Err(damaged(format_args!("it claims a table of {size} bytes")));
        }
        self.budget.spend(size as usize)?;
        let mut bytes = vec![0; size as usize];
        self.file.read_into(offset, &mut bytes)?;
        Ok(bytes)
    }

    /// Shows `look` at least `size` bytes, from the cache unless they span two pages.
    pub(super) fn with_record(
        &self,
        offset: u64,
        size: usize,
        look: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        self.budget.spend(size.max(16))?;
        let page = self.page(offset)?;
        if page.len() >= size {
            look(&page)
        } else {
            look(&self.bytes(offset, size as u64)?)
        }
        Ok(())
    }

    pub fn value<T: Pod>(&self, offset: u64) -> Result<T> {
        const { assert!(align_of::<T>() == 1, "a record may start at any byte") };
        let mut value = None;
        self.with_record(offset, size_of::<T>(), &mut |bytes| {
            if let Ok((first, _)) = object::from_bytes::<T>(bytes) {
                value = Some(*first);
            }
        })?;
        match value {
            Some(value) => Ok(value),
            None => Err(damaged("a misplaced record")),
        }
    }

    /// Entry `index` of the array at `offset`.
    pub fn entry<T: Pod>(&self, offset: u64, index: u64) -> Result<T> {
        self.value(offset.saturating_add(index.saturating_mul(size_of::<T>() as u64)))
    }

    pub fn array<T: Pod>(&self, offset: u64, count: u64) -> Result<Vec<T>> {
        let bytes = self.bytes(offset, count.saturating_mul(size_of::<T>() as u64))?;
        object::slice_from_all_bytes(&bytes)
            .map(<[T]>::to_vec)
            .map_err(|()| damaged("a misplaced table"))
    }

    pub fn c_string(&self, offset: u64) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < LONGEST_NAME {
            let page = self.page(offset.saturating_add(text.len() as u64))?;
            let end = CStr::from_bytes_until_nul(&page);
            text.extend_from_slice(end.as_ref().map_or(&page, |end| end.to_bytes()));
            if end.is_ok() && text.len() < LONGEST_NAME {
                self.budget.spend(text.len() + 128)?;
                return Ok(text);
            }
        }
        Err(damaged("a name without an end"))
    }

    fn with_window<T>(
        &self,
        range: Range<u64>,
        look: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let (mut window, size) = (
            self.budget.0.window.take(),
            (range.end - range.start) as usize,
        );
        if window.len() < size {
            window = vec![0; size.max(2 * WINDOW as usize)];
        }
        self.file.read_into(range.start, &mut window[..size])?;
        let seen = look(&window[..size]);
        self.budget.0.window.set(window);
        seen
    }

    /// Shows `look` each tag with the bytes from its offset on: at least `size`, unless the file
    /// ends first. Going through the file in order takes far fewer reads than asking for each place alone.
    pub(super) fn gather<T: Copy>(
        &self,
        places: Vec<(u64, T)>,
        size: usize,
        mut look: impl FnMut(T, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let numbered = places
            .iter()
            .enumerate()
            .map(|(number, place)| (place.0, number))
            .collect();
        self.gather_numbered(numbered, size, &mut |number, bytes| {
            look(places[number].1, bytes)
        })
    }

    /// Not generic, because every user would compile each copy.
    fn gather_numbered(
        &self,
        mut places: Vec<(u64, usize)>,
        size: usize,
        look: LookAt,
    ) -> Result<()> {
        places.sort_unstable_by_key(|place| place.0);
        let mut rest = places.as_slice();
        while let Some(&(start, _)) = rest.first() {
            let is_near = |pair: &&[(u64, usize)]| {
                pair[1].0 - pair[0].0 <= WIDEST_GAP && pair[1].0 - start <= WINDOW
            };
            let (near, later) = rest.split_at(1 + rest.windows(2).take_while(is_near).count());
            let last = self.require(near[near.len() - 1].0, 1)?.start;
            let end = self.length.min(last + size as u64);
            self.budget
                .spend(128 + (end - start) as usize / 16 + 16 * near.len())?;
            self.with_window(start..end, |bytes| {
                near.iter()
                    .try_for_each(|&(offset, tag)| look(tag, &bytes[(offset - start) as usize..]))
            })?;
            rest = later;
        }
        Ok(())
    }

    /// The offset of the first `needle` in `range`. None also once the budget is spent.
    pub fn find(&self, range: Range<u64>, needle: &[u8]) -> Option<u64> {
        let end = range.end.min(self.length);
        for start in (range.start..end).step_by(WINDOW as usize) {
            self.budget.spend(WINDOW as usize / 64).ok()?;
            let overlapping = start..end.min(start + WINDOW + needle.len() as u64);
            if let Some(at) = self
                .with_window(overlapping, |bytes| Ok(position(bytes, needle)))
                .ok()?
            {
                return Some(start + at as u64);
            }
        }
        None
    }
}

/// Looks for the needle's rarest byte with `skip_until`, which is optimised even when this crate is not.
pub fn position(haystack: &[u8], needle: &[u8]) -> Option<usize> {
    const COMMONEST_FIRST: &[u8] = b"\0 \xff\x01eatinrsol_.dcumpf0123gbh\nvxy";
    let rarity = |byte: &u8| {
        COMMONEST_FIRST
            .iter()
            .position(|common| common == byte)
            .unwrap_or(usize::MAX)
    };
    let rarest = (0..needle.len()).max_by_key(|&at| rarity(&needle[at]))?;
    let mut rest = haystack.get(rarest..)?;
    while !rest.is_empty() {
        rest.skip_until(needle[rarest]).ok()?;
        let at = haystack.len() - rest.len() - 1 - rarest;
        if haystack[at] == needle[0] && haystack[at..].starts_with(needle) {
            return Some(at);
        }
    }
    None
}
