//! Changes to TOML that leave the rest of the file as it was.

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};
use torch_link_guard_core::settings::is_spelling_of;

use super::file::Outcome;

/// Edits the table at `path`, and creates it if necessary. `change` returns whether it changed the table.
pub fn in_table(
    text: &str,
    path: &[&str],
    change: impl FnOnce(&mut dyn TableLike) -> bool,
) -> Outcome {
    let parsed = text.parse::<DocumentMut>();
    let mut document = parsed.map_err(|error| format!("it is not TOML: {}", error.message()))?;
    let round_trips = document.to_string() == text;
    // Comments at the end of the file belong to what stands above them, so a new table comes after them.
    let gap = if text.is_empty() || text.ends_with("\n\n") {
        ""
    } else {
        "\n"
    };
    let prefix = format!("{}{gap}", document.trailing().as_str().unwrap_or_default());
    let (mut item, mut is_appended) = (document.as_item_mut(), false);
    for name in path {
        let has_headers = item.is_table();
        let parent = item
            .as_table_like_mut()
            .ok_or(format!("the parent of its `{name}` is not a table"))?;
        let key = spelling_in(parent, name);
        if !parent.contains_key(&key) {
            let mut table = Table::new();
            table.set_implicit(true);
            table.set_position(Some(isize::MAX));
            table
                .decor_mut()
                .set_prefix(if has_headers { &prefix } else { "" });
            parent.insert(&key, Item::Table(table));
            is_appended = has_headers;
        }
        item = &mut item[&key];
    }
    let table = item
        .as_table_like_mut()
        .ok_or(format!("its `{}` is not a table", path.join(".")))?;
    if !change(table) {
        return Ok(None);
    }
    if is_appended {
        document.set_trailing("");
    }
    let new = document.to_string();
    let mut comments = text
        .lines()
        .filter_map(|line| Some(line[line.rfind('#')?..].trim_end()));
    match round_trips {
        false => Err("an edit would put its keys into another order".to_owned()),
        true if !comments.all(|comment| new.contains(comment)) => {
            Err("an edit would lose a comment".to_owned())
        }
        true => Ok(Some(new)),
    }
}

/// Returns the key as the table spells it. Adding `build-dependencies` beside `build_dependencies`, for example, would
/// hide the existing table.
fn spelling_in(table: &dyn TableLike, key: &str) -> String {
    let mut keys = table.iter().map(|(own, _)| own);
    let other =
        keys.find(|own| is_spelling_of(key, own) && !table.contains_key(key) && !key.contains('_'));
    other.unwrap_or(key).to_owned()
}

/// Sets a key, and keeps the position and the comments of its old value. Returns false if the old value is equivalent.
pub fn set(table: &mut dyn TableLike, key: &str, mut new: Value) -> bool {
    let meaning = |item: Item| {
        let mut document = DocumentMut::new();
        document.insert("key", item);
        document.to_string().parse::<toml::Table>().ok()
    };
    let key = spelling_in(table, key);
    match table.get_mut(&key) {
        Some(old) if meaning(old.clone()) == meaning(new.clone().into()) => return false,
        Some(Item::Value(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        _ => drop(table.insert(&key, new.into())),
    }
    true
}

pub fn remove(table: &mut dyn TableLike, key: &str) -> bool {
    let key = spelling_in(table, key);
    table.remove(&key).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_b(text: &str, path: &[&str]) -> Outcome {
        in_table(text, path, |table| set(table, "B", "new".into()))
    }

    #[test]
    fn comments_and_order_stay() {
        for (before, after) in [
            ("", "[env]\nB = \"new\"\n"),
            (
                "[z] # z\n[a]\n# last = 1\n",
                "[z] # z\n[a]\n# last = 1\n\n[env]\nB = \"new\"\n",
            ),
            (
                "[env]\n# why\nB  = 'old' # mine\nA = '1'\n",
                "[env]\n# why\nB  = \"new\" # mine\nA = '1'\n",
            ),
            ("env.A = '1'\n[z]\n", "env.A = '1'\nenv.B = \"new\"\n[z]\n"),
        ] {
            assert_eq!(with_b(before, &["env"]), Ok(Some(after.to_owned())));
            assert_eq!(with_b(after, &["env"]), Ok(None));
        }
    }

    #[test]
    fn a_nested_table_is_found_or_made_in_every_style() {
        for before in [
            "[a]\n[z]\n# end\n",
            "[a.b.z]\n",
            "a.x = 1\n",
            "[a]\nb = { z = 1 }\n# end\n",
            "[a]\nb.z.y = 1\n",
            "[a.b.c_d]\n",
        ] {
            let after = with_b(before, &["a", "b", "c-d"]).unwrap().unwrap();
            let table: toml::Table = after.replace("c_d", "c-d").parse().unwrap();
            assert_eq!(table["a"]["b"]["c-d"]["B"].as_str(), Some("new"), "{after}");
            assert_eq!(
                after.matches('#').count(),
                before.matches('#').count(),
                "{after}"
            );
        }
    }

    #[test]
    fn what_cannot_be_kept_is_refused() {
        for text in [
            "env = 1\n",
            "[env\n",
            "a.x = 1\nb = 2\na.y = 3\n",
            "[env.B]\n# why\nvalue = 'old'\n",
        ] {
            assert!(with_b(text, &["env"]).is_err(), "{text}");
        }
    }
}
