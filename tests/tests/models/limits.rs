//! Files that would cost without bound, and damaged copies of real ones.

use torch_link_guard_model::{Content, Depth, ModelError};
use torch_link_guard_tests::model_files::{forward, returning, torchscript};

use super::*;

fn content(bytes: &[u8], depth: Depth) -> Content {
    let folder = tempfile::tempdir().unwrap();
    torch_link_guard_model::read(&write(folder.path().join("model.pt"), bytes), depth)
        .unwrap()
        .content
}

#[track_caller]
fn assert_refused(bytes: &[u8], naming: &str) {
    for depth in [Depth::Code, Depth::Whole] {
        let Content::Unreadable(ModelError::Damaged(how) | ModelError::PastLimit(how)) =
            content(bytes, depth)
        else {
            panic!("wanted {naming}");
        };
        assert!(how.contains(naming), "{how}");
    }
}

/// The archive with the first record of its directory changed, and then repeated.
fn with_record(zip: &[u8], times: u16, change: impl Fn(&mut [u8])) -> Vec<u8> {
    let end = zip.len() - 22;
    let start = u32::from_le_bytes(zip[end + 16..end + 20].try_into().unwrap()) as usize;
    let mut record = zip[start..start + 46 + usize::from(zip[start + 28])].to_vec();
    change(&mut record);
    let (directory, mut tail) = (record.repeat(times.into()), zip[end..].to_vec());
    tail[8..12].copy_from_slice(&times.to_le_bytes().repeat(2));
    tail[12..16].copy_from_slice(&(directory.len() as u32).to_le_bytes());
    [&zip[..start], &directory, &tail].concat()
}

#[test]
fn entries_that_share_their_bytes_or_claim_gigabytes_are_refused_unread() {
    let zip = model_files::zip(&[("data/0", &[0; 100_000])], 0);
    assert!(matches!(
        content(&with_record(&zip, 1, |_| ()), Depth::Whole),
        Content::Other(_)
    ));
    assert_refused(&with_record(&zip, 10_000, |_| ()), "overlap");
    assert_refused(
        &with_record(&zip, 1, |record| record[27] = 0x7f),
        "unpacks to far more",
    );
}

#[test]
fn code_past_a_limit_is_refused() {
    let calls = |start: &str, count: usize| {
        let all = Vec::from_iter((0..count).map(|number| format!("{start}{number}(x)")));
        returning(&all.join(", "))
    };
    assert!(matches!(
        content(&calls("torch.op", 4096), Depth::Code),
        Content::TorchScript(_)
    ));
    assert_refused(&calls("torch.op", 4097), "4096 different operators");
    assert_refused(&calls("ops.acme.op", 513), "512 operators");
    assert_refused(&returning(&" ".repeat(8 << 20)), "8 MiB of code");
    for repeated in ["(", "f(", "x[", "()", "[0]", "(x).a"] {
        assert_refused(&returning(&repeated.repeat(100_000)), "levels of brackets");
    }
}

#[test]
fn code_that_cannot_be_followed_to_its_end_has_its_device_reported() {
    let devices = |code: &str| match content(&torchscript("3", false, code), Depth::Code) {
        Content::TorchScript(script) => script.devices.len(),
        other => panic!("{other}"),
    };
    assert_eq!(devices(&forward("torch.cpu(x)")), 0);
    assert_eq!(
        devices(&forward(
            "(self).forward(torch.cpu(x), (self).forward(x, ), )"
        )),
        1
    );
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_no_damage_to_a_real_file_causes_a_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    // The first zip is not compressed, so that the damage reaches its code and its pickles.
    for name in [
        "training.ff",
        "nms-lite.ff",
        "stored.pt",
        "device-constant.pt",
    ] {
        let whole = std::fs::read(sample(name)).unwrap();
        let outcomes = (0..600).map(|_| {
            let mut bytes = whole.clone();
            for _ in 0..rng.u8(1..6) {
                bytes[rng.usize(..whole.len())] = rng.u8(..);
            }
            matches!(content(&bytes, Depth::Code), Content::TorchScript(_))
        });
        let read = outcomes.filter(|is_read| *is_read).count();
        assert!((1..600).contains(&read), "{name}: {read}");
    }
}
