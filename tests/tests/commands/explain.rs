//! `explain`, and the line that leads to it from a printed code.

use std::fs;

use torch_link_guard_core::report::code::Code;
use torch_link_guard_tests::*;

const HINT: &str = "For more information about a code, run `torch-link-guard explain ";

fn explain(code: &str) -> String {
    succeed(cli("explain").arg(code)).stdout
}

#[test]
fn every_code_is_listed_and_gets_only_its_own_section() {
    let list = succeed(&mut cli("explain")).stdout;
    for code in Code::ALL {
        assert!(list.contains(&format!("\n  {code}\n")), "{code}: {list}");
        let text = explain(code.as_str());
        assert!(text.starts_with(&format!("{code}\n\n")), "{text}");
        assert!(
            text.lines().count() > 3 && !text.ends_with("\n\n"),
            "{text}"
        );
        assert!(!text.contains("\n#") && !text.contains("]("), "{text}");
    }
    let text = explain("gpu-hidden");
    assert!(text.contains("CUDA_VISIBLE_DEVICES") && !text.contains("NVRTC"));
}

#[test]
fn a_code_is_accepted_as_people_paste_it() {
    let expected = explain("library-not-found");
    for pasted in [
        "error[library-not-found]",
        "warning[library-not-found]: app needs libgone.so [RPATH]",
        "[library-not-found]",
        "LIBRARY_NOT_FOUND",
        "Library not found",
        "`library-not-found`.",
        " \"library-not-found\",\r",
    ] {
        assert_eq!(explain(pasted), expected, "{pasted}");
    }
}

#[test]
fn an_unknown_code_exits_with_2_and_suggests_only_a_near_one() {
    for (typed, nearest) in [
        ("error[libary_not_found]", Some("library-not-found")),
        ("E0308", None),
        ("", None),
    ] {
        let ran = run(cli("explain").arg(typed));
        assert!(ran.status == Some(2) && ran.stdout.is_empty(), "{ran:?}");
        match nearest {
            Some(code) => assert!(ran.stderr.contains(&format!("the nearest is {code}"))),
            None => assert!(!ran.stderr.contains("nearest"), "{ran:?}"),
        }
    }
    let partial = run(cli("explain").arg("not-found")).stderr;
    assert!(
        partial.contains("libtorch-not-found, library-not-found"),
        "{partial}"
    );
}

#[test]
fn a_printed_code_leads_to_its_explanation_once() {
    let folder = tempfile::tempdir().unwrap();
    // The test program does not use libtorch, which is an error unless the backend is `auto`.
    let (app, copy) = (std::env::current_exe().unwrap(), folder.path().join("copy"));
    fs::copy(&app, &copy).unwrap();
    let check = |flags: &[&str]| run(cli("check").args([&app, &copy]).args(flags));

    let failed = check(&[]).stdout;
    assert_eq!(failed.matches("error[libtorch-not-linked]").count(), 2);
    assert_eq!(failed.matches(HINT).count(), 1, "{failed}");
    assert!(failed.contains(&format!("{HINT}libtorch-not-linked`.\n")));
    assert!(!failed.lines().last().unwrap().contains(HINT));

    let stopped = run(cli("check")
        .arg(&app)
        .env("TORCH_LINK_GUARD_BACKEND", "tpu"));
    assert!(stopped.stderr.contains(&format!("{HINT}invalid-setting`")));

    for flags in [
        &["--backend", "auto"][..],
        &["--allow", "libtorch-not-linked"],
        &["--json"],
    ] {
        let ran = check(flags);
        assert!(!(ran.stdout + &ran.stderr).contains(HINT), "{flags:?}");
    }
}
