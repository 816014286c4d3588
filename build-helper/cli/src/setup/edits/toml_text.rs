//! Changes to TOML that leave the rest of the file as it was.

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::file::Outcome;

/// `change` gets the top-level table of that name, and says whether it changed it.
pub fn in_table(
    text: &str,
    name: &str,
    change: impl FnOnce(&mut dyn TableLike) -> Result<bool, String>,
) -> Outcome {
    let parsed = text.parse::<DocumentMut>();
    let mut document = parsed.map_err(|error| format!("it is not TOML: {}", error.message()))?;
    let is_faithful = document.to_string().lines().eq(text.lines());
    if !document.contains_key(name) {
        // Comments at the end of the file belong to what stands above them.
        let comments = document.trailing().as_str().unwrap_or_default();
        let gap = if text.is_empty() || text.ends_with("\n\n") {
            ""
        } else {
            "\n"
        };
        let mut table = Table::new();
        table.decor_mut().set_prefix(format!("{comments}{gap}"));
        table.set_position(Some(isize::MAX));
        document.set_trailing("");
        document.insert(name, Item::Table(table));
    }
    let table = document[name].as_table_like_mut();
    match change(table.ok_or_else(|| format!("its `{name}` is not a table"))?)? {
        false => Ok(None),
        true if is_faithful => Ok(Some(document.to_string())),
        true => Err("an edit would put its keys into another order".to_owned()),
    }
}

/// Keeps the place and the comments of an earlier value. False where that means the same.
pub fn set(table: &mut dyn TableLike, key: &str, mut new: Value) -> bool {
    let meaning = |item: Item| {
        let mut document = DocumentMut::new();
        document.insert("key", item);
        document.to_string().parse::<toml::Table>().ok()
    };
    match table.get_mut(key) {
        Some(old) if meaning(old.clone()) == meaning(new.clone().into()) => return false,
        Some(Item::Value(old)) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        _ => drop(table.insert(key, new.into())),
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_b(text: &str) -> Outcome {
        in_table(text, "env", |table| Ok(set(table, "B", "new".into())))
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
            assert_eq!(with_b(before), Ok(Some(after.to_owned())));
            assert_eq!(with_b(after), Ok(None));
        }
    }

    #[test]
    fn what_cannot_be_kept_is_refused() {
        for text in ["env = 1\n", "[env\n", "a.x = 1\nb = 2\na.y = 3\n"] {
            assert!(with_b(text).is_err(), "{text}");
        }
    }
}
