//! Models in the trial, and what their files alone tell.

use torch_link_guard_tests::model_files::{returning, zip};

use super::*;

/// Returns a module with one weight of `count` floats. `device` is a pickled string.
fn with_weight(device: &[u8], count: u32, code: &str) -> Vec<u8> {
    let size = [&b"J"[..], &count.to_le_bytes()].concat();
    let pickle = [
        &b"\x80\x02c__torch__\nNet\n)\x81}(X\x08\0\0\0training\x89X\x04\0\0\0nameX\x06\0\0\0cuda:0q\x01X\x01\0\0\0wctorch._utils\n_rebuild_tensor_v2\n"[..],
        b"((X\x07\0\0\0storagectorch\nFloatStorage\nX\x01\0\0\x000",
        device,
        &size,
        b"tQK\0(",
        &size,
        b"t(K\x01t\x89ccollections\nOrderedDict\n)RtRub.",
    ];
    let class = format!(
        "class Net(Module):\n  __parameters__ = [\"w\", ]\n  __buffers__ = []\n  training : bool\n  name : str\n  w : Tensor\n{code}"
    );
    let entries: [(&str, &[u8]); 5] = [
        ("data.pkl", &pickle.concat()),
        ("data/0", &vec![1; count as usize * 4]),
        ("code/__torch__.py", class.as_bytes()),
        ("constants.pkl", b"\x80\x02)."),
        ("version", b"3"),
    ];
    zip(&entries, 0)
}

const CPU: &[u8] = b"X\x03\0\0\0cpu";
const FORWARD: &str = "  def forward(self: __torch__.Net) -> Tensor:\n    return self.w\n";

fn with_model(torch: &Path, model: &Path, contents: Vec<u8>) -> Command {
    let mut doctor = doctor(torch);
    doctor.arg("--model").arg(write(model, contents));
    doctor
}

#[test]
#[ignore = "tier main"]
fn a_model_that_does_not_parse_fails_with_libtorchs_words_and_no_frames() {
    let folder = scratch();
    let model = folder.path().join("a model.pt");
    let broken = with_weight(
        CPU,
        1,
        &FORWARD.replace("self.w", "torch.add(self.w, self.1,027)"),
    );
    let ran = run(&mut with_model(&cuda_wheel(), &model, broken)).refused(FAILED, "expected )");
    assert!(
        !ran.stdout.contains("frame #") && ran.stdout.contains("LC_ALL=C"),
        "{}",
        ran.stdout
    );
    let from_gpu = with_weight(b"h\x01", 1, FORWARD);
    assert_eq!(
        answer(&mut with_model(&cuda_wheel(), &model, from_gpu))
            .quiet()
            .steps()
            .len(),
        5
    );
}

#[test]
#[ignore = "tier main"]
fn a_large_model_is_loaded_without_its_weights_unless_it_needs_them() {
    const COUNT: u32 = 20 << 20;
    let folder = scratch();
    let model = folder.path().join("large.pt");
    // This library ends the child at any allocation of the weight's size.
    let source = "void *__libc_memalign(unsigned long, unsigned long); void abort(void);
        int posix_memalign(void **block, unsigned long alignment, unsigned long size) {
            if (size >= 80 << 20 && size < 81 << 20) abort();
            return !(*block = __libc_memalign(alignment, size));
        }";
    let allocator = shared_library(&folder.path().join("libfrugal.so"), source, &[]);
    let doctor = |code: &str| with_model(&cuda_wheel(), &model, with_weight(CPU, COUNT, code));
    assert_eq!(
        answer(doctor(FORWARD).arg("--keep").arg(&allocator))
            .passes()
            .steps()
            .len(),
        5
    );
    answer(&mut doctor(&FORWARD.replace("self.w", "self.absent"))).fails(FAILED, "absent");

    let reading = format!(
        "{FORWARD}  def __getstate__(self: __torch__.Net) -> Any:
    return self.w
  def __setstate__(self: __torch__.Net, state: Any) -> None:
    self.training = False
    self.name = \"\"
    self.w = torch.sum(unchecked_cast(Dict[str, Tensor], state)[\"w\"])
    return None\n"
    );
    assert_eq!(answer(&mut doctor(&reading)).quiet().steps().len(), 5);
    answer(doctor(&reading).arg("--keep").arg(&allocator)).fails(FAILED, "libfrugal.so");
}

#[test]
fn files_alone_tell_weights_on_a_gpu_an_old_format_and_a_varstore() {
    let scene = Scene::new();
    let verdict = |contents: Vec<u8>, backend: &str| {
        answer(
            with_model(&scene.torch, &scene.path("model.pt"), contents).args([
                "--trial=off",
                "--backend",
                backend,
            ]),
        )
    };
    for device in [&b"X\x06\0\0\0cuda:0"[..], b"h\x01"] {
        verdict(with_weight(device, 1, FORWARD), "cpu").warns("model-device-baked", "cuda:0");
        verdict(with_weight(device, 1, FORWARD), "cuda").quiet();
    }
    verdict(with_weight(CPU, 1, FORWARD), "cpu").quiet();

    let legacy = zip(
        &[("version", b"1"), ("model.json", b"{}"), ("tensors/0", b"")],
        0,
    );
    assert!(
        verdict(legacy, "cpu")
            .fails("model-not-torchscript", "PyTorch 1.2")
            .contains("export it again")
    );

    let notes = |code: &str| {
        verdict(with_weight(CPU, 1, code), "cpu")
            .codes("note")
            .contains(&"model-without-forward")
    };
    assert_eq!(
        [notes(""), notes(&FORWARD.replace("forward", "encode"))],
        [false, true]
    );
}

#[test]
#[ignore = "tier main"]
fn a_model_whose_operator_only_the_program_may_have_is_skipped() {
    let folder = scratch();
    let mut doctor = with_model(
        &cuda_wheel(),
        &folder.path().join("own.pt"),
        returning("ops.acme.twice(x)"),
    );
    let verdict = answer(doctor.args(["--allow", "model-operator-missing"])).quiet();
    assert_eq!(verdict.steps(), ON_THE_CPU);
    assert!(
        verdict.json["trial"]["not_run"][0]["reason"]
            .as_str()
            .unwrap()
            .contains("acme::twice")
    );
}
