//! Reads an AOTInductor package: a shared library for each model, with metadata and GPU code.

use std::collections::{BTreeMap, HashMap};

use goblin::elf::Elf;
use goblin::elf::header::EI_ABIVERSION;
use serde_core::Deserialize;
use serde_json::value::RawValue;
use torch_link_guard_loader::binary::MappedFile;

use crate::content::{ModelError, Operator, Package, Part};
use crate::fatbin::{Kernel, Reach};
use crate::files::archive::{Archive, Entry};
use crate::files::code;
use crate::{Capability, fatbin};

const FOLDER: &str = "aotinductor/";
const MOST_MODELS: usize = 64;
const LONGEST_JSON: u64 = 16 << 20;

/// A JSON object whose members are parsed only when they are needed, so that the rest takes no memory.
type Object<'a> = HashMap<String, &'a RawValue>;

#[derive(Default)]
struct Metadata {
    device: Option<String>,
    instructions: String,
    capability: String,
}

/// Reads an AOTInductor package. Returns `None` for an archive without compiled code.
pub fn compiled(archive: &Archive, file: &MappedFile) -> Result<Option<Package>, ModelError> {
    let mut models = BTreeMap::<&str, Vec<&Entry>>::new();
    // Before PyTorch 2.8 there was no top folder, so `Archive` has stripped `data` in its place.
    for entry in archive
        .with_prefix(&format!("data/{FOLDER}"))
        .chain(archive.with_prefix(FOLDER))
    {
        let below = entry.name.split_once(FOLDER).map_or("", |(_, rest)| rest);
        if let Some((model, _)) = below.split_once('/').filter(|(_, name)| !name.is_empty()) {
            models.entry(model).or_default().push(entry);
        }
    }
    if models.len() > MOST_MODELS {
        return Err(ModelError::PastLimit(format!("{MOST_MODELS} models")));
    }
    let (mut parts, mut operators) = (Vec::new(), BTreeMap::new());
    for (name, entries) in &models {
        parts.push(part(archive, file, name, entries)?);
        // The operators that a library calls are listed in a JSON file with the library's name.
        let name = library(entries).and_then(|library| library.name.rsplit_once('.'));
        if let Some(entry) = name.and_then(|(name, _)| archive.entry(&format!("{name}.json"))) {
            for operator in read_json(archive, entry, called_operators)? {
                operators.insert(operator.to_string(), operator);
            }
        }
    }
    let operators = code::within_limit(operators.into_values())?;
    Ok((!parts.is_empty()).then_some(Package { parts, operators }))
}

fn with_suffix<'a>(entries: &[&'a Entry], end: &str) -> impl Iterator<Item = &'a Entry> {
    let all = entries.iter().copied();
    all.filter(move |entry| entry.name.ends_with(end))
}

fn library<'a>(entries: &[&'a Entry]) -> Option<&'a Entry> {
    [".wrapper.so", ".so", ".pyd"]
        .into_iter()
        .find_map(|end| with_suffix(entries, end).next())
}

fn read_json<T>(
    archive: &Archive,
    entry: &Entry,
    read: fn(&Object) -> serde_json::Result<T>,
) -> Result<T, ModelError> {
    if entry.size > LONGEST_JSON {
        return Err(ModelError::PastLimit(format!(
            "{} MiB of JSON",
            LONGEST_JSON >> 20
        )));
    }
    serde_json::from_str(&String::from_utf8_lossy(&archive.contents(entry)?))
        .and_then(|object| read(&object))
        .map_err(|error| entry.flaw(&error.to_string()))
}

/// Parses one member of an object. A missing member counts as `null`.
fn member<'a, T: Deserialize<'a>>(object: &Object<'a>, key: &str) -> serde_json::Result<T> {
    serde_json::from_str(object.get(key).map_or("null", |value| value.get()))
}

fn metadata(object: &Object) -> serde_json::Result<Metadata> {
    let text = |key: &str| member::<Option<String>>(object, key);
    Ok(Metadata {
        device: text("AOTI_DEVICE_KEY")?,
        instructions: text("AOTI_CPU_ISA")?.unwrap_or_default(),
        capability: text("AOTI_COMPUTE_CAPABILITY")?.unwrap_or_default(),
    })
}

fn called_operators(object: &Object) -> serde_json::Result<Vec<Operator>> {
    let mut operators = Vec::new();
    for call in member::<Option<Vec<&RawValue>>>(object, "nodes")?.unwrap_or_default() {
        let node: Object = member(&serde_json::from_str(call.get())?, "node")?;
        let metadata: Option<Object> = member(&node, "metadata")?;
        if let Some(operator) = Operator::named(&member::<String>(&node, "target")?) {
            operators.push(Operator {
                is_from_python: metadata
                    .is_some_and(|keys| keys.contains_key("torch_library_custom_op")),
                ..operator
            });
        }
    }
    Ok(operators)
}

fn part(
    archive: &Archive,
    file: &MappedFile,
    name: &str,
    entries: &[&Entry],
) -> Result<Part, ModelError> {
    let metadata: Metadata = match with_suffix(entries, "_metadata.json").next() {
        Some(entry) => read_json(archive, entry, metadata)?,
        None => Metadata::default(),
    };
    let library = library(entries);
    if library.is_none() && with_suffix(entries, ".cpp").next().is_none() {
        return Err(entries[0].flaw("its model has no shared library"));
    }
    let mut kernels = Vec::new();
    for entry in with_suffix(entries, ".cubin") {
        kernels.extend(cubin_kernel(&archive.contents(entry)?));
    }
    for entry in with_suffix(entries, ".fatbin") {
        let range = archive.stored_range(entry)?;
        let containers = range.and_then(|range| fatbin::containers(file, range).ok());
        kernels.extend(containers.into_iter().flatten().flatten());
    }
    let has_all_kernels = !kernels.is_empty();
    let is_cuda = metadata.device.as_deref() == Some("cuda");
    if is_cuda && !has_all_kernels {
        kernels.extend(metadata.capability.parse().ok().map(machine_code));
    }
    Ok(Part {
        name: name.to_owned(),
        library: library
            .map(|entry| archive.stored_range(entry))
            .transpose()?
            .flatten(),
        instructions: metadata
            .instructions
            .split_whitespace()
            .map(str::to_owned)
            .collect(),
        device: metadata.device,
        kernels: Kernel::sorted(kernels).unwrap_or_default(),
        has_all_kernels,
    })
}

/// Returns the kernel that Triton compiles for a GPU. It uses a variant such as `sm_90a` wherever there is one.
fn machine_code(capability: Capability) -> Kernel {
    Kernel {
        is_ptx: false,
        capability,
        reach: if capability.major >= 9 {
            Reach::Exact
        } else {
            Reach::General
        },
    }
}

/// Reads a cubin's architecture from its ELF flags. It is the lowest byte before version 8 of CUDA's
/// ABI, and the second byte from then on.
fn cubin_kernel(cubin: &[u8]) -> Option<Kernel> {
    let header = Elf::parse_header(cubin).ok()?;
    let shift = if header.e_ident[EI_ABIVERSION] < 8 {
        0
    } else {
        8
    };
    Some(machine_code(Capability::from_sm(
        header.e_flags >> shift & 0xff,
    )))
}
