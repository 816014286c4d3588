//! Reads a TorchScript flatbuffer. The field numbers are those of PyTorch's `mobile_bytecode.fbs`.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use scroll::{LE, Pread};

use crate::content::{ModelError, Operator, Script};
use crate::files::code;
use crate::files::code::{SavedData, Source};

const MODULE_STATE: usize = 3;
const MODULE_VALUES: usize = 4;
const MODULE_STORAGES: usize = 6;
const MODULE_TYPES: usize = 7;
const MODULE_SOURCES: usize = 8;
const FUNCTION_OPERATORS: usize = 2;
const KIND_BOOL: u8 = 2;
const KIND_OBJECT: u8 = 10;
const KIND_FUNCTION: u8 = 16;
/// The most bytes to read. Tables may share their contents, so a small file can describe a huge tree.
const MOST_WORK: usize = 64 << 20;

/// A flatbuffer. Its methods work with file offsets, and return `None` if an offset points outside the file.
struct Buffer<'a> {
    bytes: &'a [u8],
    work: Cell<usize>,
}

impl<'a> Buffer<'a> {
    fn spend(&self, amount: usize) -> Option<()> {
        self.work.set(self.work.get().saturating_add(amount));
        (self.work.get() <= MOST_WORK).then_some(())
    }

    fn word(&self, at: usize) -> Option<usize> {
        self.spend(4)?;
        Some(self.bytes.pread_with::<u32>(at, LE).ok()? as usize)
    }

    fn follow(&self, at: usize) -> Option<usize> {
        at.checked_add(self.word(at)?)
    }

    /// Returns the offset of a table's field. The inner `None` means that the field has its default value.
    fn field(&self, table: usize, number: usize) -> Option<Option<usize>> {
        let back: i32 = self.bytes.pread_with(table, LE).ok()?;
        let layout = table.checked_add_signed(-(back as isize))?;
        let short = |at: usize| self.bytes.pread_with::<u16>(at, LE).ok().map(usize::from);
        let slot = 4 + 2 * number;
        let offset = match slot < short(layout)? {
            true => short(layout + slot)?,
            false => 0,
        };
        Some((offset != 0).then_some(table + offset))
    }

    fn number(&self, table: usize, number: usize) -> Option<usize> {
        self.field(table, number)?
            .map_or(Some(0), |at| self.word(at))
    }

    /// Returns the offset and the number of a vector's items.
    fn vector(&self, table: usize, number: usize, width: usize) -> Option<(usize, usize)> {
        let Some(at) = self.field(table, number)? else {
            return Some((0, 0));
        };
        let head = self.follow(at)?;
        let count = self.word(head)?;
        self.bytes
            .get(head + 4..)?
            .get(..count.checked_mul(width)?)?;
        Some((head + 4, count))
    }

    fn each<T>(
        &self,
        table: usize,
        number: usize,
        item: impl Fn(usize) -> Option<T>,
    ) -> Option<Vec<T>> {
        let (start, count) = self.vector(table, number, 4)?;
        (0..count).map(|index| item(start + 4 * index)).collect()
    }

    fn tables(&self, table: usize, number: usize) -> Option<Vec<usize>> {
        self.each(table, number, |at| self.follow(at))
    }

    fn text_at(&self, head: usize) -> Option<&'a [u8]> {
        let text = self
            .bytes
            .get(head.checked_add(4)?..)?
            .get(..self.word(head)?)?;
        self.spend(text.len()).map(|()| text)
    }

    fn text(&self, table: usize, number: usize) -> Option<&'a [u8]> {
        self.field(table, number)?
            .map_or(Some(&[]), |at| self.text_at(self.follow(at)?))
    }

    fn string(&self, table: usize, number: usize) -> Option<String> {
        Some(String::from_utf8_lossy(self.text(table, number)?).into_owned())
    }

    /// Returns the offset of an `IValue`'s contents, if the value is of this kind.
    fn value(&self, table: usize, kind: u8) -> Option<usize> {
        let is_of_kind = *self.bytes.get(self.field(table, 0)??)? == kind;
        self.follow(self.field(table, 1)?.filter(|_| is_of_kind)?)
    }
}

#[derive(Default)]
struct Module<'a> {
    sources: Vec<(String, &'a [u8])>,
    /// The operators in the module's bytecode. A file for the lite interpreter has bytecode but no sources.
    operators: BTreeMap<String, Operator>,
    top_class: Option<String>,
    classes_in_training: BTreeSet<String>,
}

pub fn script(bytes: &[u8]) -> Result<Script, ModelError> {
    let buffer = Buffer {
        bytes,
        work: Cell::new(0),
    };
    let module = module(&buffer).filter(|_| buffer.spend(0).is_some());
    let module = module.ok_or_else(|| match buffer.spend(0) {
        Some(()) => ModelError::damaged("it is cut short, or its flatbuffer is unreadable"),
        None => ModelError::PastLimit(format!("{} MiB of tables", MOST_WORK >> 20)),
    })?;
    if module.sources.is_empty() {
        return Ok(Script {
            operators: code::within_limit(module.operators.into_values())?,
            ..Script::default()
        });
    }
    code::require_within_limit(module.sources.iter().map(|(_, text)| text.len() as u64))?;
    let sources = module.sources.into_iter();
    let sources = sources.map(|(name, text)| Source::new(name, text));
    let saved = SavedData {
        top_class: module.top_class,
        classes_in_training: &|| module.classes_in_training.clone(),
        constants_with_axes: &Vec::new,
        place_of: &|_| None,
    };
    code::examine(&Vec::from_iter(sources), &saved)
}

fn module<'a>(buffer: &Buffer<'a>) -> Option<Module<'a>> {
    let (root, mut module) = (buffer.follow(0)?, Module::default());
    for storage in buffer.tables(root, MODULE_STORAGES)? {
        buffer.vector(storage, 0, 1)?;
    }
    for file in buffer.tables(root, MODULE_SOURCES)? {
        let source = (buffer.string(file, 0)?, buffer.text(file, 1)?);
        module.sources.push(source);
    }
    let values = buffer.tables(root, MODULE_VALUES)?;
    let types = buffer.tables(root, MODULE_TYPES)?;
    let top = buffer.number(root, MODULE_STATE)?;
    for (index, &value) in values.iter().enumerate() {
        // This detects a truncated file: the first value is written first, and so is at the very end of the file.
        buffer.field(value, 0)?;
        if let Some(function) = buffer.value(value, KIND_FUNCTION) {
            for operator in buffer.tables(function, FUNCTION_OPERATORS)? {
                let name = buffer.string(operator, 0)?;
                module
                    .operators
                    .extend(Operator::named(&name).map(|operator| (name, operator)));
            }
        } else if let Some(object) = buffer.value(value, KIND_OBJECT) {
            let class = *types.get(buffer.number(object, 0)?)?;
            if index == top {
                module.top_class = Some(buffer.string(class, 0)?);
            }
            if is_training(buffer, object, class, &values) == Some(true) {
                module.classes_in_training.insert(buffer.string(class, 0)?);
            }
        }
    }
    module.top_class.is_some().then_some(module)
}

fn is_training(buffer: &Buffer, object: usize, class: usize, values: &[usize]) -> Option<bool> {
    let names = buffer.each(class, 2, |at| buffer.text_at(buffer.follow(at)?))?;
    let position = names.iter().position(|name| name == b"training")?;
    let index = *buffer
        .each(object, 2, |at| buffer.word(at))?
        .get(position)?;
    let flag = buffer.value(*values.get(index)?, KIND_BOOL)?;
    Some(*buffer.bytes.get(flag)? != 0)
}
