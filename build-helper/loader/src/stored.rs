//! Stores values as text for another process of the same build, such as a linker hook.
//!
//! serde_json does the encoding. [`stored!`](crate::stored!) takes the place of serde's derive macros, which would
//! add about a tenth to the time that every user spends compiling these crates. The text has no field names, so it is
//! not suitable for files that must outlive a release.

use serde_core::Serialize;
use serde_core::de::DeserializeOwned;

#[doc(hidden)]
pub use {serde_core, serde_json};

/// Encodes a value. Fails if the value contains a path that is not Unicode.
pub fn encode(value: &impl Serialize) -> std::io::Result<String> {
    Ok(serde_json::to_value(value)?.to_string())
}

pub fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    serde_json::from_value(text.parse().ok()?).ok()
}

/// Makes a type storable. The list must name every field or variant, or the code does not compile.
/// The fields after a semicolon are not stored, and come back with their default values.
#[macro_export]
macro_rules! stored {
    (struct $name:ident { $($field:ident),* $(; $($skipped:ident),*)? }) => {
        $crate::stored!($name, |value, serializer| ($(&value.$field,)*).serialize(serializer), |deserializer| {
            let ($($field,)*) = Deserialize::deserialize(deserializer)?;
            Ok(Self { $($field,)* $($($skipped: Default::default(),)*)? })
        });
    };
    (enum $name:ident { $($variant:ident $(($($item:ident),*))?),* }) => {
        $crate::stored!($name, |value, serializer| match value {
            $(Self::$variant $(($($item),*))? => (stringify!($variant), ($($($item,)*)?)).serialize(serializer),)*
        }, |deserializer| {
            use $crate::stored::{serde_core::de::Error, serde_json::Value};
            let (variant, items): (String, Value) = Deserialize::deserialize(deserializer)?;
            match variant.as_str() {
                $(stringify!($variant) => {
                    let ($($($item,)*)?) = Deserialize::deserialize(items).map_err(Error::custom)?;
                    Ok(Self::$variant $(($($item),*))?)
                })*
                _ => Err(Error::custom("unknown variant")),
            }
        });
    };
    ($name:ident, |$value:ident, $serializer:ident| $serialize:expr, |$deserializer:ident| $deserialize:expr) => {
        const _: () = {
            use $crate::stored::serde_core::{Deserialize, Deserializer, Serialize, Serializer};
            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, $serializer: S) -> std::result::Result<S::Ok, S::Error> {
                    let $value = self;
                    $serialize
                }
            }
            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>($deserializer: D) -> std::result::Result<Self, D::Error> {
                    $deserialize
                }
            }
        };
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    enum Shape {
        Point,
        Line(u32, String),
    }

    #[derive(Debug, PartialEq)]
    struct Drawing {
        shapes: Vec<Shape>,
        is_open: bool,
    }

    crate::stored! { enum Shape { Point, Line(length, label) } }
    crate::stored! { struct Drawing { shapes; is_open } }

    #[test]
    fn a_value_comes_back_without_its_skipped_fields_and_other_text_is_refused() {
        let drawing = |is_open| Drawing {
            shapes: vec![Shape::Line(2, "a\"b".into()), Shape::Point],
            is_open,
        };
        let text = encode(&drawing(true)).unwrap();
        assert_eq!(decode(&text), Some(drawing(false)));
        for other in [
            text.replace("Point", "Dot"),
            text.replace("2,", ""),
            "{}".into(),
        ] {
            assert_eq!(decode::<Drawing>(&other), None, "{other}");
        }
    }
}
