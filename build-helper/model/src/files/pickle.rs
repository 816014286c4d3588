//! The part of Python's pickle format that libtorch writes. Nothing in it is ever run.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

/// The most opcodes that [`value`] reads, which bounds its memory.
const MOST_STEPS_FOR_VALUE: usize = 1 << 20;
/// The most opcodes that [`classes_in_training`] and [`gpu_of_storages`] read, which bounds their time.
const MOST_STEPS_FOR_FLAGS: usize = 4 << 20;
const DEEPEST_VALUE: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step<'a> {
    Number(u64),
    Float(f64),
    Text(&'a [u8]),
    /// A module and a name, each on a line.
    Global(&'a [u8]),
    Put(u64),
    Get(u64),
    /// An opcode whose operand, if it has one, is of no interest.
    Other(u8),
}

/// Decodes the opcodes, up to the first one that libtorch would not write.
fn steps(mut rest: &[u8]) -> impl Iterator<Item = Step<'_>> {
    fn number(rest: &mut &[u8], width: usize) -> Option<u64> {
        let bytes = rest.split_off(..width)?.iter().rev();
        Some(bytes.fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
    fn counted<'a>(rest: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
        let length = usize::try_from(number(rest, width)?).ok()?;
        rest.split_off(..length)
    }
    std::iter::from_fn(move || {
        let (opcode, rest) = (*rest.split_off_first()?, &mut rest);
        Some(match opcode {
            b'K' => Step::Number(number(rest, 1)?),
            b'M' => Step::Number(number(rest, 2)?),
            b'J' => Step::Number(number(rest, 4)?),
            b'X' => Step::Text(counted(rest, 4)?),
            0x8d => Step::Text(counted(rest, 8)?),
            b'q' => Step::Put(number(rest, 1)?),
            b'r' => Step::Put(number(rest, 4)?),
            b'h' => Step::Get(number(rest, 1)?),
            b'j' => Step::Get(number(rest, 4)?),
            b'c' => {
                let lines = rest.split_inclusive(|&byte| byte == b'\n').take(2);
                Step::Global(rest.split_off(..lines.map(<[u8]>::len).sum())?)
            }
            0x80 => number(rest, 1).map(|_| Step::Other(opcode))?,
            b'G' => Step::Float(f64::from_bits(number(rest, 8)?.swap_bytes())),
            0x8a => counted(rest, 1).map(|_| Step::Other(opcode))?,
            b'('
            | b')'
            | b']'
            | b'}'
            | b'N'
            | b'Q'
            | b'R'
            | b'a'
            | b'b'
            | b'e'
            | b's'
            | b't'
            | b'u'
            | 0x81
            | 0x85..=0x89 => Step::Other(opcode),
            _ => return None,
        })
    })
}

fn class_name(global: &[u8]) -> String {
    String::from_utf8_lossy(global.trim_ascii_end()).replace('\n', ".")
}

/// Returns the class of the pickled object.
pub(crate) fn top_class(pickle: &[u8]) -> Option<String> {
    steps(pickle).take(2).find_map(|step| match step {
        Step::Global(name) => Some(class_name(name)),
        _ => None,
    })
}

/// Returns the classes that have an object whose `training` is true. An attention layer does not count
/// if its dropout rate, which is in the pickle and not in its code, is zero.
pub(crate) fn classes_in_training(pickle: &[u8]) -> BTreeSet<String> {
    const NEW_OBJECT: Step = Step::Other(0x81);
    const END_OF_OBJECT: Step = Step::Other(b'b');
    const TRUE: Step = Step::Other(0x88);
    const TRAINING: Step = Step::Text(b"training");
    const DROPOUT: Step = Step::Text(b"dropout");
    let (mut memo, mut found) = (HashMap::new(), BTreeSet::new());
    // For each unfinished object, this has its class and whether it counts as being in training.
    let mut open: Vec<(&[u8], bool)> = Vec::new();
    let (mut last, mut global) = (Step::Other(0), &[][..]);
    for step in steps(pickle).take(MOST_STEPS_FOR_FLAGS) {
        let step = match step {
            Step::Put(index) => {
                if matches!(last, Step::Global(_) | TRAINING | DROPOUT) {
                    memo.insert(index, last);
                }
                continue;
            }
            Step::Get(index) => memo.get(&index).copied().unwrap_or(step),
            _ => step,
        };
        match (last, step, open.last_mut()) {
            (_, Step::Global(name), _) => global = name,
            (_, NEW_OBJECT, _) => open.push((global, false)),
            (_, END_OF_OBJECT, _) => found.extend(open.pop().filter(|&(_, counts)| counts)),
            (TRAINING, TRUE, Some((_, counts))) => *counts = true,
            (DROPOUT, Step::Float(0.0), Some((class, counts))) => {
                *counts &= !class.ends_with(b"\nMultiheadAttention\n")
            }
            _ => {}
        }
        last = step;
    }
    found
        .into_iter()
        .map(|(class, _)| class_name(class))
        .collect()
}

/// Returns the first device other than the CPU that a tensor's storage was saved on.
/// A storage is a tuple that ends in its device and its size, followed by `BINPERSID`.
pub(crate) fn gpu_of_storages(pickle: &[u8]) -> Option<String> {
    let is_gpu = |text: &[u8]| {
        [&b"cuda"[..], b"xpu", b"mps"]
            .iter()
            .any(|kind| text.len() < 16 && text.starts_with(kind))
    };
    let (mut memo, mut recent) = (HashMap::new(), [Step::Other(0); 3]);
    for step in steps(pickle).take(MOST_STEPS_FOR_FLAGS) {
        let step = match (recent, step) {
            ([Step::Text(device), _, Step::Other(b't')], Step::Other(b'Q')) if is_gpu(device) => {
                return Some(String::from_utf8_lossy(device).into_owned());
            }
            ([.., Step::Text(text)], Step::Put(index)) if is_gpu(text) => {
                memo.insert(index, Step::Text(text));
                continue;
            }
            (_, Step::Put(_)) => continue,
            (_, Step::Get(index)) => memo.get(&index).copied().unwrap_or(step),
            _ => step,
        };
        recent = [recent[1], recent[2], step];
    }
    None
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Number(u64),
    Text(&'a [u8]),
    /// A tuple or a list, or the arguments of a call, with how deeply they nest.
    Items(Rc<[Value<'a>]>, u8),
    Other,
}

impl<'a> Value<'a> {
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Items(items, _) => items,
            _ => &[],
        }
    }

    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }

    fn of(items: Vec<Self>) -> Option<Self> {
        let depth = |item: &Self| match item {
            Self::Items(_, depth) => *depth,
            _ => 0,
        };
        let depth = items.iter().map(depth).max().unwrap_or(0) + 1;
        (depth <= DEEPEST_VALUE).then(|| Self::Items(items.into(), depth))
    }
}

/// Evaluates a pickle, and returns its final stack. For libtorch's own records, that may be several values.
pub fn value(pickle: &[u8]) -> Option<Vec<Value<'_>>> {
    let (mut stack, mut marks) = (Vec::<Value>::new(), Vec::new());
    let mut memo = HashMap::new();
    for (count, step) in steps(pickle).enumerate() {
        if count > MOST_STEPS_FOR_VALUE {
            return None;
        }
        let mut from = |start: Option<usize>| {
            start
                .filter(|&start| start <= stack.len())
                .map(|start| stack.split_off(start))
        };
        let new = match step {
            Step::Number(number) => Value::Number(number),
            Step::Text(text) => Value::Text(text),
            Step::Get(index) => memo.get(&index).cloned()?,
            Step::Put(index) => {
                memo.insert(index, stack.last()?.clone());
                continue;
            }
            Step::Other(0x80 | b'Q') => continue,
            Step::Other(b'(') => {
                marks.push(stack.len());
                continue;
            }
            Step::Other(b')' | b']') => Value::of(Vec::new())?,
            Step::Other(b't') => Value::of(from(marks.pop())?)?,
            // libtorch fills a list or a dictionary in one step, so the empty one on the stack can be replaced.
            Step::Other(b'e' | b'u') => {
                let items = from(marks.pop())?;
                stack.pop()?;
                Value::of(items)?
            }
            Step::Other(opcode @ 0x85..=0x87) => {
                let start = stack.len().checked_sub(usize::from(opcode - 0x84))?;
                Value::of(stack.split_off(start))?
            }
            Step::Other(b'R' | b'b' | 0x81) => {
                let arguments = stack.pop()?;
                stack.pop()?;
                arguments
            }
            Step::Other(b'a' | b's') => return None,
            Step::Float(_) | Step::Global(_) | Step::Other(_) => Value::Other,
        };
        stack.push(new);
    }
    Some(stack)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_flag_belongs_to_its_own_object_also_through_the_memo() {
        let pickle = b"\x80\x02c__torch__\nNet\nq\0)\x81}(X\x08\0\0\0trainingq\x01\x89\
            X\x01\0\0\0ac__torch__.nn\nDropout\nq\x02)\x81}(h\x01\x88ub\
            X\x01\0\0\0bc__torch__.nn\nLinear\nq\x03)\x81}(h\x01\x89ubub.";
        assert_eq!(top_class(pickle).unwrap(), "__torch__.Net");
        assert_eq!(
            Vec::from_iter(classes_in_training(pickle)),
            ["__torch__.nn.Dropout"]
        );
    }

    #[test]
    fn a_value_that_nests_without_end_is_refused() {
        let nested = |depth| [&b")"[..], &vec![0x85; depth]].concat();
        assert!(value(&nested(8)).is_some() && value(&nested(100_000)).is_none());
    }
}
