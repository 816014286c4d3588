//! Finds the calls that cross between libtorch and the program's own code by accident.
//!
//! ELF binds a name to its first definition in the process, even for a file that has its own.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use torch_link_guard_loader::binary::{Definition, Import, Symbols};
use torch_link_guard_loader::os::Lookup;
use torch_link_guard_loader::process::{FoundBy, Process};
use torch_link_guard_loader::{Loader, binary, libraries};

use crate::catalog;
use crate::catalog::ProcessExt;

/// Calls that are meant for one object, and bind to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clash {
    pub winner: usize,
    pub loser: usize,
    /// The first object that makes such calls.
    pub caller: usize,
    pub names: Vec<String>,
    /// The loser is libtorch or one of its libraries. Otherwise the winner is.
    pub libtorch_loses: bool,
    /// Whether loading the loser first would take calls from the winner's side, so that no second link can help.
    pub is_mutual: bool,
}

/// The size of the bit filter that saves a hash-table lookup for nearly all of libtorch's exports.
const FILTER_BITS: usize = 1 << 20;

const MOST_CLASHES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Libtorch,
    Program,
}

/// A loaded file that may take part in a clash.
struct Member<'a> {
    index: usize,
    side: Side,
    symbols: &'a dyn Symbols,
}

/// Maps each name that both sides define to the files that define it, in the loader's lookup order.
type Contested<'a> = BTreeMap<Vec<u8>, Vec<&'a Member<'a>>>;

pub fn read(loader: &Loader) -> Vec<Clash> {
    let process = loader.process();
    if process.platform.os.conventions().lookup != Lookup::Everywhere
        || process.libtorch().is_none()
    {
        return Vec::new();
    }
    let members = members(loader);
    // Symbol tables that cannot be read are reported by another rule.
    contested(&members)
        .and_then(|contested| clashes(loader, &members, &contested))
        .unwrap_or_default()
}

fn members(loader: &Loader) -> Vec<Member<'_>> {
    let process = loader.process();
    let member = |(index, is_inside): (usize, bool)| {
        let object = &process.objects[index];
        let is_neutral = catalog::is_common_runtime(&object.stem)
            || is_inside && libraries::distribution_package(&object.stem).is_some();
        let binary = loader
            .binary(index)
            .filter(|_| object.timing.is_before_main() && !is_neutral)?;
        let side = if is_inside {
            Side::Libtorch
        } else {
            Side::Program
        };
        Some(Member {
            index,
            side,
            symbols: binary.symbols().ok()?,
        })
    };
    process
        .in_libtorch()
        .into_iter()
        .enumerate()
        .filter_map(member)
        .collect()
}

