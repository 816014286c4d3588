//! Model files, with PyTorch's own loader as the oracle.

use torch_link_guard_tests::*;

const DOCTOR: &str = "doctor --driver 999 --model model.pt";
const RUNS: &str = "python3 -c 'import torch; ones = torch.ones(99); assert torch.jit._serialization.load(\"model.pt\")(ones).equal(ones)'";

fn export(statement: &str) -> String {
    format!(
        "python3 -c 'import torch, zipfile; model, path = torch.nn.Dropout(), \"model.pt\"\n{statement}'"
    )
}

fn shell_after(statement: &str) -> Shell {
    let mut shell = Shell::default();
    shell.set("LIBTORCH", cuda_wheel());
    shell.set("PYTHONPATH", installed(&current_wheel()));
    shell.set("PYTHONDONTWRITEBYTECODE", "1");
    shell.enter(&export(statement));
    shell
}

fn mend_with(code: &str, damage: &str, words: &str, remedy: &str) {
    shell_after(damage)
        .fault(code, RUNS, DOCTOR)
        .mend_by_hand(words, &export(remedy));
}

fn mend(code: &str, damage: &str, words: &str) {
    mend_with(
        code,
        damage,
        words,
        "torch.jit._script.script(model.eval()).save(path)",
    );
}

/// A module whose `forward` returns an expression of `x`.
fn script(expression: &str) -> String {
    format!(
        "model = torch.jit.ScriptModule(); model.define(\"def forward(self, x): return {expression}\\n\"); model.save(path)"
    )
}

pub fn model_not_torchscript(code: &str) {
    mend(
        code,
        "torch.save(model.state_dict(), path)",
        "torch.jit._script.script(model.eval()).save(path)",
    );
}

pub fn model_corrupt(code: &str) {
    mend(
        code,
        "torch.jit._script.script(model.eval()).save(path); open(path, \"r+\").truncate(900)",
        "export it again",
    );
}

pub fn trial_failed(code: &str) {
    let frozen = "model = torch.nn.Sequential(torch.nn.Unflatten(0, (1, 9, 11)), torch.nn.Conv2d(1, 1, 1, bias=False), torch.nn.Flatten(0))
torch.nn.init.ones_(model[1].weight); model = torch.jit._freeze.freeze(torch.jit._script.script(model.eval()))";
    let optimized = format!("{frozen}; torch.jit._freeze.optimize_for_inference(model).save(path)");
    mend_with(
        code,
        &optimized,
        "save torch.jit._freeze.freeze(model)",
        &format!("{frozen}; model.save(path)"),
    );
}

pub fn model_too_new(code: &str) {
    let damage = "torch.jit._script.script(model.eval()).save(\"now.pt\")
with zipfile.ZipFile(\"now.pt\") as now, zipfile.ZipFile(path, \"w\") as later:
    for name in now.namelist(): later.writestr(name, \"99\" if name.endswith(\"/version\") else now.read(name))";
    mend(
        code,
        damage,
        "export the model with this version of PyTorch",
    );
}

pub fn model_in_training_mode(code: &str) {
    mend(
        code,
        "torch.jit._script.script(model).save(path)",
        "call model.eval() before exporting it",
    );
    mend_with(
        code,
        "torch.jit._trace.trace(model, torch.ones(9), check_trace=False).eval().save(path)",
        "call model.eval() before tracing it",
        "torch.jit._trace.trace(model.eval(), torch.ones(9)).save(path)",
    );
}

pub fn model_device_baked(code: &str) {
    let on = |device: &str| script(&format!("x + torch.zeros(1, device={device})"));
    mend_with(
        code,
        &on("\\\"cuda:1\\\""),
        "device=x.device",
        &on("x.device"),
    );
}

pub fn model_operator_missing(code: &str) {
    const OPEN: &str = "torch.ops.load_library(torch.__path__[0] + \"vision/_C_stable.so\")";
    let mut shell = shell_after(&format!(
        "{OPEN}; {}",
        script("torch.ops.torchvision.nms(x, x, 0.5)")
    ));
    let torch = cuda_wheel_twin(&shell.root);
    let sites = [
        torch.parent().unwrap().to_owned(),
        installed(&current_wheel()),
    ];
    shell.set("PYTHONPATH", std::env::join_paths(sites).unwrap());
    shell.set("LIBTORCH", torch);
    shell.set("TORCH_LINK_GUARD_MODEL", "model.pt");
    let loads = export(&format!("{OPEN}; torch.jit._serialization.load(path)"));
    shell
        .fault(code, &loads, "doctor --driver 999")
        .mend_by_commands();
}
