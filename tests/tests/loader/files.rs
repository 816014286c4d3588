//! What glibc's loader does with an unfit file on its search path, with a real run as the oracle.
#![cfg(target_os = "linux")]

use oracle::Lab;

use crate::oracle;

/// A program whose first folder holds a spoilt library, and whose second a good one.
fn spoilt(change: impl FnOnce(&mut Vec<u8>)) -> Lab {
    let lab = Lab::new();
    ["bad/liba.so", "good/liba.so"]
        .iter()
        .for_each(|path| lab.library(path, &[], ""));
    lab.program("app", &["liba.so"], "-rpath @/bad:@/good");
    lab.edit("bad/liba.so", change);
    lab
}

#[test]
fn another_class_or_machine_is_skipped() {
    for (offset, value) in [(4, 1), (18, 21)] {
        let lab = spoilt(|bytes| bytes[offset] = value);
        lab.loads("app", &["good/liba.so"]);
        std::fs::remove_file(lab.root.join("good/liba.so")).unwrap();
        lab.stops("app", "library-invalid", "built for");
    }
}

#[test]
fn text_and_truncated_files_stop_the_load() {
    spoilt(|bytes| *bytes = "INPUT(liba.so.1)\n".repeat(9).into()).stops(
        "app",
        "library-invalid",
        "text",
    );
    for length in [0, 3, 30, 100, 1000] {
        spoilt(|bytes| bytes.truncate(length)).stops("app", "library-invalid", "bad/liba.so");
    }
    let short_and_foreign = |bytes: &mut Vec<u8>| {
        bytes[4] = 1;
        bytes.truncate(40);
    };
    spoilt(short_and_foreign).stops("app", "library-invalid", "bad/liba.so");
}

#[test]
fn each_spoilt_header_byte_has_the_loaders_effect() {
    let lab = spoilt(|_| ());
    // The identification, type, machine, version, flags and the size of a program header.
    for offset in (0..24).chain(48..56) {
        for bits in [3, 0x40] {
            lab.edit("bad/liba.so", |bytes| bytes[offset] ^= bits);
            println!("byte {offset} ^ {bits}");
            let _ = lab.compare("app");
            lab.edit("bad/liba.so", |bytes| bytes[offset] ^= bits);
        }
    }
}

#[test]
fn an_executable_or_a_folder_stops_the_load() {
    let lab = spoilt(|_| ());
    lab.program_of("bad/liba.so", &["-no-pie"], &[], "");
    lab.stops("app", "library-invalid", "executable");
    lab.program_of("bad/liba.so", &["-pie"], &[], "");
    if oracle::is_glibc_2_17() {
        lab.loads("app", &["bad/liba.so"]);
    } else {
        lab.stops("app", "library-invalid", "executable");
        lab.symlink("bad/liba.so", "../app");
        lab.stops("app", "library-invalid", "executable");
    }
    std::fs::create_dir(lab.place("bad/liba.so")).unwrap();
    lab.stops("app", "library-invalid", "folder");
}

#[test]
fn a_pie_from_an_old_linker_loads_as_a_library() {
    let lab = spoilt(|_| ());
    lab.program_of("bad/liba.so", &["-pie"], &[], "");
    lab.edit("bad/liba.so", |bytes| {
        let at = bytes
            .chunks(8)
            .position(|tag| tag == 0x6fff_fffb_u64.to_le_bytes())
            .unwrap()
            * 8;
        bytes[at + 8..at + 16].fill(0);
    });
    lab.loads("app", &["bad/liba.so"]);
}

#[test]
fn a_dangling_link_is_skipped_and_a_loop_ends_its_list() {
    let mut lab = spoilt(|_| ());
    lab.symlink("bad/liba.so", "absent");
    lab.loads("app", &["good/liba.so"]);
    lab.symlink("bad/liba.so", "liba.so");
    lab.stops("app", "library-invalid", "loop");
    lab.set("LD_LIBRARY_PATH", "@/good");
    lab.loads("app", &["good/liba.so"]);
}

#[test]
#[ignore = "tier glibc"]
fn tier_glibc_so_it_is_with_other_releases() {
    oracle::again_on_each_release(module_path!());
}
