//! Rust values as the values of attributes.

use crate::Value;

/// What can be an attribute's value. `None` leaves the attribute out.
pub trait IntoValue {
    fn into_value(self) -> Option<Value>;
}

macro_rules! into_value {
    ($($type:ty => $case:ident),+) => {$(
        impl IntoValue for $type {
            fn into_value(self) -> Option<Value> {
                Some(Value::$case(self.into()))
            }
        }
    )+};
}

into_value!(&str => Text, &String => Text, String => Text, bool => Boolean, f64 => Float);
into_value!(i64 => Integer, i32 => Integer, u32 => Integer);

impl IntoValue for Value {
    fn into_value(self) -> Option<Value> {
        Some(self)
    }
}

impl<T: IntoValue> IntoValue for Option<T> {
    fn into_value(self) -> Option<Value> {
        self?.into_value()
    }
}

impl Value {
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(*number as f64),
            Self::Float(number) => Some(*number),
            _ => None,
        }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Boolean(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
        }
    }
}
