//! AOTInductor packages. Compiling one is slow, so one test takes it through every case.

use super::*;

/// No GPU is needed to relabel a package, and the example reads the label before it loads any code.
const PACKAGES: &str = "import zipfile
class Model(nn.Linear):
    def forward(self, x):
        y = super().forward(x.sin().mean((2, 3)))
        return y, y.argmax()
model, x = Model(3, 5).eval(), ramp(1, 3, 32, 32)
quick = {'aot_inductor.precompile_headers': False, 'cpp.vec_isa_ok': False}
torch._inductor.aoti_compile_and_package(torch.export.export(model, (x,)), package_path='cpu.pt2', inductor_configs=quick)
expect('cpu.pt2', *model(x))
def changed(name, change):
    with zipfile.ZipFile('cpu.pt2') as old, zipfile.ZipFile(name, 'w') as new:
        for entry in old.namelist(): new.writestr(entry, change(entry, old.read(entry)))
changed('cuda.pt2', lambda entry, data: data.replace(b'\"cpu\"', b'\"cuda\"') if entry.endswith('metadata.json') else data)
changed('damaged.pt2', lambda entry, data: b'no library' if entry.endswith('.so') else data)";

#[test]
#[ignore = "tier installs"]
fn tier_installs_a_package_gives_pythons_numbers_on_its_own_device_and_shape_only() {
    let scratch = scratch();
    let folder = scratch.path();
    python(folder, PACKAGES);
    let mut script = script(&["--model", "cpu.pt2"]);
    let ran = build_and_run(script.current_dir(folder), &folder.join("example-app"));
    assert_pythons_numbers(&ran, folder, "cpu.pt2");
    assert_eq!(
        row(&ran, "device"),
        "cpu, because the package is compiled for cpu"
    );
    assert_eq!(rows(&ran, "difference").count(), 0);

    std::fs::copy(folder.join("cpu.pt2"), folder.join("renamed.pt")).unwrap();
    let renamed = run(&mut example(folder, "--model renamed.pt"));
    assert_pythons_numbers(&renamed, folder, "cpu.pt2");

    for (arguments, status, naming) in [
        ("cpu.pt2 --device cuda", 1, "compiled for cpu"),
        ("cuda.pt2 --device cpu", 1, "compiled for cuda"),
        ("cuda.pt2", 4, "no usable NVIDIA driver or GPU"),
        ("damaged.pt2", 1, "dlopen"),
    ] {
        let mut example = example(folder, &format!("--model {arguments}"));
        assert_one_line_error(example.env("CUDA_VISIBLE_DEVICES", ""), status, &[naming]);
    }

    // The compiled code prints a line of its own first.
    for shape in ["1,3,64,64", "1,3,8,8", "1,3", "1,3,32,32 --shape 1"] {
        let ran = run(&mut example(
            folder,
            &format!("--model cpu.pt2 --shape {shape}"),
        ));
        let last = ran.stderr.lines().last().unwrap_or_default();
        assert!(
            ran.status == Some(1) && last.contains("needs another --shape"),
            "{ran:?}"
        );
    }

    // The control: left to itself, the package takes the wrong shape without a word.
    let mut unchecked = example(folder, "--model cpu.pt2 --shape 1,3,64,64");
    succeed(unchecked.env("AOTI_RUNTIME_CHECK_INPUTS", "0"));
    if_gpu::run_package_without_gpu_part(folder, "cpu.pt2");
}
