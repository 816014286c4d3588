//! TorchScript models from Python, and files that are mistaken for them.

use super::*;

/// Scripting needs a source file for a class, so `define` takes `forward` as text.
pub const SCRIPTED: &str = "def scripted(name, parameters, result):
    model = torch.jit._script.script(type('Model', (nn.Module,), {})())
    model.define(f'def forward(self, {parameters}):\\n    return {result}\\n')
    model.save(name)
    return model";

#[test]
#[ignore = "tier installs"]
fn tier_installs_models_from_python_give_pythons_numbers() {
    let scratch = folder_with_example();
    let folder = scratch.path();
    let models = "conv = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(144, 5)).eval()
x = ramp(1, 3, 8, 8)
torch.jit._trace.trace(conv, x).save('conv.pt2'); expect('conv.pt2', conv(x))
lstm = nn.LSTM(6, 4, 2).eval()
torch.jit._script.script(nn.Sequential(lstm)).save('lstm.pt')
y, state = lstm(ramp(3, 1, 6)); expect('lstm.pt', y, *state)
model = scripted('two.pt', 'a, b, size: Tuple[int, int] = (1, 2)', 'a @ b * size[1]')
expect('two.pt', model(ramp(2, 3), ramp(3, 4)))
model = scripted('kinds.pt', 'x', 'x[x > 2], x.argmax(), x > 0, x.numel()')
expect('kinds.pt', *map(torch.as_tensor, model(ramp(5))))";
    python(folder, &format!("{SCRIPTED}\n{models}"));
    for (model, shapes) in [
        // The extension is that of a package, and must not matter.
        ("conv.pt2", "1,3,8,8"),
        ("lstm.pt", "3,1,6"),
        ("two.pt", "2,3 --shape 3,4"),
        ("kinds.pt", "5"),
    ] {
        let ran = run(&mut example(
            folder,
            &format!("--model {model} --shape {shapes}"),
        ));
        assert_pythons_numbers(&ran, folder, model);
    }
}

#[test]
#[ignore = "tier installs"]
fn tier_installs_what_cannot_be_run_is_explained_in_one_line() {
    let scratch = folder_with_example();
    let files = "linear = nn.Linear(3, 2)
torch.jit._script.script(linear).save('linear.pt')
torch.save(linear.state_dict(), 'weights.pt')
torch.export.save(torch.export.export(linear, (ramp(1, 3),)), 'export.pt2')
open('cut.pt', 'wb').write(open('linear.pt', 'rb').read()[:1000])
torch.jit._script.script(nn.Module()).save('idle.pt')
scripted('text.pt', 'x, words: Dict[str, int]', 'x * len(words)')";
    python(scratch.path(), &format!("{SCRIPTED}\n{files}"));
    for (arguments, naming) in [
        ("weights.pt", "state_dict"),
        ("export.pt2", "aoti_compile_and_package"),
        ("cut.pt", "cut short"),
        ("absent.pt", "not a file"),
        ("example-app", "not a TorchScript"),
        ("idle.pt", "'forward' is not defined"),
        ("text.pt", "forward(Tensor x, Dict(str, int) words)"),
        (
            "linear.pt",
            "forward(Tensor input) failed (is --shape right?)",
        ),
        ("linear.pt --shape 3 --shape 3", "more shapes"),
        ("linear.pt --shape 99999,99999", "1 GiB"),
    ] {
        let arguments = format!("--device cpu --model {arguments}");
        assert_one_line_error(&mut example(scratch.path(), &arguments), 1, &[naming]);
    }
}
