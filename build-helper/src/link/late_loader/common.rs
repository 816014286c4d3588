// The late loader runs before `main`, in the user's program. It may call the system, but not Rust's own libraries.
// It therefore must not allocate, format or panic, and uses no indexing.

use core::ffi::c_void;

type Pointer = *const c_void;

const CAPACITY: usize = 4352;

/// Text in the system's own encoding, with a NUL after it. Text that does not fit is cut off.
struct Text {
    units: [Unit; CAPACITY],
    length: usize,
}

impl Text {
    fn of(parts: &[&[u8]]) -> Self {
        let mut text = Self {
            units: [0; CAPACITY],
            length: 0,
        };
        parts.iter().for_each(|part| text.push_utf8(part));
        text
    }

    fn push(&mut self, units: &[Unit]) {
        for &unit in units {
            if let Some([place, _, ..]) = self.units.get_mut(self.length..) {
                *place = unit;
                self.length += 1;
            }
        }
    }

    fn units(&self) -> &[Unit] {
        self.units.get(..self.length).unwrap_or_default()
    }

    fn as_ptr(&self) -> *const Unit {
        self.units.as_ptr()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Switch {
    On,
    Off,
    Auto,
}

/// Splits text at the first `separator`. Without one, the second half is empty.
fn split(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let at = text
        .iter()
        .position(|&byte| byte == separator)
        .unwrap_or(text.len());
    (
        text.get(..at).unwrap_or_default(),
        text.get(at + 1..).unwrap_or_default(),
    )
}

/// Returns the load list's values for a key. A NUL follows each of them in memory.
fn values(key: &'static [u8]) -> impl Iterator<Item = &'static [u8]> {
    // `bundle` rewrites the list, so the compiler must not assume its contents.
    let mut rest: &[u8] = core::hint::black_box(&LOAD_LIST);
    let strings = core::iter::from_fn(move || {
        let string;
        (string, rest) = split(rest, 0);
        (!string.is_empty()).then_some(split(string, b'='))
    });
    strings.filter_map(move |(own, value)| (own == key).then_some(value))
}

fn value(key: &'static [u8]) -> &'static [u8] {
    values(key).next().unwrap_or_default()
}

fn report(parts: &[&[u8]], rest: &Text) {
    let mut line = Text::of(&[b"torch-link-guard: "]);
    parts.iter().for_each(|part| line.push_utf8(part));
    line.push(rest.units());
    line.push_utf8(b"\n");
    print_error(&line);
}

/// Reads the switch, ignoring case, spaces and quotes.
fn switch() -> Switch {
    let text = variable(&Text::of(&[SWITCH])).unwrap_or_else(|| Text::of(&[]));
    let is_any = |words: &[&[u8]]| {
        words.iter().any(|word| {
            let units = text.units().iter().map(|&unit| u32::from(unit));
            let letters =
                units.filter(|&unit| unit > 32 && unit != b'"'.into() && unit != b'\''.into());
            letters
                .map(|unit| unit | 32)
                .eq(word.iter().map(|&byte| u32::from(byte)))
        })
    };
    if is_any(&[b"on", b"1", b"true", b"yes"]) {
        return Switch::On;
    } else if is_any(&[b"off", b"0", b"false", b"no"]) {
        return Switch::Off;
    } else if !is_any(&[b"auto", b""]) {
        report(
            &[
                SWITCH,
                b" is ignored, because it should be on, off or auto, and is ",
            ],
            &text,
        );
    }
    Switch::Auto
}

/// Returns the path of a file in the backend's folder, or with an empty `name` that of the folder.
fn in_backend_folder(core: Pointer, name: &[u8]) -> Text {
    let (core, folder, mut path) = (path_of(core), value(b"folder"), Text::of(&[]));
    let end = core
        .units()
        .iter()
        .rposition(|&unit| unit == SEPARATOR)
        .map_or(0, |at| at + 1);
    path.push(core.units().get(..end).unwrap_or_default());
    for part in [folder, if folder.is_empty() { b"" } else { b"/" }, name] {
        path.push_utf8(part);
    }
    path.units
        .iter_mut()
        .filter(|unit| **unit == Unit::from(b'/'))
        .for_each(|unit| *unit = SEPARATOR);
    path
}

/// Compares a bundle's files with their listed sizes. Opening a library that is cut short would crash the program.
fn check_sizes(core: Pointer) -> Result<(), Text> {
    for (digits, name) in values(b"file").map(|file| split(file, b' ')) {
        let add = |size: u64, digit: &u8| size.wrapping_mul(10).wrapping_add((digit & 15).into());
        let mut path = in_backend_folder(core, name);
        let fault: &[u8] = match size_of_file(&path) {
            Some(size) if size == digits.iter().fold(0, add) => continue,
            Some(_) => b" is damaged or from another bundle, since its size has changed",
            None => b" is missing or cannot be read",
        };
        path.push_utf8(fault);
        return Err(path);
    }
    Ok(())
}

/// Opens the listed libraries. The error is the cause of a failure.
fn load_backend(core: Pointer) -> Result<(), Text> {
    check_sizes(core)?;
    for library in values(b"library") {
        match library {
            // A second copy of the backend would register its kernels again, which ends the program.
            [b'.', b'/', name @ ..] if loaded(&Text::of(&[name])).is_some() => {}
            [b'.', b'/', name @ ..] => open(&in_backend_folder(core, name))?,
            _ => open(&Text::of(&[library]))?,
        }
    }
    // libtorch makes placeholder hooks of its own if it is asked before the backend has registered the real ones.
    // Asking for them does not touch the GPU.
    let Some(function) = symbol(core, value(b"hooks")) else {
        return Ok(());
    };
    // SAFETY: the function takes nothing, and returns an object that starts with its virtual table.
    let table =
        unsafe { *core::mem::transmute::<Pointer, extern "C" fn() -> *const Pointer>(function)() };
    match file_containing(table) == file_containing(function) {
        true => Err(Text::of(&[
            b"a library asked libtorch about the GPU before the backend was loaded",
        ])),
        false => Ok(()),
    }
}

/// Only the constructor's entry refers to this function, and only this function to the load list. A linker that drops
/// the entry therefore drops the list, which is how the check after the link notices.
extern "C" fn construct() {
    // A linker script that discards the entry but keeps this function fails on this reference.
    core::hint::black_box(&CONSTRUCTOR);
    let (cause_variable, switch) = (Text::of(&[CAUSE]), switch());
    // A parent process may have left its own failure there.
    if variable(&cause_variable).is_some() {
        set_variable(&cause_variable, None);
    }
    if switch == Switch::Off {
        return;
    }
    let result = match loaded(&Text::of(&[value(b"core")])) {
        Some(core) => with_library_folder(&in_backend_folder(core, b""), || {
            let is_wanted = switch == Switch::On
                || values(b"driver").any(|name| has_driver_file(&Text::of(&[name])));
            is_wanted.then(|| load_backend(core))
        }),
        None => Some(Err(Text::of(&[value(b"core"), b" is not loaded"]))),
    };
    let Some(Err(cause)) = result else { return };
    if switch == Switch::On {
        report(
            &[
                SWITCH,
                b" is on, but the ",
                value(b"backend"),
                b" backend did not load: ",
            ],
            &cause,
        );
        exit_with_failure();
    }
    report(
        &[
            b"using the CPU, because the ",
            value(b"backend"),
            b" backend did not load: ",
        ],
        &cause,
    );
    set_variable(&cause_variable, Some(&cause));
}
