//! What can be known of a computed column's expression without rows.

use super::KeySchema;
use super::parse::{Expression, Fault, Term};
use crate::schema::ColumnType;
use crate::spec::Diagnostic;

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Integer,
    /// Can be hashed, but not calculated with.
    Other(&'static str),
}

impl Expression {
    /// Why a cluster would refuse it.
    pub(crate) fn mistake(&self, key: &KeySchema) -> Option<Diagnostic> {
        let error = |fault: &str| Diagnostic::error(format!("the expression `{}` {fault}", self.text));
        if let Some(name) = self.term.as_ref().ok().and_then(|term| unknown_column(term, key)) {
            let error = error(&format!("uses `{name}`, which is not a plain column of this key"));
            let error = error.help(format!("add the column `{name}` to the key"));
            return Some(error.suggest(name, key.plain().columns.iter().map(|column| column.name.as_str())));
        }
        match self.ty(key) {
            Err(Fault::Malformed(fault)) => Some(error(fault)),
            Ok(Type::Other(ty)) => {
                Some(error(&format!("gives {ty}, not a uint64")).help("put it in `farm_hash(…)`"))
            }
            _ => None,
        }
    }

    /// What in it only a cluster can compute.
    pub(crate) fn unsupported(&self, key: &KeySchema) -> Option<String> {
        match self.ty(key) {
            Err(Fault::Unsupported(feature)) => Some(feature),
            _ => None,
        }
    }

    fn ty(&self, key: &KeySchema) -> Result<Type, Fault> {
        type_of(self.term.as_ref().map_err(Fault::clone)?, key)
    }
}

fn unknown_column<'a>(term: &'a Term, key: &KeySchema) -> Option<&'a str> {
    match term {
        Term::Column(name) => key.find(name).is_none_or(|key| key.expression.is_some()).then_some(name),
        Term::Call(_, arguments) => arguments.iter().find_map(|term| unknown_column(term, key)),
        Term::Binary(_, operands) => operands.iter().find_map(|term| unknown_column(term, key)),
        _ => None,
    }
}

fn type_of(term: &Term, key: &KeySchema) -> Result<Type, Fault> {
    let integers = |terms: &[Term]| {
        terms.iter().try_fold(Type::Integer, |_, term| match type_of(term, key)? {
            Type::Integer => Ok(Type::Integer),
            Type::Other(ty) => Err(Fault::Unsupported(format!("arithmetic on {ty}"))),
        })
    };
    match term {
        Term::Null | Term::Int(_) | Term::Uint(_) => Ok(Type::Integer),
        Term::Bool(_) => Ok(Type::Other("a boolean")),
        Term::Double(_) => Ok(Type::Other("a double")),
        Term::String(_) => Ok(Type::Other("a string")),
        Term::Column(name) => {
            column_type(key.find(name).map_or(&ColumnType::Null, |key| key.column.ty.required()))
        }
        Term::Binary(_, operands) => integers(&**operands),
        Term::Call(name, arguments) => match (name.as_str(), arguments.len()) {
            ("farm_hash", 0) => Err(Fault::Malformed("hashes nothing")),
            ("farm_hash", _) => {
                arguments.iter().try_for_each(|term| type_of(term, key).map(drop)).map(|()| Type::Integer)
            }
            ("int64" | "uint64", 1) => integers(arguments),
            _ => Err(Fault::Unsupported(format!("the function `{name}`"))),
        },
    }
}

fn column_type(ty: &ColumnType) -> Result<Type, Fault> {
    use ColumnType as T;
    match ty {
        T::Bool => Ok(Type::Other("a boolean")),
        T::Float | T::Double => Ok(Type::Other("a double")),
        T::String | T::Utf8 | T::Json | T::Uuid => Ok(Type::Other("a string")),
        T::Null | T::Void => Ok(Type::Integer),
        _ if ty.as_simple().is_some_and(|simple| simple.bounds().is_some()) => Ok(Type::Integer),
        _ => Err(Fault::Unsupported(format!("a column of type {ty}"))),
    }
}