fn contested<'a>(members: &'a [Member<'a>]) -> binary::Result<Contested<'a>> {
    let of_side = |side: Side| members.iter().filter(move |member| member.side == side);
    let mut by_hash = HashMap::<u32, Vec<(&Member, Definition)>>::new();
    for member in of_side(Side::Program) {
        for definition in member.symbols.definitions(&|_| true)? {
            by_hash
                .entry(definition.hash)
                .or_default()
                .push((member, definition));
        }
    }
    let mut contested = Contested::new();
    if by_hash.is_empty() {
        return Ok(contested);
    }
    let (mut filter, bit) = (vec![0_u8; FILTER_BITS / 8], |hash: u32| {
        (hash >> 1) as usize % FILTER_BITS
    });
    by_hash
        .keys()
        .for_each(|&hash| filter[bit(hash) / 8] |= 1 << (bit(hash) % 8));
    let is_wanted = |hash: u32| {
        filter[bit(hash) / 8] >> (bit(hash) % 8) & 1 == 1 && by_hash.contains_key(&hash)
    };
    for member in of_side(Side::Libtorch) {
        for definition in member.symbols.definitions(&is_wanted)? {
            let name = member.symbols.name_of(definition)?;
            for &(program_member, other) in &by_hash[&definition.hash] {
                if !catalog::is_meant_to_be_shared(&name)
                    && program_member.symbols.name_of(other)? == name
                {
                    contested
                        .entry(name.clone())
                        .or_default()
                        .extend([member, program_member]);
                }
            }
        }
    }
    for definers in contested.values_mut() {
        definers.sort_by_key(|member| member.index);
        definers.dedup_by_key(|member| member.index);
    }
    Ok(contested)
}

fn clashes(
    loader: &Loader,
    members: &[Member],
    contested: &Contested,
) -> binary::Result<Vec<Clash>> {
    let names: BTreeSet<Vec<u8>> = contested.keys().cloned().collect();
    let mut found = BTreeMap::<(usize, usize), Clash>::new();
    // Each entry is an object and a symbol whose calls reach it as intended. Another load order could take those.
    let mut served = HashSet::<(usize, Vec<u8>)>::new();
    for caller in members.iter().filter(|_| !names.is_empty()) {
        for reference in caller.symbols.references(&names)? {
            let Some((winner, loser)) = binding(
                loader.process(),
                caller,
                &reference,
                &contested[&reference.name],
            ) else {
                continue;
            };
            if winner == loser {
                served.insert((winner, reference.name));
                continue;
            }
            let new = || Clash {
                winner,
                loser,
                caller: caller.index,
                names: Vec::new(),
                libtorch_loses: caller.side == Side::Libtorch,
                is_mutual: false,
            };
            found
                .entry((winner, loser))
                .or_insert_with(new)
                .names
                .push(String::from_utf8_lossy(&reference.name).into_owned());
        }
    }
    let complete = |mut clash: Clash| {
        clash.names.sort();
        clash.names.dedup();
        let reversed = Clash {
            winner: clash.loser,
            loser: clash.winner,
            libtorch_loses: !clash.libtorch_loses,
            ..clash.clone()
        };
        let is_also_contested = |(index, name): &(usize, Vec<u8>)| {
            *index == clash.winner
                && contested[name]
                    .iter()
                    .any(|member| member.index == clash.loser)
        };
        Clash {
            is_mutual: !is_harmless(loader, &reversed) && served.iter().any(is_also_contested),
            ..clash
        }
    };
    Ok(found
        .into_values()
        .filter(|clash| !is_harmless(loader, clash))
        .take(MOST_CLASHES)
        .map(complete)
        .collect())
}

/// Returns the object that a reference binds to, and the object on the caller's own side that it is meant for.
/// The two are equal if the reference stays on the caller's side, which is no clash.
fn binding(
    process: &Process,
    caller: &Member,
    reference: &Import,
    definers: &[&Member],
) -> Option<(usize, usize)> {
    let mut matching = definers
        .iter()
        .filter(|member| matches!(member.symbols.export(reference), Ok(Some(_))));
    let winner = matching.clone().next()?;
    let calling = &process.objects[caller.index];
    let is_known_to_caller = |index: usize| {
        caller.side == Side::Libtorch
            || index == caller.index
            || calling.dependencies().any(|other| other == index)
    };
    let loser =
        matching.find(|member| member.side == caller.side && is_known_to_caller(member.index))?;
    Some((
        if winner.side == caller.side {
            loser.index
        } else {
            winner.index
        },
        loser.index,
    ))
}

fn is_harmless(loader: &Loader, clash: &Clash) -> bool {
    let objects = &loader.process().objects;
    let (winner, loser) = (&objects[clash.winner], &objects[clash.loser]);
    let is_blas = |index: usize| {
        loader.binary(index).is_some_and(|binary| {
            catalog::BLAS_MARKERS
                .iter()
                .any(|name| binary.exports(name))
        })
    };
    // Tracers and profilers are preloaded in order to wrap NVIDIA's calls.
    let is_wrapper = winner.found_by == FoundBy::Preload && !catalog::is_torch(&loser.stem);
    let is_program = clash.loser == 0;
    // libtorch also calls functions that only its own BLAS has, so only the program's BLAS may be replaced.
    let swaps_blas = !clash.libtorch_loses && !is_program && is_blas(clash.loser);
    winner.stem == loser.stem || is_wrapper || swaps_blas
}
