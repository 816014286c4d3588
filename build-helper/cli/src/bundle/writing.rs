//! Builds the bundle beside its folder, verifies it, and puts it in place.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use torch_link_guard_core::diagnostic::Diagnostic;

use super::digests::Digests;
use super::manifest::{self, Manifest};
use super::patch::Role;
use super::plan::Plan;
use super::staging::Staging;
use super::update::Update;
use super::{copy, handover, tree, verify};
use crate::inspection::Inspector;
use crate::interrupt;

/// The inner error says why the copies would not work.
pub fn write(
    plan: &Plan,
    staging: Staging,
    digests: Digests,
    inspector: &Inspector,
) -> anyhow::Result<Result<Update, Vec<Diagnostic>>> {
    let (folder, twin) = (staging.destination(), staging.folder());
    let (update, manifest) = fill(plan, folder, twin, &digests)
        .with_context(|| format!("{} was left as it was", folder.display()))?;
    let errors = verify::staged(plan, twin, inspector)?;
    if !errors.is_empty() {
        return Ok(Err(errors));
    }
    interrupt::check()?;
    let built = tree::read(twin)?;
    staging.commit(&update, plan, &built)?;
    let copies = plan.members.iter().filter_map(|member| {
        let digest = manifest.digests.get(&manifest::key(&member.path))?.clone();
        Some((
            member.path.clone(),
            tree::mark(built.get(&member.path)?),
            digest,
        ))
    });
    digests.save(copies.collect());
    Ok(Ok(update))
}

fn fill(
    plan: &Plan,
    folder: &Path,
    twin: &Path,
    digests: &Digests,
) -> anyhow::Result<(Update, Manifest)> {
    // Only now, under the lock, is no other run changing the folder.
    let first = Update::new(plan, folder, digests)?;
    let digest_all = || -> anyhow::Result<BTreeMap<String, String>> {
        let entries = plan.entries();
        entries
            .map(|(path, entry)| Ok((manifest::key(&path), entry.digest(digests)?)))
            .collect()
    };
    let all = std::thread::scope(|scope| {
        let reading = std::thread::Builder::new().spawn_scoped(scope, digest_all)?;
        copy::all(plan, &first, folder, twin)?;
        reading
            .join()
            .map_err(|_| anyhow!("the reading of the sources failed"))?
    })?;
    let inputs = plan
        .members
        .iter()
        .filter(|member| member.role == Role::Input);
    let manifest = Manifest::new(all, inputs.map(|own| manifest::key(&own.path)).collect());
    fs::write(twin.join(manifest::NAME), manifest.text()?)
        .with_context(|| format!("cannot write {}", manifest::NAME))?;

    // Files may have arrived or changed while the copy ran.
    let last = Update::new(plan, folder, digests)?;
    for path in first.fates.keys().filter(|path| first.keeps(path)) {
        ensure!(
            last.keeps(path),
            "{} changed meanwhile",
            folder.join(path).display()
        );
    }
    handover::share_users_files(&last, folder, twin)?;
    Ok((last, manifest))
}
