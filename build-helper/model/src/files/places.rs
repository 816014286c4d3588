//! Maps an offset in saved code back to its line of Python, through the code's `.debug_pkl` file.

use crate::content::Place;
use crate::files::pickle;
use crate::files::pickle::Value;

/// The most bytes of source text to read for one call.
const LONGEST_TEXT: usize = 1 << 20;

pub fn place_of(debug_records: &[u8], offset: usize) -> Option<Place> {
    let stack = pickle::value(debug_records)?;
    // Since PyTorch 1.13 the texts are in a table, and the records have indices into it.
    let (table, records) = match stack.last()?.items() {
        [Value::Text(_), table, records] => (table.items(), records.items()),
        records => (&[][..], records),
    };
    let starts_before = |record: &&Value| {
        let start = record.items().first().and_then(Value::number);
        start.is_some_and(|start| start <= offset as u64)
    };
    let [_, range, ..] = records.iter().take_while(starts_before).last()?.items() else {
        return None;
    };
    let [source, start, ..] = range.items() else {
        return None;
    };
    let [text, file, first_line] = source.items() else {
        return None;
    };
    let (text, file) = (text_of(text, table), text_of(file, table));
    let in_script = || {
        let before = text.get(..usize::try_from(start.number()?).ok()?)?;
        let line = first_line.number()? + before.matches('\n').count() as u64;
        (!file.is_empty()).then_some(Place { file, line })
    };
    users_frame(&text).or_else(in_script)
}

fn text_of(value: &Value, table: &[Value]) -> String {
    let indices = match value {
        Value::Items(arguments, _) => arguments.first().map_or(&[][..], Value::items),
        single => std::slice::from_ref(single),
    };
    let mut bytes = Vec::new();
    for index in indices {
        let entry = index.number().and_then(|index| table.get(index as usize));
        if let Value::Text(text) = entry.unwrap_or(index)
            && bytes.len() + text.len() <= LONGEST_TEXT
        {
            bytes.extend_from_slice(text);
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns the innermost frame outside PyTorch, or else the innermost of all. A trace records the call
/// stack in place of the source, innermost first, as lines of `file(line): function`.
fn users_frame(text: &str) -> Option<Place> {
    let frame = |line: &str| {
        let (file, number) = line.rsplit_once("): ")?.0.rsplit_once('(')?;
        Some(Place {
            file: file.to_owned(),
            line: number.parse().ok()?,
        })
    };
    let is_pytorchs = |place: &Place| place.file.split(['/', '\\']).any(|part| part == "torch");
    let frames: Vec<Place> = text.lines().map_while(frame).collect();
    let own = frames.iter().find(|place| !is_pytorchs(place));
    own.or(frames.first()).cloned()
}

#[cfg(test)]
mod tests {
    use super::users_frame;

    #[test]
    fn the_innermost_frame_outside_pytorch_is_the_users() {
        let stack = "C:\\env\\torch\\nn\\rnn.py(9): forward\nC:\\a (1)\\net.py(31): forward\nmain.py(2): <module>\n";
        assert_eq!(
            users_frame(stack).unwrap().to_string(),
            "C:\\a (1)\\net.py:31"
        );
        assert_eq!(users_frame("def forward(self, x):\n  return f(1)"), None);
    }
}
