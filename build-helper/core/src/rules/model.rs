//! Will the model load, and compute what it was trained to?

use crate::facts::Facts;
use crate::model::{Content, Model};
use crate::problem::model::{InTrainingMode, ModelDamaged, ModelTooNew, NotTorchScript};
use crate::problem::{Problems, Scope};

pub(super) fn check(facts: &Facts, problems: &mut Problems) {
    let Some(Model { path, content }) = facts.model.clone() else {
        return;
    };
    match content {
        Content::Other(format) => problems.add(Scope::Model, [NotTorchScript { path, format }]),
        Content::Damaged(how) => problems.add(Scope::Model, [ModelDamaged { path, how }]),
        Content::TorchScript { is_training, .. } => {
            problems.add(Scope::Model, format_is_readable(facts));
            problems.add(Scope::Model, is_training.then_some(InTrainingMode(path)));
        }
    }
}

fn format_is_readable(facts: &Facts) -> Option<ModelTooNew> {
    let (model, newest) = (
        facts.model.as_ref()?,
        facts.install.as_ref()?.newest_model_format?,
    );
    let Content::TorchScript {
        format: Some(format),
        ..
    } = model.content
    else {
        return None;
    };
    (format > newest).then(|| ModelTooNew {
        path: model.path.clone(),
        format,
        newest,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fixture::cuda_install;

    #[test]
    fn a_format_is_readable_up_to_the_newest_that_libtorch_knows() {
        for (format, is_too_new) in [(None, false), (Some(10), false), (Some(11), true)] {
            let mut facts = cuda_install();
            facts.model = Some(Model {
                path: "model.pt".into(),
                content: Content::TorchScript {
                    format,
                    is_training: false,
                },
            });
            assert_eq!(format_is_readable(&facts).is_some(), is_too_new);
        }
    }
}
