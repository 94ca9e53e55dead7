//! The part of YTsaurus' query language that keys use: calls, constants and integer arithmetic.

/// Also bounds the depth of every recursion over a [`Term`].
const MOST_TERMS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Vec<u8>),
    Column(String),
    /// The name is in lower case.
    Call(String, Vec<Term>),
    Binary(BinaryOperator, Box<[Term; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BinaryOperator {
    Or,
    Xor,
    And,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// From the loosest to the tightest. `Xor` has no spelling; it stands for `~`.
const PRECEDENCE: [&[(&str, BinaryOperator)]; 5] = [
    &[("|", BinaryOperator::Or)],
    &[("&", BinaryOperator::And)],
    &[("<<", BinaryOperator::ShiftLeft), (">>", BinaryOperator::ShiftRight)],
    &[("+", BinaryOperator::Add), ("-", BinaryOperator::Subtract)],
    &[("*", BinaryOperator::Multiply), ("/", BinaryOperator::Divide), ("%", BinaryOperator::Remainder)],
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Fault {
    /// No cluster would take it either.
    Malformed(&'static str),
    /// It may be valid in the whole language.
    Unsupported(String),
}

pub(super) fn parse(text: &str) -> Result<Term, Fault> {
    let mut parser = ExpressionParser { rest: text, terms: 0 };
    let term = parser.binary(0)?;
    match parser.rest.trim_start() {
        "" => Ok(term),
        rest if rest.starts_with(')') => Err(Fault::Malformed("has a `)` too many")),
        _ => Err(parser.unexpected()),
    }
}

struct ExpressionParser<'a> {
    rest: &'a str,
    terms: usize,
}

impl<'a> ExpressionParser<'a> {
    fn binary(&mut self, loosest: usize) -> Result<Term, Fault> {
        let mut left = self.operand()?;
        while let Some((level, operator)) = self.operator(loosest) {
            left = Term::Binary(operator, Box::new([left, self.binary(level + 1)?]));
        }
        Ok(left)
    }

    fn operator(&mut self, loosest: usize) -> Option<(usize, BinaryOperator)> {
        if self.rest.trim_start().starts_with("||") {
            return None;
        }
        let mut levels = PRECEDENCE.iter().enumerate().skip(loosest);
        levels.find_map(|(level, operators)| {
            Some((level, operators.iter().find(|(sign, _)| self.eat(sign))?.1))
        })
    }

    fn operand(&mut self) -> Result<Term, Fault> {
        self.terms += 1;
        if self.terms > MOST_TERMS {
            return Err(Fault::Unsupported(format!("more than {MOST_TERMS} terms")));
        }
        if self.eat("+") {
            self.operand()
        } else if self.eat("-") {
            Ok(match self.operand()? {
                Term::Double(value) => Term::Double(-value),
                other => Term::Binary(BinaryOperator::Subtract, Box::new([Term::Int(0), other])),
            })
        } else if self.eat("~") {
            Ok(Term::Binary(BinaryOperator::Xor, Box::new([Term::Int(-1), self.operand()?])))
        } else if self.eat("(") {
            let inner = self.binary(0)?;
            self.close().map(|()| inner)
        } else if self.eat("#") {
            Ok(Term::Null)
        } else if self.eat("%true") {
            Ok(Term::Bool(true))
        } else if self.eat("%false") {
            Ok(Term::Bool(false))
        } else {
            match self.rest.chars().next() {
                Some('[') => Ok(Term::Column(self.quoted(']')?.to_owned())),
                Some('`') => Ok(Term::Column(self.quoted('`')?.to_owned())),
                Some(quote @ ('"' | '\'')) => Ok(Term::String(self.quoted(quote)?.into())),
                Some('0'..='9') => self.number(),
                Some('a'..='z' | 'A'..='Z' | '_') => self.name(),
                _ => Err(self.unexpected()),
            }
        }
    }

    fn name(&mut self) -> Result<Term, Fault> {
        let name = self.word();
        let lower = name.to_ascii_lowercase();
        if self.eat("(") {
            let mut arguments = Vec::new();
            if !self.eat(")") {
                arguments.push(self.binary(0)?);
                while self.eat(",") {
                    arguments.push(self.binary(0)?);
                }
                self.close()?;
            }
            return Ok(Term::Call(lower, arguments));
        }
        Ok(match &*lower {
            "null" => Term::Null,
            "true" => Term::Bool(true),
            "false" => Term::Bool(false),
            _ => Term::Column(name.to_owned()),
        })
    }

    fn number(&mut self) -> Result<Term, Fault> {
        let word = self.word();
        let number = match word.strip_suffix('u') {
            Some(digits) => digits.parse().map(Term::Uint).ok(),
            None if word.contains(['.', 'e', 'E']) => word.parse().map(Term::Double).ok(),
            None => word.parse().map(Term::Int).ok(),
        };
        number.ok_or_else(|| Fault::Unsupported(format!("the number `{word}`")))
    }

    fn word(&mut self) -> &'a str {
        let end = self.rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '.');
        let (word, rest) = self.rest.split_at(end.unwrap_or(self.rest.len()));
        self.rest = rest;
        word
    }

    fn quoted(&mut self, closer: char) -> Result<&'a str, Fault> {
        let (inside, rest) =
            self.rest[1..].split_once(closer).ok_or(Fault::Malformed("has a quote that is never closed"))?;
        self.rest = rest;
        if inside.contains('\\') { Err(Fault::Unsupported("an escape".to_owned())) } else { Ok(inside) }
    }

    fn close(&mut self) -> Result<(), Fault> {
        match self.eat(")") {
            true => Ok(()),
            false if self.rest.is_empty() => Err(Fault::Malformed("has a `(` that is never closed")),
            false => Err(self.unexpected()),
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn unexpected(&self) -> Fault {
        match self.rest.split_whitespace().next() {
            None => Fault::Malformed("ends where a value should be"),
            Some(token) if token.starts_with([')', ',']) => Fault::Malformed("lacks a value"),
            Some(token) if token.starts_with(';') => {
                Fault::Malformed("has a `;`, and arguments are separated by `,`")
            }
            Some(token) => Fault::Unsupported(format!("`{token}`")),
        }
    }
}

/// How a key column is computed from the others.
///
/// Any text is kept, since a cluster knows more of the language than `KeySchema::complete` does.
#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub(super) text: String,
    pub(super) term: Result<Term, Fault>,
}

impl Expression {
    /// Reads an expression of YTsaurus' query language.
    pub fn parse(text: &str) -> Self {
        Self { text: text.to_owned(), term: parse(text) }
    }

    /// As it was written.
    pub fn text(&self) -> &str {
        &self.text
    }
}
