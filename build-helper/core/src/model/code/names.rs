//! Names that PyTorch writes into the code, and that its own parser then refuses.

use super::expression::Expression;
use super::outline::Outline;

const KEYWORDS: &str = "Ellipsis False None NoneType True and as assert break class continue def del elif else for global if import in is not or pass raise return while with";

pub fn unreadable(outline: &Outline) -> Option<String> {
    let names = || {
        outline
            .classes
            .values()
            .flat_map(|class| class.attributes.keys().copied())
    };
    let is_keyword = |name: &&str| KEYWORDS.split(' ').any(|keyword| keyword == *name);
    let outside_ascii = || {
        names()
            .find(|name| !name.is_ascii())
            .filter(|_| has_broken_escape(outline))
    };
    names()
        .find(is_keyword)
        .or_else(outside_ascii)
        .map(str::to_owned)
}

/// Where the code uses such a name, each of its bytes is written with negative octal digits.
fn has_broken_escape(outline: &Outline) -> bool {
    let mut is_found = false;
    for function in outline.all_functions() {
        function.walk(&mut |expression| {
            is_found |= matches!(expression, Expression::Text(text) if text.contains("\\/") || text.contains("\\."));
        });
    }
    is_found
}
