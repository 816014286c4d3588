//! What naming a model adds to a build, in time and in memory, for two sizes of the same code.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use torch_link_guard_tests::*;

const ROUNDS: usize = 15;
/// Follows the call in the build script, and writes down the peak of its allocations.
const COUNTING: &str = r#"
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static NOW: AtomicUsize = AtomicUsize::new(0);
    static PEAK: AtomicUsize = AtomicUsize::new(0);
    struct Counting;
    #[global_allocator]
    static COUNTING: Counting = Counting;
    unsafe impl GlobalAlloc for Counting {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            PEAK.fetch_max(NOW.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
            unsafe { System.alloc(layout) }
        }
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            NOW.fetch_sub(layout.size(), Relaxed);
            unsafe { System.dealloc(block, layout) }
        }
    }
    std::fs::write("peak", PEAK.load(Relaxed).to_string()).unwrap();"#;
/// A real detector, with a buffer that brings it to each size.
const EXPORT: &str = "import os, torch, torchvision
model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_fpn(weights=None, weights_backbone=None).eval()
own = sum(tensor.nbytes for tensor in model.state_dict().values())
for size in (100, 1000):
    model.register_buffer('ballast', torch.zeros(size * 10**6 - own, dtype=torch.uint8))
    torch.jit._script.script(model).save(f'{size}.pt')";

fn milliseconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    succeed(command);
    start.elapsed().as_secs_f64() * 1000.0
}

fn python(folder: &Path, script: &str) -> Command {
    let packages = [&current_wheel(), "torchvision-0.29.2"].map(installed);
    let mut python = command("python3");
    python.args(["-B", "-c", script]).current_dir(folder);
    python.env("PYTHONPATH", std::env::join_paths(packages).unwrap());
    python
}

/// A build in which the script runs again, and the program is linked again.
fn rebuild(app: &Workspace, model: &Path) -> Command {
    let mut cargo = app.cargo("build");
    cargo.env("TORCH_LINK_GUARD_MODEL", model);
    cargo
}

/// The most that the build script has held on its heap, in MiB.
fn peak_heap(app: &Workspace, model: &Path) -> f64 {
    succeed(&mut rebuild(app, model));
    let bytes = std::fs::read_to_string(app.root.join("app/peak")).unwrap();
    bytes.parse::<f64>().unwrap() / f64::from(1 << 20)
}

fn main() {
    let app = Workspace::new("link();", |_| cuda_wheel());
    succeed(&mut python(&app.path(""), EXPORT));
    let models = [
        Path::new("").to_owned(),
        app.path("100.pt"),
        app.path("1000.pt"),
    ];
    let round = |_| {
        let [none, small, large] = models
            .each_ref()
            .map(|model| milliseconds(&mut rebuild(&app, model)));
        [
            small - none,
            large - none,
            milliseconds(&mut python(&app.root, "import torch")),
        ]
    };
    let rounds: Vec<[f64; 3]> = (0..=ROUNDS).map(round).skip(1).collect();
    let [small, large, import] = [0, 1, 2].map(|column| {
        let mut values = Vec::from_iter(rounds.iter().map(|round| round[column]));
        values.sort_by(f64::total_cmp);
        values[ROUNDS / 2]
    });
    app.script("app", &format!("link(); {COUNTING}"));
    for (model, added) in [(&models[1], small), (&models[2], large)] {
        println!(
            "{} MB: adds {added:.0} ms = {:.3} x import torch ({import:.0} ms); heap {:.1} MiB",
            model.file_stem().unwrap().display(),
            added / import,
            peak_heap(&app, model)
        );
    }
}
