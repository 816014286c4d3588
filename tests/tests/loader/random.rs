//! Seeded random library graphs, with a real run as the oracle.
#![cfg(target_os = "linux")]

use fastrand::Rng;
use oracle::Lab;
use torch_link_guard_loader::environment::Environment;
use torch_link_guard_tests::write;

use crate::oracle;

const NAMES: [&str; 5] = ["liba.so", "libb.so", "libd.so", "libe.so", "libf.so"];
const FOLDERS: [&str; 4] = ["one", "two", "deep/three", "one/glibc-hwcaps/x86-64-v2"];
const ENTRIES: &str = "@/one @/two @/deep/three @/link @/link/../three @/absent one two/ . $ORIGIN ${ORIGIN}/../two \
    $ORIGIN/../one $ORIGIN/../three $ORIGIN/../deep/three";

fn pick<'a>(rng: &mut Rng, items: &[&'a str]) -> &'a str {
    items[rng.usize(..items.len())]
}

fn search_path(rng: &mut Rng) -> String {
    let entries: Vec<&str> = ENTRIES.split(' ').collect();
    (0..rng.usize(2..7))
        .map(|_| pick(rng, &entries))
        .collect::<Vec<_>>()
        .join(":")
}

fn needs(rng: &mut Rng, least: usize) -> Vec<&'static str> {
    let paths = ["@/one/liba.so", "two/libb.so", "$ORIGIN/libd.so"];
    (0..rng.usize(least..3))
        .map(|_| {
            if rng.u8(..20) == 0 {
                pick(rng, &paths)
            } else {
                pick(rng, &NAMES)
            }
        })
        .collect()
}

fn path_flags(rng: &mut Rng) -> String {
    match rng.u8(..5) {
        0 => String::new(),
        1 | 2 => format!("--enable-new-dtags -rpath {}", search_path(rng)),
        _ => format!("-rpath {}", search_path(rng)),
    }
}

fn add_library(lab: &Lab, rng: &mut Rng, path: &str, name: &str) {
    match rng.u8(..50) {
        0 => drop(write(lab.root.join(path), "text ".repeat(99))),
        1..=5 => lab.symlink(
            path,
            &format!(
                "@/{}/{}",
                pick(rng, &FOLDERS),
                pick(rng, &[name, name, "liba.so"])
            ),
        ),
        kind => {
            let soname = [
                "",
                &format!("-soname {name}"),
                &format!("-soname {}", pick(rng, &NAMES)),
            ]
            .map(String::from);
            let flags = format!(
                "{} {}",
                soname[[0, 1, 1, 1, 2][rng.usize(..5)]],
                path_flags(rng)
            );
            let import = "int shared(void); int user(void) { return shared(); }";
            let source = pick(rng, &["", "", "int shared(void) { return 0; }", import]);
            lab.library_of(path, &[source], &needs(rng, 0), &flags);
            if kind < 9 {
                // Another machine's.
                lab.edit(path, |bytes| bytes[18] = 21);
            }
        }
    }
}

/// `LOADER_GRAPHS` asks for a longer run.
#[test]
fn check_agrees_with_the_loader() {
    let graphs = Environment::of_process()
        .get_untracked("LOADER_GRAPHS")
        .map_or(40, |text| text.to_str().unwrap().parse().unwrap());
    let (mut loaded, mut refused) = (0, 0);
    for seed in 0..graphs {
        let (mut lab, rng) = (Lab::new(), &mut Rng::with_seed(seed));
        lab.symlink("link", "deep/three");
        for (folder, chance) in FOLDERS.into_iter().zip([7, 7, 7, 1]) {
            for name in NAMES {
                if rng.u8(..10) < chance {
                    add_library(&lab, rng, &format!("{folder}/{name}"), name);
                }
            }
        }
        lab.symlink("app", "two/app");
        // Runs cost less than links, so each graph is entered in several ways.
        for program in 0..2 {
            lab.program("two/app", &needs(rng, 1), &path_flags(rng));
            for round in 0..3 {
                println!("seed {seed}, program {program}, round {round}");
                lab.set(
                    "LD_LIBRARY_PATH",
                    &if round == 0 {
                        String::new()
                    } else {
                        search_path(rng)
                    },
                );
                // The command itself gets this variable too, and must survive it.
                lab.library("preload.so", &[], &format!("-soname {}", pick(rng, &NAMES)));
                lab.set("LD_PRELOAD", if round == 2 { "@/preload.so" } else { "" });
                *if lab.compare("app").is_ok() {
                    &mut loaded
                } else {
                    &mut refused
                } += 1;
            }
        }
    }
    println!("{loaded} runs loaded, {refused} were refused");
    assert!(
        loaded * 5 > refused && refused * 5 > loaded,
        "the graphs are too one-sided to prove much"
    );
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_so_it_is_with_other_releases() {
    oracle::again_on_each_release(module_path!());
}
