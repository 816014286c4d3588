//! The length of the output, and its last line.

use super::*;

#[test]
fn many_files_and_warnings_fit_on_a_screen_and_are_counted() {
    let site = Site::new();
    let app = site.release(1);
    let copies = (0..30).map(|number| site.at(&format!("app{number}")));
    let copies = Vec::from_iter(copies.inspect(|path| drop(fs::copy(&app, path))));
    let bundle = |flags: &[&str]| succeed(site.bundle(&app).args(&copies).args(flags)).stdout;
    assert!(bundle(&[]).ends_with("iB\n"));
    for flags in [&["--dry-run", "--verbose"][..], &[]] {
        for number in 0..30 {
            write(site.at(&format!("dist/app{number}")), "mine");
        }
        let text = bundle(flags);
        assert!(text.ends_with(", 30 warnings\n"), "{text}");
        assert_eq!(
            text.contains("app29.yours") && text.contains("  libc10.so  unchanged"),
            !flags.is_empty()
        );
        assert_eq!(text.lines().count() <= 20, flags.is_empty(), "{text}");
    }
    assert!(bundle(&["--backend", "cpu"]).ends_with(", 1 warning\n"));
}
