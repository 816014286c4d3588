//! Models that use torchvision's operators, whose library no symbol keeps linked.

use super::*;

pub const MODELS: &str = "import torchvision
from torchvision.ops import nms
def best(image):
    corners = image.reshape(-1, 2) * 100
    return nms(torch.cat([corners, corners + 1], 1), image.flatten()[::2], 0.5)
x = ramp(1, 3, 32, 32)
torch.jit._trace.trace(best, x).save('image.pt'); expect('image.pt', best(x))
model = scripted('boxes.pt', 'boxes, scores', 'torch.ops.torchvision.nms(boxes, scores, 0.5)')
expect('boxes.pt', model(ramp(8, 4), ramp(8)))
detector = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(weights=None, weights_backbone=None, num_classes=3)
detector = torch.jit._script.script(detector.eval()); detector.save('detector.pt')
with torch.no_grad(): _, (found,) = detector([ramp(3, 32, 32)])
assert len(found['boxes']) > 0
expect('detector.pt', *found.values())";

#[test]
#[ignore = "tier installs"]
fn tier_installs_the_models_name_is_enough_and_without_it_the_operator_is_missing() {
    let (unaware, scratch) = (folder_with_example(), scratch());
    let folder = scratch.path();
    python(folder, &format!("{}\n{MODELS}", torchscript::SCRIPTED));
    for model in ["image.pt", "boxes.pt", "detector.pt"] {
        assert_one_line_error(
            example(unaware.path(), "--model").arg(folder.join(model)),
            1,
            &["torchvision::", "torch-link-guard check --model"],
        );
    }
    let image = folder.join("image.pt");
    assert_one_line_error(
        example(unaware.path(), "--model").arg(image),
        1,
        &["torchvision::nms,"],
    );

    for model in ["image.pt", "boxes.pt", "detector.pt"] {
        let mut script = script(&["--model", model]);
        // A GPU would order boxes with equal scores differently.
        script.env("CUDA_VISIBLE_DEVICES", "");
        let ran = build_and_run(script.current_dir(folder), &folder.join("example-app"));
        assert_pythons_numbers(&ran, folder, model);
    }
    let without_cargo = run(&mut example(folder, "--model image.pt"));
    assert_pythons_numbers(&without_cargo, folder, "image.pt");
}
